package sqlstore

import (
	"context"
	"database/sql"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/sqlaccess"
)

func init() {
	sqlaccess.Of = func(s spout.Store) sqlaccess.Database { return access{s.(*Store)} }
}

// access implements [sqlaccess.Database].
type access struct{ s *Store }

func (a access) Postgres() bool {
	_, is := a.s.engine.(postgres)
	return is
}

func (a access) Migrate(ctx context.Context, schema sqlaccess.Schema) error {
	return a.s.wrap(a.s.migrate(ctx, schema))
}

func (a access) Reader() *sql.DB { return a.s.shared }

func (a access) Write(ctx context.Context, do func(*sql.Tx) error) error {
	return a.s.wrap(a.s.writeOn(ctx, a.s.shared, func(tx *sql.Tx) error {
		if err := a.s.engine.limitWaits(ctx, tx); err != nil {
			return err
		}
		return do(tx)
	}))
}

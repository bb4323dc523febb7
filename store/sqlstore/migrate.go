package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/spout/spout/internal/sqlaccess"
)

// A released migration never changes: add the next number, for both engines.
//
//go:embed migrations
var migrations embed.FS

var ownSchema = sqlaccess.Schema{VersionTable: "spout_schema", Version: 1, Scripts: migrations}

func (s *Store) migrate(ctx context.Context, schema sqlaccess.Schema) error {
	selectVersion := `SELECT coalesce(max(version), 0) FROM ` + schema.VersionTable
	// Tables that are up to date need no lock, and no right to create any.
	var version int
	if s.control.QueryRowContext(ctx, selectVersion).Scan(&version) == nil && version == schema.Version {
		return nil
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := s.engine.lockSchema(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS `+schema.VersionTable+` (version integer PRIMARY KEY)`); err != nil {
			return fmt.Errorf("create Spout's tables: %w", err)
		}
		if err := tx.QueryRowContext(ctx, selectVersion).Scan(&version); err != nil {
			return err
		}
		if version > schema.Version {
			return fmt.Errorf("its tables have version %d, and this Spout knows up to %d: upgrade Spout", version, schema.Version)
		}
		for version++; version <= schema.Version; version++ {
			if err := s.apply(ctx, tx, schema, version); err != nil {
				return fmt.Errorf("bring Spout's tables to version %d: %w", version, err)
			}
		}
		return nil
	})
}

func (s *Store) apply(ctx context.Context, tx *sql.Tx, schema sqlaccess.Schema, version int) error {
	script, err := fs.ReadFile(schema.Scripts, fmt.Sprintf("migrations/%s/%d.sql", s.engine.name(), version))
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, string(script)); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO `+schema.VersionTable+` (version) VALUES ($1)`, version)
	return err
}

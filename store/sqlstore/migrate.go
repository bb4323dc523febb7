package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
)

// A released migration never changes: add the next number, for both engines.
//
//go:embed migrations
var migrations embed.FS

const (
	schemaVersion = 1
	selectVersion = `SELECT coalesce(max(version), 0) FROM spout_schema`
)

func (s *Store) migrate(ctx context.Context) error {
	// Tables that are up to date need no lock, and no right to create any.
	var version int
	if s.control.QueryRowContext(ctx, selectVersion).Scan(&version) == nil && version == schemaVersion {
		return nil
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		if err := s.engine.lockSchema(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS spout_schema (version integer PRIMARY KEY)`); err != nil {
			return fmt.Errorf("create Spout's tables: %w", err)
		}
		if err := tx.QueryRowContext(ctx, selectVersion).Scan(&version); err != nil {
			return err
		}
		if version > schemaVersion {
			return fmt.Errorf("its tables have version %d, and this Spout knows up to %d: upgrade Spout", version, schemaVersion)
		}
		for version++; version <= schemaVersion; version++ {
			if err := s.apply(ctx, tx, version); err != nil {
				return fmt.Errorf("bring Spout's tables to version %d: %w", version, err)
			}
		}
		return nil
	})
}

func (s *Store) apply(ctx context.Context, tx *sql.Tx, version int) error {
	script, err := migrations.ReadFile(fmt.Sprintf("migrations/%s/%d.sql", s.engine.name(), version))
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, string(script)); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO spout_schema (version) VALUES ($1)`, version)
	return err
}

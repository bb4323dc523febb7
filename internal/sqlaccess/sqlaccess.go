// Package sqlaccess lets other packages of Spout keep tables in a SQL store's
// database, without making that part of the store's API.
package sqlaccess

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/spout/spout"
)

// Of returns the database of a *sqlstore.Store. That package sets it.
var Of func(spout.Store) Database

// Schema is a set of tables with a version of its own.
type Schema struct {
	// VersionTable lists the migrations that have been applied.
	VersionTable string
	Version      int
	// Scripts has migrations/ENGINE/N.sql, for postgres and sqlite.
	Scripts fs.FS
}

// Database has connections apart from those of handlers and checkpoints.
type Database interface {
	Postgres() bool
	// Migrate creates or upgrades tables. Many processes may do so at once.
	Migrate(ctx context.Context, schema Schema) error
	// Reader is for queries that write nothing.
	Reader() *sql.DB
	// Write runs do in a read-committed transaction that never waits long for a
	// lock, and that PostgreSQL ends if this process freezes.
	Write(ctx context.Context, do func(*sql.Tx) error) error
}

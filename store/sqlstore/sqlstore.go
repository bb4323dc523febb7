// Package sqlstore keeps checkpoints in PostgreSQL or SQLite, and handles
// records exactly once into the same database: see [Store.ExactlyOnce].
package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spout/spout"
)

// Options tune the transactions of [Store.ExactlyOnce]. The zero value is ready for use.
type Options struct {
	// MaxTransactions is the most that are open at once, each on a connection of
	// its own. Checkpoints have two more. The default is 32; SQLite always has 1.
	MaxTransactions int
	// Isolation is their level in PostgreSQL. The default is the database's own.
	// SQLite is always serializable.
	Isolation sql.IsolationLevel
}

// Store is a [spout.Store] in the tables spout_* of a database.
type Store struct {
	engine engine
	// Handlers have a pool apart, so that a checkpoint never queues behind them.
	control, handlers, user *sql.DB
	shared                  *sql.DB // for other packages of Spout: see access
	handlerLimit            *poolLimit
	isolation               sql.IsolationLevel
	claimed                 sync.Map // the id of each partition, by its spout.Claim without the token
	applied                 sync.Map // the *context.Context of each attempt under way that has committed, by its place
}

var _ spout.Store = (*Store)(nil)

const (
	controlConnections     = 2
	defaultMaxTransactions = 32
	// controlIdle is how long a client that froze in one of our own transactions keeps its locks.
	controlIdle = 10 * time.Second
)

// engine is what differs between the databases.
type engine interface {
	// name is also the folder of its migrations.
	name() string
	connector() driver.Connector
	// handlerConnector makes the connections that beginWith is given.
	handlerConnector() driver.Connector
	// begin starts a transaction that will write. Call done when it has ended.
	begin(ctx context.Context, conn *sql.Conn, level sql.IsolationLevel) (tx *sql.Tx, done func(), err error)
	// beginWith is begin and a first statement.
	beginWith(ctx context.Context, conn *sql.Conn, first *opening) (tx *sql.Tx, done func(), err error)
	// enter is a query, in $1 to $3 of [enterArgs], for the id of a partition whose
	// claim is the latest. No new claim returns until its transaction has ended.
	enter() string
	lockSchema(ctx context.Context, tx *sql.Tx) error
	// limitWaits makes tx fail with [blocked] instead of waiting long for a lock.
	limitWaits(ctx context.Context, tx *sql.Tx) error
	// drain waits for the transactions that have entered a partition, and evict ends them.
	drain(ctx context.Context, tx *sql.Tx, claim spout.Claim) error
	evict(ctx context.Context, db *sql.DB, claim spout.Claim) error
	classify(err error) trouble
	// refusedCommit reports whether the error of a commit is the database saying no.
	refusedCommit(err error) bool
}

// opening is the first statement of a handler's transaction.
type opening struct {
	// patience bounds the opening alone.
	patience context.Context
	level    sql.IsolationLevel
	query    string
	args     []any
	// rows is set to how many it affected.
	rows int64
}

// trouble is what an error says about the database.
type trouble int

const (
	// other says nothing: the error may be the record's fault.
	other trouble = iota
	down
	// crowded is a server with no connection to spare.
	crowded
	// conflict is a transaction that may well succeed if it is run again.
	conflict
	blocked
	corrupt
)

// Open connects to postgres://USER:PASSWORD@HOST:PORT/DATABASE or opens
// sqlite:PATH, and creates or upgrades Spout's tables there. Many processes may
// do so at once. ctx bounds only the opening. No error holds a password.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	if options.MaxTransactions < 0 {
		return nil, fmt.Errorf("sql store: MaxTransactions is %d: it must not be negative", options.MaxTransactions)
	}
	switch options.Isolation {
	case sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
	default:
		return nil, fmt.Errorf("sql store: Isolation is %v: use Read Committed, Repeatable Read or Serializable", options.Isolation)
	}
	if options.MaxTransactions == 0 {
		options.MaxTransactions = defaultMaxTransactions
	}
	var e engine
	var err error
	switch scheme, rest, _ := strings.Cut(url, ":"); strings.ToLower(scheme) {
	case "postgres", "postgresql":
		e, err = newPostgres(rest)
	case "sqlite":
		e, err = newSQLite(strings.TrimPrefix(rest, "//"))
		options.MaxTransactions = 1
	default:
		err = errors.New("the URL must begin with postgres:// or sqlite:PATH")
	}
	if err != nil {
		return nil, fmt.Errorf("sql store: %w", err)
	}
	s := &Store{
		engine: e, isolation: options.Isolation,
		control: sql.OpenDB(e.connector()), handlers: sql.OpenDB(e.handlerConnector()), user: sql.OpenDB(e.connector()),
		shared: sql.OpenDB(e.connector()),
	}
	resize(s.control, controlConnections)
	resize(s.shared, controlConnections)
	s.handlerLimit = newPoolLimit(s.handlers, options.MaxTransactions)
	if err := s.migrate(ctx, ownSchema); err != nil {
		_ = s.Close()
		return nil, s.wrap(err)
	}
	return s, nil
}

// DB returns a pool of connections to the same database for your own use, such
// as to create tables. What a handler does through it is not exactly once.
func (s *Store) DB() *sql.DB { return s.user }

// Close closes every connection, those of [Store.DB] too.
func (s *Store) Close() error {
	return errors.Join(s.handlers.Close(), s.user.Close(), s.shared.Close(), s.control.Close())
}

// write runs do in a transaction of the store's own.
func (s *Store) write(ctx context.Context, do func(*sql.Tx) error) error {
	return s.writeOn(ctx, s.control, do)
}

func (s *Store) writeOn(ctx context.Context, pool *sql.DB, do func(*sql.Tx) error) error {
	for dead := 0; ; dead++ {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		tx, done, err := s.engine.begin(ctx, conn, sql.LevelReadCommitted)
		if err != nil {
			_ = conn.Close()
			if dead < controlConnections && ctx.Err() == nil {
				continue // after a restart of the server, each idle connection fails once
			}
			return err
		}
		if err = do(tx); err == nil {
			err = tx.Commit()
		}
		_ = tx.Rollback()
		_ = conn.Close()
		done()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		return err
	}
}

// wrap is the last step of each error of the store's own.
func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	switch s.engine.classify(err) {
	case crowded:
		s.handlerLimit.shrink()
	case corrupt:
		err = fmt.Errorf("%w: %w", spout.ErrDamaged, err)
	}
	return storeError{s.engine.name(), err}
}

type storeError struct {
	engine string
	cause  error
}

// Error is one line, though pgx gives one to each address that it tried.
func (e storeError) Error() string {
	return e.engine + " store: " + strings.Join(strings.Fields(e.cause.Error()), " ")
}

func (e storeError) Unwrap() error { return e.cause }

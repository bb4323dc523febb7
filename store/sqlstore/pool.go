package sqlstore

import (
	"database/sql"
	"sync"
	"time"
)

const (
	// shrinkEvery makes one burst of refusals count once.
	shrinkEvery = 200 * time.Millisecond
	regrowAfter = time.Minute
)

// poolLimit gives connections back to a server that has run out. Otherwise
// handlers could hold all that there are, and no checkpoint would be saved.
type poolLimit struct {
	db   *sql.DB
	full int

	mu     sync.Mutex
	shrunk time.Time // zero at full size
}

func newPoolLimit(db *sql.DB, full int) *poolLimit {
	resize(db, full)
	return &poolLimit{db: db, full: full}
}

func (l *poolLimit) shrink() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if open := l.db.Stats().OpenConnections; open > 1 && time.Since(l.shrunk) >= shrinkEvery {
		l.shrunk = time.Now()
		resize(l.db, min(open, l.full)*3/4)
	}
}

func (l *poolLimit) regrowIfDue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.shrunk.IsZero() && time.Since(l.shrunk) >= regrowAfter {
		l.shrunk = time.Time{}
		resize(l.db, l.full)
	}
}

func resize(db *sql.DB, connections int) {
	db.SetMaxOpenConns(max(connections, 1))
	db.SetMaxIdleConns(max(connections, 1))
}

package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spout/spout"
)

const (
	// conflictTries is how often one attempt runs a transaction that keeps losing to others.
	conflictTries = 8
)

var (
	errNotTheStore = errors.New("sqlstore: an exactly-once handler needs the store that made it in Config.Store")
	errEndedByUser = errors.New("sqlstore: the handler committed or rolled back its transaction: leave both to Spout")
	errTwice       = errors.New("sqlstore: a record has one transaction, and this attempt began a second: do all its writes in one exactly-once handler")
)

// ExactlyOnce returns a handler that calls handle in a transaction. If that
// returns nil, its writes commit together with the fact that the record is
// finished; any error, [spout.ErrFiltered] too, rolls them back. A record that
// has committed is never passed to handle again. s must be Config.Store.
//
// handle must not commit or roll back, and only what it does through tx happens
// once. A database that is down is [spout.Unavailable]. After a deadlock or a
// serialization failure handle is called again, and no attempt is spent.
func (s *Store) ExactlyOnce(handle func(ctx context.Context, tx *sql.Tx, r *spout.Record) error) spout.Handler {
	if handle == nil {
		return nil
	}
	return spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error {
		return s.once(ctx, r, func(tx *sql.Tx) error { return handle(ctx, tx, r) })
	})
}

// JSON is [Store.ExactlyOnce] for values that it first decodes as [spout.JSON] does.
func JSON[T any](s *Store, handle func(ctx context.Context, tx *sql.Tx, r *spout.Record, value T) error) spout.Handler {
	if handle == nil {
		return nil
	}
	return spout.JSON(func(ctx context.Context, r *spout.Record, value T) error {
		return s.once(ctx, r, func(tx *sql.Tx) error { return handle(ctx, tx, r, value) })
	})
}

func (s *Store) once(ctx context.Context, r *spout.Record, handle func(*sql.Tx) error) error {
	claim, _ := spout.ClaimOf(ctx)
	id, ours := s.claimed.Load(withoutToken(claim))
	if !ours {
		// Not the record's fault, so it must not become a dead letter.
		return spout.Unavailable(errNotTheStore)
	}
	if r.Topic != claim.Topic || r.Partition != claim.Partition {
		return fmt.Errorf("sqlstore: a record of %s/%d came with the context of one of %s/%d", r.Topic, r.Partition, claim.Topic, claim.Partition)
	}
	s.handlerLimit.regrowIfDue()

	// Waiting ends early enough to say that the database was at fault, since a timeout spends an attempt.
	patience := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	d := newDelivery(ctx, id.(int64), claim, r)
	for try := 1; ; try++ {
		err := s.transact(ctx, patience, d, handle)
		if err == nil {
			return s.checkFirst(ctx, d)
		}
		if s.engine.classify(err) != conflict {
			return err
		}
		select {
		case <-patience.Done():
		case <-time.After(rand.N(time.Millisecond << try)):
		}
		if try == conflictTries || patience.Err() != nil {
			return spout.Unavailable(err)
		}
	}
}

// checkFirst fails the second transaction of one attempt, as in a chain of
// handlers. It finds the record finished, and its writes would be lost in silence.
func (s *Store) checkFirst(attempt context.Context, d delivery) error {
	if attempt.Done() == nil {
		return nil // nothing tells this attempt from the next
	}
	place := [2]int64{d.partitionID, d.offset}
	earlier, found := s.applied.Swap(place, &attempt)
	context.AfterFunc(attempt, func() { s.applied.CompareAndDelete(place, &attempt) })
	if found && (*earlier.(*context.Context)).Err() == nil {
		return errTwice
	}
	return nil
}

func (s *Store) transact(ctx, patience context.Context, d delivery, handle func(*sql.Tx) error) error {
	conn, err := s.handlers.Conn(patience)
	if err != nil {
		return spout.Unavailable(s.wrap(fmt.Errorf("wait for a connection: %w", err)))
	}
	defer conn.Close()
	insert := s.insertRow(patience, d)
	tx, done, err := s.engine.beginWith(ctx, conn, insert)
	if err != nil {
		return spout.Unavailable(s.wrap(err))
	}
	defer done()
	defer func() { _ = tx.Rollback() }() // also if handle panics

	if insert.rows == 0 {
		err = s.whyNoRow(patience, tx, d)
	}
	switch {
	case errors.Is(err, errFinished):
		return nil
	case errors.Is(err, errReplayTooLate):
		return err
	case errors.Is(err, spout.ErrFenced):
		return s.wrap(err)
	case err != nil:
		return spout.Unavailable(s.wrap(err))
	}

	if err := handle(tx); err != nil {
		// A connection that cannot roll back has died, whatever handle made of that.
		undo := tx.Rollback()
		if ctx.Err() == nil && (undo != nil && !errors.Is(undo, sql.ErrTxDone) || s.isOutage(err)) {
			return spout.Unavailable(err)
		}
		return err
	}
	switch err := tx.Commit(); {
	case err == nil:
		return nil
	case errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil:
		return errEndedByUser
	case s.engine.refusedCommit(err) && !s.isOutage(err):
		return fmt.Errorf("commit: %w", err)
	default:
		// It may have committed. The next delivery finds out from the row.
		return spout.Unavailable(s.wrap(fmt.Errorf("commit: %w", err)))
	}
}

func (s *Store) isOutage(err error) bool {
	t := s.engine.classify(err)
	return t == down || t == crowded || t == corrupt
}

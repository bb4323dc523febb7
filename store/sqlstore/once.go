package sqlstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spout/spout"
)

const (
	// conflictTries is how often one attempt runs a transaction that keeps losing to others.
	conflictTries = 8
	// idleGrace lets a live client end its own transaction before the server does.
	idleGrace = 2 * time.Second
)

var (
	errNotTheStore = errors.New("sqlstore: an exactly-once handler needs the store that made it in Config.Store")
	errEndedByUser = errors.New("sqlstore: the handler committed or rolled back its transaction: leave both to Spout")
	// errFinished says that an earlier delivery of the record has committed.
	errFinished = errors.New("already finished")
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
	if _, ours := s.claimed.Load(withoutToken(claim)); !ours {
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
	for try := 1; ; try++ {
		err := s.transact(ctx, patience, claim, r, handle)
		if err == nil || s.engine.classify(err) != conflict {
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

func (s *Store) transact(ctx, patience context.Context, claim spout.Claim, r *spout.Record, handle func(*sql.Tx) error) error {
	conn, err := s.handlers.Conn(patience)
	if err != nil {
		return spout.Unavailable(s.wrap(fmt.Errorf("wait for a connection: %w", err)))
	}
	defer conn.Close()
	tx, done, err := s.engine.begin(ctx, conn, s.isolation)
	if err != nil {
		return spout.Unavailable(s.wrap(err))
	}
	defer done()
	defer func() { _ = tx.Rollback() }() // also if handle panics

	switch err := s.markFinished(patience, tx, claim, r, idleLimit(ctx)); {
	case errors.Is(err, errFinished):
		return nil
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

// idleLimit frees the locks of a process that freezes, even if nobody claims its partition.
func idleLimit(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline), 0) + idleGrace
	}
	return 0
}

// markFinished inserts the record's row, or says why not. If an earlier
// delivery's commit is still on its way, the insert waits for the outcome.
func (s *Store) markFinished(ctx context.Context, tx *sql.Tx, claim spout.Claim, r *spout.Record, idle time.Duration) error {
	var topicID string
	if r.TopicID != [16]byte{} {
		topicID = hex.EncodeToString(r.TopicID[:])
	}
	result, err := tx.ExecContext(ctx, `
		INSERT INTO spout_finished (partition_id, record_offset)
		SELECT partition_id, $6 FROM spout_checkpoints
		WHERE partition_id = (`+s.engine.enter()+`) AND finished_below <= $6 AND (topic_id IN ('', $7) OR $7 = '')
		ON CONFLICT DO NOTHING`, append(enterArgs(claim, idle), r.Offset, topicID)...)
	if err != nil {
		return err
	}
	if inserted, err := result.RowsAffected(); err != nil || inserted == 1 {
		return err
	}

	state, err := s.enter(ctx, tx, claim, idle)
	switch {
	case err != nil:
		return err
	case differ(state.topicID, topicID):
		return fmt.Errorf("%s was recreated since its checkpoint: %w", r.Topic, spout.ErrFenced)
	case r.Offset < state.finishedBelow:
		return errFinished
	}
	// An ack rests on seeing the row, not on having ruled out all else.
	var found bool
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM spout_finished WHERE partition_id = $1 AND record_offset = $2)`,
		state.id, r.Offset).Scan(&found)
	switch {
	case err != nil:
		return err
	case found:
		return errFinished
	}
	return errors.New("the partition's checkpoint changed meanwhile")
}

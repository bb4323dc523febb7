package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/spout/spout"
)

// idleGrace lets a live client end its own transaction before the server does.
const idleGrace = 2 * time.Second

// errFinished says that an earlier delivery of the record has committed.
var errFinished = errors.New("already finished")

// errReplayTooLate is for a letter whose offset no longer has a row, so nothing could tell a second replay from the first.
var errReplayTooLate = errors.New("sqlstore: the checkpoint has passed this dead letter, so it cannot run exactly once; replay it to its topic, or set ParkDeadLetters")

// delivery is what the tables need to know of an attempt at a record.
type delivery struct {
	claim                            spout.Claim
	partitionID, offset, fingerprint int64
	topicID                          string
	replayed                         bool
	// idle frees the locks of a process that freezes, even if nobody claims its partition.
	idle time.Duration
}

func newDelivery(ctx context.Context, partitionID int64, claim spout.Claim, r *spout.Record) delivery {
	d := delivery{claim: claim, partitionID: partitionID, offset: r.Offset, fingerprint: fingerprint(r), replayed: r.Replayed}
	if r.TopicID != [16]byte{} {
		d.topicID = hex.EncodeToString(r.TopicID[:])
	}
	if deadline, ok := ctx.Deadline(); ok {
		d.idle = max(time.Until(deadline), 0) + idleGrace
	}
	return d
}

// fingerprint tells a record from another at the same offset. It is stored, and must never change.
func fingerprint(r *spout.Record) int64 {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d,%d,", r.Timestamp.UnixMilli(), len(r.Key))
	hash.Write(r.Key)
	hash.Write(r.Value)
	return int64(binary.BigEndian.Uint64(hash.Sum(nil)))
}

// insertRow marks a record as finished, if it may run. If an earlier delivery's
// commit is still on its way, the insert waits for the outcome.
func (s *Store) insertRow(patience context.Context, d delivery) *opening {
	return &opening{
		patience: patience, level: s.isolation,
		query: `
			INSERT INTO spout_finished (partition_id, record_offset, fingerprint)
			SELECT partition_id, $4, $5 FROM spout_checkpoints
			WHERE partition_id = (` + s.engine.enter() + `) AND finished_below <= $4 AND (topic_id = $6 OR topic_id = '' OR $6 = '')
			ON CONFLICT DO NOTHING`,
		args: append(enterArgs(d.partitionID, d.claim, d.idle), d.offset, d.fingerprint, d.topicID),
	}
}

// whyNoRow explains why insertRow did nothing. It returns nil if the record is to run after all.
func (s *Store) whyNoRow(ctx context.Context, tx *sql.Tx, d delivery) error {
	state, err := s.enter(ctx, tx, d.claim, d.idle)
	switch {
	case err != nil:
		return err
	case differ(state.topicID, d.topicID):
		return fmt.Errorf("%s was recreated since its checkpoint: %w", d.claim.Topic, spout.ErrFenced)
	case d.offset < state.finishedBelow && d.replayed:
		return errReplayTooLate
	case d.offset < state.finishedBelow:
		return errFinished
	}
	// An ack rests on seeing the row, not on having ruled out all else.
	var found int64
	const row = ` WHERE partition_id = $1 AND record_offset = $2`
	if err := tx.QueryRowContext(ctx, `SELECT fingerprint FROM spout_finished`+row, state.id, d.offset).Scan(&found); err != nil {
		return fmt.Errorf("read the row of offset %d: %w", d.offset, err)
	}
	if found == d.fingerprint {
		return errFinished
	}
	// The log was cut and has regrown, so the row is that of a record that is gone.
	err = tx.QueryRowContext(ctx, `UPDATE spout_finished SET fingerprint = $3`+row+` AND fingerprint <> $3 RETURNING fingerprint`,
		state.id, d.offset, d.fingerprint).Scan(&found)
	if err != nil {
		return fmt.Errorf("take over the row of offset %d: %w", d.offset, err)
	}
	return nil
}

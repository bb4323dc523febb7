package saga

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spout/spout"
)

// turn is one transaction's hold on one saga.
type turn[S any] struct {
	*Runner[S]
	tx *sql.Tx

	id                    string
	state                 []byte // nil until it starts
	completed, hasWaiting bool
}

// open locks the saga's row, and makes it if there is none. It writes the row
// in any case, so that above read committed a transaction with an older snapshot fails and runs again.
func (t *turn[S]) open(ctx context.Context, id string) error {
	// A lock that a frozen process holds is not this record's fault, and a timeout would spend an attempt.
	ctx, cancel := partOf(ctx, 0.5)
	defer cancel()
	t.id = id
	err := t.tx.QueryRowContext(ctx, `
		INSERT INTO spout_sagas (saga, id) VALUES ($1, $2)
		ON CONFLICT (saga, id) DO UPDATE SET completed = spout_sagas.completed
		RETURNING state, completed, has_waiting`, t.options.Name, id).Scan(&t.state, &t.completed, &t.hasWaiting)
	if err != nil {
		return spout.Unavailable(fmt.Errorf("saga: lock %q: %w", id, err))
	}
	return nil
}

// partOf returns a context with that share of the time that ctx has left.
func partOf(ctx context.Context, share float64) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Duration(share*float64(time.Until(deadline))))
	}
	return context.WithCancel(ctx)
}

func (t *turn[S]) save(ctx context.Context) error {
	var remember sql.Null[int64] // a saga that runs is never forgotten
	if t.completed || t.state == nil {
		remember = sql.Null[int64]{V: t.options.Retention.Milliseconds(), Valid: true}
	}
	_, err := t.tx.ExecContext(ctx, `
		UPDATE spout_sagas SET state = $3, completed = $4, has_waiting = $5, forget_at = `+t.now+` + $6 WHERE saga = $1 AND id = $2`,
		t.options.Name, t.id, sql.NullString{String: string(t.state), Valid: t.state != nil}, t.completed, t.hasWaiting, remember)
	return err
}

// run calls a step on a copy of the state, and keeps what it did unless it
// refuses. The results are those of offer.
func (t *turn[S]) run(ctx context.Context, record *spout.Record, act action[S]) (refusal, err error) {
	i := &Instance[S]{ID: t.id, Record: record, completed: t.completed, timeouts: map[string]time.Duration{}, ctx: ctx, tx: t.tx}
	state, refusal := t.call(ctx, i, act)
	switch err := i.release(refusal == nil); {
	case err != nil && refusal != nil:
		// The step's error may be the cause, and is only quoted: its marks are not about this transaction's record.
		return nil, fmt.Errorf("saga: undo a step that failed with %q: %w", refusal.Error(), err)
	case err != nil || refusal != nil:
		return refusal, err
	}
	for _, m := range i.sends {
		if err := t.enqueue(ctx, t.tx, t.id, m); err != nil {
			return nil, err
		}
	}
	t.state, t.completed = state, i.completed
	return nil, t.setTimeouts(ctx, i.timeouts)
}

func (t *turn[S]) call(ctx context.Context, i *Instance[S], act action[S]) (state []byte, err error) {
	if t.state != nil {
		if err := decodeState(t.state, &i.State); err != nil {
			return nil, err
		}
	}
	if err := act(ctx, i); err != nil {
		return nil, err
	}
	for name := range i.timeouts {
		if t.timeouts[name] == nil {
			i.misused("timeout %q has no OnTimeout step", name)
		}
	}
	if slices.ContainsFunc(i.sends, func(m message) bool { return m.Topic == t.options.Topic }) {
		i.misused("Send to %s, which is the saga's own topic", t.options.Topic)
	}
	if state, err = json.Marshal(&i.State); err != nil {
		i.misused("encode the state: %w", err)
	} else if len(state) > maxStateBytes {
		i.misused("the state has %d bytes, and may have %d", len(state), maxStateBytes)
	}
	return state, i.err
}

func (t *turn[S]) setTimeouts(ctx context.Context, changes map[string]time.Duration) (err error) {
	if t.completed {
		_, err = t.tx.ExecContext(ctx, `DELETE FROM spout_saga_timeouts WHERE saga = $1 AND id = $2`, t.options.Name, t.id)
		return err
	}
	for name, after := range changes {
		if after == cancelled {
			_, err = t.tx.ExecContext(ctx, `DELETE FROM spout_saga_timeouts WHERE saga = $1 AND id = $2 AND name = $3`, t.options.Name, t.id, name)
		} else {
			_, err = t.tx.ExecContext(ctx, `
				INSERT INTO spout_saga_timeouts (saga, id, name, token, due_at) VALUES ($1, $2, $3, $4, `+t.now+` + $5)
				ON CONFLICT (saga, id, name) DO UPDATE SET token = excluded.token, due_at = excluded.due_at`,
				t.options.Name, t.id, name, rand.Text(), after.Milliseconds()+2) // both numbers were rounded
		}
		if err != nil {
			return err
		}
	}
	return nil
}

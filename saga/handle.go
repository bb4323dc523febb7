package saga

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/spout/spout"
)

// handle is the consumer's handler.
func (r *Runner[S]) handle(ctx context.Context, record *spout.Record) error {
	var n note
	original := record
	if record.Topic == r.options.Topic {
		var err error
		switch n, err = readNote(record); {
		case err != nil:
			return spout.Permanent(fmt.Errorf("saga: a record of %s cannot be read: %w", record.Topic, err))
		case n.Saga != r.options.Name:
			return spout.ErrFiltered
		case n.Resume:
			return r.transact(ctx, record, func(t *turn[S]) error { return t.resume(ctx, n.ID) })
		case n.From == nil:
			return r.transact(ctx, record, func(t *turn[S]) error { return t.timeOut(ctx, n) })
		}
		original = n.carried(record)
	}
	step := r.stepFor(original)
	switch {
	case step == nil && n.From != nil:
		return spout.Permanent(fmt.Errorf("saga: no step takes this message of %s any more", original.Topic))
	case step == nil:
		return spout.ErrFiltered
	}
	return r.transact(ctx, record, func(t *turn[S]) error { return t.receive(ctx, step, original, n.GaveUp) })
}

func (r *Runner[S]) transact(ctx context.Context, record *spout.Record, do func(*turn[S]) error) error {
	return r.store.ExactlyOnce(func(_ context.Context, tx *sql.Tx, _ *spout.Record) error {
		return do(&turn[S]{Runner: r, tx: tx})
	}).Handle(ctx, record)
}

func (r *Runner[S]) stepFor(record *spout.Record) *Step[S] {
	if record.Tombstone() {
		return nil
	}
	steps := r.steps[record.Topic]
	for i, step := range steps {
		if step.when == nil || step.when(record) {
			return &steps[i]
		}
	}
	return nil
}

// receive handles a message from Kafka. gaveUp is set if it may not wait.
func (t *turn[S]) receive(ctx context.Context, step *Step[S], record *spout.Record, gaveUp string) error {
	id, act, err := step.read(ctx, record)
	if err != nil {
		return err
	}
	if err := t.open(ctx, id); err != nil {
		return err
	}
	switch refusal, err := t.offer(ctx, step, record, act); {
	case err != nil:
		return err
	case refusal == nil:
		if err := t.offerWaiting(ctx); err != nil {
			return err
		}
	case !errors.Is(refusal, ErrNotYet):
		return refusal
	case gaveUp != "":
		return spout.Permanent(fmt.Errorf("saga %q: the message from %s/%d offset %d %s: %w", id, record.Topic, record.Partition, record.Offset, gaveUp, refusal))
	default:
		if err := t.park(ctx, received(record)); err != nil {
			return err
		}
	}
	return t.save(ctx)
}

var errNotStarted = fmt.Errorf("%w: it has not begun", ErrNotYet)

// offer gives a message to the saga. After a refusal, which is the step's error
// or stands for it, nothing has changed and the transaction can go on. After err it cannot.
func (t *turn[S]) offer(ctx context.Context, step *Step[S], record *spout.Record, act action[S]) (refusal, err error) {
	switch started := t.state != nil; {
	case started && step.onlyStarts:
		return t.drop(record, "its saga has begun already"), nil
	case t.completed && !step.evenIfCompleted:
		return t.drop(record, "its saga has completed"), nil
	case !started && step.ifMissing == dropIfMissing:
		return t.drop(record, "its saga has not begun"), nil
	case !started && step.ifMissing == waitIfMissing:
		return errNotStarted, nil
	}
	messageID, _ := record.Header(MessageIDHeader)
	if len(messageID) == 0 {
		return t.run(ctx, record, act)
	}
	seen := digest(t.options.Name, t.id, record.Topic, messageID)
	fresh, err := affected(ctx, t.tx, `INSERT INTO spout_saga_seen (digest, forget_at) VALUES ($1, `+t.now+` + $2) ON CONFLICT DO NOTHING`,
		seen, t.options.Retention.Milliseconds())
	if err != nil {
		return nil, err
	}
	if fresh == 0 {
		return t.drop(record, "it is a repeat"), nil
	}
	if refusal, err = t.run(ctx, record, act); refusal != nil && err == nil {
		_, err = t.tx.ExecContext(ctx, `DELETE FROM spout_saga_seen WHERE digest = $1`, seen)
	}
	return refusal, err
}

func (t *turn[S]) drop(record *spout.Record, why string) error {
	t.log.Info("dropped a message", "why", why, "id", t.id, "topic", record.Topic, "partition", record.Partition, "offset", record.Offset)
	return spout.ErrFiltered
}

// filtered follows the consumer: only the bare sentinel counts.
func filtered(err error) bool { return err == spout.ErrFiltered } //nolint:errorlint // see above

// timeOut handles a timeout from the saga's own topic. Deleting its row is
// what makes it happen once, and not at all if it was cancelled or replaced.
func (t *turn[S]) timeOut(ctx context.Context, n note) error {
	if err := t.open(ctx, n.ID); err != nil {
		return err
	}
	current, err := affected(ctx, t.tx, `DELETE FROM spout_saga_timeouts WHERE saga = $1 AND id = $2 AND name = $3 AND token = $4`,
		t.options.Name, n.ID, n.Timeout, n.Token)
	switch {
	case err != nil:
		return err
	case current == 0:
		return spout.ErrFiltered
	case t.timeouts[n.Timeout] == nil:
		// Not permanent: during a deploy, another process may have the step.
		return fmt.Errorf("saga: timeout %q has no OnTimeout step", n.Timeout)
	}
	switch refusal, err := t.run(ctx, nil, t.timeouts[n.Timeout]); {
	case err != nil:
		return err
	case filtered(refusal):
		return nil // so that the row stays deleted
	case refusal != nil:
		return refusal
	}
	if err := t.offerWaiting(ctx); err != nil {
		return err
	}
	return t.save(ctx)
}

package spout

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/letter"
)

// Output is a record for [Emit]. Its key chooses its partition, as in Java's producer.
type Output struct {
	Topic      string
	Key, Value []byte
	Headers    []Header
	// Timestamp is the time of writing if it is zero.
	Timestamp time.Time
}

// maxOutputBytes leaves room for framing in a batch of Kafka's default limit.
const maxOutputBytes = 999_000

// Emit adds outputs to the attempt whose context is ctx. If that is acked, they
// commit in one Kafka transaction with the checkpoint that finishes its record;
// if not (or if it is filtered), they are never written. An output that Kafka
// refuses holds up all of the member's until the cause is fixed. It needs Config.ExactlyOnce, copies its
// arguments and does not wait. An output of more than 999,000 bytes is refused.
func Emit(ctx context.Context, outputs ...Output) error {
	e, ok := ctx.Value(emitterKey{}).(*emitter)
	if !ok {
		return errors.New("spout: Emit needs the context of a handler, and Config.ExactlyOnce")
	}
	records := make([]*payload, len(outputs))
	for i, o := range outputs {
		record := &payload{Topic: o.Topic, Key: o.Key, Value: o.Value, Headers: o.Headers, Timestamp: o.Timestamp}
		if !letter.ValidTopic(o.Topic) {
			return Permanent(fmt.Errorf("spout: cannot emit to %q, which is not a topic name", o.Topic))
		}
		if len(o.Value) > maxOutputBytes || record.size()-kafka.RecordOverhead > maxOutputBytes {
			return Permanent(fmt.Errorf("spout: cannot emit a record of more than %d bytes", maxOutputBytes))
		}
		records[i] = record.clone()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return errors.New("spout: Emit was called after its attempt had ended")
	}
	e.records = append(e.records, records...)
	return nil
}

type emitterKey struct{}

// emitter collects the outputs of one attempt.
type emitter struct {
	mu      sync.Mutex
	records []*payload
	closed  bool
}

func (e *emitter) close() []*payload {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	return e.records
}

// outbox has the outputs of finished records until a transaction has committed
// them. It is guarded by Consumer.mu.
type outbox struct {
	entries []emitted // in the order they finished, which is key order
	bytes   int64
	// committedTo is where records begin that have no committed output. No
	// checkpoint may reopen one below it.
	committedTo int64
	// fitsBelow is where the records begin that the last checkpoint had no room for, or 0.
	fitsBelow int64
	braking   bool
	// overtakable says that a commit got no answer. It may yet land after a later
	// one, so from then on every checkpoint is written, changed or not.
	overtakable bool
}

type emitted struct {
	source int64
	record *payload
}

// collect moves the outputs of a job that has just been finished to its outbox.
func (c *Consumer) collect(j *job, finished bool) {
	records, box := j.outputs.close(), &j.lease.outbox
	if !finished {
		return
	}
	source := j.payload().Offset
	if j.replayed {
		source = -1 // every checkpoint covers it, since no frontier does
	}
	for _, record := range records {
		box.entries = append(box.entries, emitted{source, record})
		box.bytes += int64(record.size())
	}
	if !box.braking && box.bytes > c.outboxLimit()/2 && box.fitsBelow == 0 {
		signal(c.committer.wake)
	}
	if !box.braking && box.bytes > c.outboxLimit() {
		c.brake(j.lease)
	}
}

const leastOutboxRoom = 64 << 10

func (c *Consumer) outboxLimit() int64 { return c.outboxRoom / int64(max(1, len(c.leases))) }

// brake slows dispatch while an outbox is full, to the records whose outputs could commit.
func (c *Consumer) brake(l *lease) {
	if l.outbox.braking = l.outbox.bytes > c.outboxLimit(); l.outbox.braking {
		l.core.DispatchBelow(l.outbox.fitsBelow)
	} else {
		l.core.DispatchBelow(math.MaxInt64)
	}
}

// covers returns the offset below which a checkpoint knows every finished record.
func covers(encoded checkpoint.Encoded) int64 {
	if encoded.Loss == checkpoint.LostFinished {
		return encoded.Forgot.From
	}
	return math.MaxInt64
}

// transact commits checkpoints with the outputs that they cover. The outputs of
// records that a checkpoint has no room for stay behind, so to repeat those
// records after a crash shows nothing twice.
func (k *committer) transact(ctx context.Context, as kafka.Membership, topics map[string]kafka.Topic, todo []*pending) map[kafka.Partition]error {
	c := k.c
	var records []*kgo.Record
	commits := map[kafka.Partition]kafka.Commit{}
	for _, p := range todo {
		commits[p.lease.Partition] = p.commit()
		for _, e := range p.outputs {
			if e.source < covers(p.encoded) {
				record := kgo.Record(*e.record) // the client fills in what it is given
				records = append(records, &record)
			}
		}
	}
	if len(records) == 0 {
		failed := c.cluster.Commit(ctx, as, topics, commits)
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, p := range todo {
			p.lease.outbox.overtakable = p.lease.outbox.overtakable || errors.Is(failed[p.lease.Partition], context.DeadlineExceeded)
		}
		return failed
	}
	began := time.Now()
	refused, err := c.transactor.Commit(ctx, as, records, commits)
	if output, ok := errors.AsType[*kafka.OutputError](err); ok {
		err = fmt.Errorf("an output of %s: %w", sourceOf(todo, output.Index), err)
	}
	failed := map[kafka.Partition]error{}
	c.mu.Lock()
	defer c.unlock()
	tooSlow := err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
	if tooSlow {
		c.outboxRoom = max(leastOutboxRoom, c.outboxRoom/2)
	} else if err == nil && time.Since(began) < requestTimeout/4 {
		c.outboxRoom = min(c.cfg.MaxMemory/2, 2*c.outboxRoom)
	}
	for _, p := range todo {
		switch l := p.lease; {
		case err == nil:
			c.counts.Emitted += p.takeOutputs()
		case l.lease == l && (errors.Is(err, kafka.ErrUnknownOutcome) || tooSlow && l.outbox.bytes > c.outboxLimit()):
			// Only Kafka knows now, or there is more than one transaction has time for.
			// Either way, carry on from whatever it has.
			c.endLease(l.assignment)
			signal(c.watcher.wake)
			failed[l.Partition] = err
		case refused[l.Partition] != nil:
			failed[l.Partition] = refused[l.Partition]
		case len(refused) > 0:
			failed[l.Partition] = errAborted
		default:
			failed[l.Partition] = err
		}
	}
	return failed
}

// sourceOf names the record that emitted the output at an index of a transaction.
func sourceOf(todo []*pending, index int) string {
	for _, p := range todo {
		for _, e := range p.outputs {
			if e.source >= covers(p.encoded) {
				continue
			}
			if index--; index < 0 {
				return fmt.Sprintf("%s@%d", p.lease.Partition, e.source)
			}
		}
	}
	return "a record"
}

var errAborted = errors.New("its transaction was aborted for another partition")

// takeOutputs removes what has been committed from the outbox, and counts it.
func (p *pending) takeOutputs() (count int64) {
	box, below := &p.lease.outbox, covers(p.encoded)
	var kept []emitted
	for _, e := range p.outputs {
		if e.source >= below {
			kept = append(kept, e)
			continue
		}
		count++
		box.bytes -= int64(e.record.size())
		box.committedTo = max(box.committedTo, e.source+1)
	}
	box.entries = slices.Concat(kept, box.entries[len(p.outputs):])
	p.outputs, p.committedTo = kept, box.committedTo
	return count
}

// checkOutputsFit tells each outbox what its checkpoint had room for, and
// refuses a checkpoint that would reopen a record whose outputs are committed.
func (k *committer) checkOutputsFit(todo []*pending, failed map[kafka.Partition]error) (safe []*pending) {
	c := k.c
	c.mu.Lock()
	defer c.unlock()
	for _, p := range todo {
		box, below := &p.lease.outbox, covers(p.encoded)
		if box.fitsBelow = 0; below != math.MaxInt64 {
			box.fitsBelow = max(below, p.committedTo, p.encoded.Offset+1)
		}
		c.brake(p.lease)
		if below < p.committedTo {
			failed[p.lease.Partition] = errors.New("the checkpoint does not fit until more of the records that it calls open have finished")
		} else {
			safe = append(safe, p)
		}
	}
	return safe
}

package spout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spout/spout/internal/schedule"
)

// Batching says how records are gathered for [NewBatch].
type Batching struct {
	// MaxSize is the most records in a batch. The default is 100, or MinSize if that is more.
	MaxSize int
	// A batch of fewer than MinSize records waits up to MaxWait for more. The
	// defaults are 1 and 100 ms.
	MinSize int
	MaxWait time.Duration
	// PerKey makes each batch consecutive records of one key (or partition, if
	// that is the order). Otherwise a batch has at most one record of each.
	PerKey bool
}

const maxBatchSize = 1_000_000

// Batch is the records of one call of a batch handler.
type Batch struct {
	Records []*Record

	mu     sync.Mutex
	failed map[*Record]error
}

// Fail marks Records[i] as failed with err, which is treated as a [Handler]'s
// error. In a batch of one key, the records after it come again after it.
func (b *Batch) Fail(i int, err error) {
	record := b.Records[i] // the handler may have sorted them
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failed == nil {
		b.failed = map[*Record]error{}
	}
	b.failed[record] = mark("Batch.Fail", err).error
}

// NewBatch returns a consumer that calls handle with many records at a time.
// Config.Concurrency and Config.Timeout apply to batches.
//
// If handle returns nil, each record that it did not [Batch.Fail] is finished.
// If it returns an error, panics or times out, none is: they come again one by
// one, at no cost in attempts, so that a bad record cannot take others with it.
// After [Unavailable] they come again in batches.
func NewBatch(cfg Config, batching Batching, handle func(context.Context, *Batch) error) (*Consumer, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	batching.MinSize = cmp.Or(batching.MinSize, 1)
	batching.MaxSize = cmp.Or(batching.MaxSize, max(100, batching.MinSize))
	batching.MaxWait = cmp.Or(batching.MaxWait, 100*time.Millisecond)
	switch {
	case handle == nil:
		return nil, badConfig("handler", "it is nil")
	case batching.MaxSize < 1 || batching.MaxSize > maxBatchSize:
		return nil, badConfig("MaxSize", "%d is not between 1 and %d", batching.MaxSize, maxBatchSize)
	case batching.MinSize < 1 || batching.MinSize > batching.MaxSize:
		return nil, badConfig("MinSize", "%d is not between 1 and MaxSize, %d", batching.MinSize, batching.MaxSize)
	case batching.MaxWait < time.Millisecond || batching.MaxWait > longest:
		return nil, badConfig("MaxWait", "%v is not between 1ms and %v", batching.MaxWait, longest)
	case s.ExactlyOnce:
		return nil, badConfig("ExactlyOnce", "an output must belong to one record, so it is not for batches")
	case batching.PerKey && s.Order == Unordered:
		return nil, badConfig("PerKey", "unordered records have no key to gather by")
	}
	core := s.coreOptions()
	if batching.PerKey {
		core.LingerCount, core.Linger = batching.MinSize, batching.MaxWait
	}
	c := newConsumer(s, core)
	c.driver = &batcher{c: c, Batching: batching, handle: handle}
	return c, nil
}

// batcher drives a batch handler. It is guarded by Consumer.mu.
type batcher struct {
	Batching
	c      *Consumer
	handle func(context.Context, *Batch) error
	// gathering is a batch that is short of MinSize, and since is when it was opened.
	gathering *run
	since     time.Time
}

func (b *batcher) wake() {
	c, now := b.c, time.Now()
	if r := b.gathering; r != nil {
		if c.join(r, b.MaxSize, now); len(r.jobs) >= b.MinSize {
			b.launch(r, now)
		}
	}
	for c.core.HasWork() && c.core.HasSlot() {
		r := new(run)
		if !c.open(r, now) {
			return
		}
		if b.PerKey {
			b.follow(r)
		} else {
			c.join(r, b.MaxSize, now)
		}
		if b.PerKey || len(r.jobs) >= b.MinSize || r.jobs[0].task.Alone() || b.gathering != nil {
			b.launch(r, now)
		} else {
			b.gathering, b.since = r, now
		}
	}
}

func (b *batcher) follow(r *run) {
	for len(r.jobs) < b.MaxSize {
		task, ok := b.c.core.Follow(r.jobs[len(r.jobs)-1].task)
		if !ok {
			return
		}
		b.c.add(r, task)
	}
}

func (b *batcher) watchful() bool { return b.gathering != nil }

func (b *batcher) overdue(r *run, now time.Time) {
	switch {
	case r == b.gathering:
		leaving := b.c.quiet || r.halt.pulled.Load() || slices.ContainsFunc(r.jobs, func(j job) bool { return !j.lease.current() })
		if leaving || now.Sub(b.since) >= b.MaxWait {
			b.launch(r, now)
		}
	case r.late(now) && len(r.jobs) == 1:
		b.c.timeOut(r, &r.jobs[0], now)
	case r.late(now):
		r.timedOut = true
		b.c.counts.TimedOut++
		task, l, text := r.jobs[0].task, r.jobs[0].lease, "its batch failed: "+b.c.timeoutText()
		b.c.afterUnlock(func() { b.c.logFailure(task, l, text, nil) })
	}
}

func (b *batcher) launch(r *run, now time.Time) {
	if r == b.gathering {
		b.gathering = nil
	}
	// What was lost while the batch was gathered is another member's by now.
	r.jobs = slices.DeleteFunc(r.jobs, func(j job) bool {
		lost := j.lease.interrupted() || r.halt.pulled.Load()
		if lost {
			b.c.core.Settle(j.task, j.outcome, now)
		}
		return lost
	})
	if len(r.jobs) == 0 {
		b.c.close(r, now)
		return
	}
	b.c.begin(r, now)
	go b.execute(r)
}

func (b *batcher) execute(r *run) {
	records := make([]Record, len(r.jobs))
	batch := &Batch{Records: make([]*Record, len(r.jobs))}
	// The batch is interrupted with any of its partitions.
	interruptible, interrupt := context.WithCancelCause(b.c.values)
	defer interrupt(nil)
	watched := map[*lease]bool{}
	for i := range r.jobs {
		j := &r.jobs[i]
		j.fill(&records[i])
		records[i].detach()
		batch.Records[i] = &records[i]
		if !watched[j.lease] {
			watched[j.lease] = true
			defer context.AfterFunc(j.lease.handlers, func() { interrupt(ErrInterrupted) })()
		}
	}
	r.halt.watch(&cancelable{interruptible, func() { interrupt(ErrInterrupted) }})
	ctx, cancel := withDeadline(interruptible, r.deadline)
	defer cancel()

	var err error
	returned := false
	defer func() {
		if !returned {
			err = recovered(recover())
		}
		batch.mu.Lock()
		defer batch.mu.Unlock()
		b.judge(r, records, batch.failed, err, errors.Is(context.Cause(interruptible), ErrInterrupted))
		b.close(r)
	}()
	err = b.handle(ctx, batch)
	returned = true
}

// judge gives each job its outcome, outside the lock.
func (b *batcher) judge(r *run, records []Record, marked map[*Record]error, err error, interrupted bool) {
	failed := map[int]error{}
	for i := range records {
		if cause, ok := marked[&records[i]]; ok {
			failed[i] = cause
		}
	}
	if len(failed) < len(marked) {
		err = errors.New("Batch.Fail named a record that the handler had replaced, so it is unknown which one failed")
	}
	var whole schedule.Outcome
	if err != nil && !interrupted {
		if whole = b.c.judge(r, &r.jobs[0], err); len(r.jobs) > 1 && (whole.Verdict == schedule.Failed || whole.Verdict == schedule.Permanent) {
			whole.Verdict = schedule.Split
		}
	}
	for i := range r.jobs {
		switch j := &r.jobs[i]; {
		case interrupted && (err != nil || failed[i] != nil): // it stays returned
		case failed[i] != nil:
			j.outcome = b.c.judge(r, j, failed[i])
		case err != nil:
			j.outcome = whole
		default:
			j.outcome.Verdict = schedule.Acked
		}
	}
}

func (b *batcher) close(r *run) {
	b.c.mu.Lock()
	defer b.c.unlock()
	now := time.Now()
	b.c.handlerTimes.Add(now.Sub(r.started), 1)
	if b.overdue(r, now); r.timedOut && len(r.jobs) > 1 {
		for i := range r.jobs {
			r.jobs[i].outcome = schedule.Outcome{Verdict: schedule.Split, Error: b.c.timeoutText()}
		}
	}
	b.c.close(r, now)
}

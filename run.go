package spout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/spout/spout/internal/schedule"
)

// run is what occupies one slot of the concurrency: a delivery, a batch, or a
// few records for a fast handler. Every driver is built on it, so none has its
// own rules for timeouts, retries or commits.
type run struct {
	jobs []job
	// started is zero while a batch is being gathered.
	started  time.Time
	deadline time.Time // zero if there is none
	timedOut bool
	settled  int // jobs[:settled] are
	index    int // in Consumer.runs, or -1

	// For the pool: whether it was taken for a fast handler, and how many jobs have begun.
	quick  bool
	begun  atomic.Int32
	sprint sprint

	halt halt
}

type job struct {
	task     schedule.Task
	lease    *lease
	outcome  schedule.Outcome
	outputs  *emitter
	replayed bool
}

func (j *job) payload() *payload { return j.task.Payload.(*payload) }

func (j *job) fill(r *Record) {
	r.fill(j.payload(), j.lease.topicID, j.task.Attempt)
	r.Replayed = j.replayed
}

// open puts a first task into an empty run, if there is a task and a slot.
func (c *Consumer) open(r *run, now time.Time) bool {
	task, ok := c.core.Take(now)
	if !ok {
		return false
	}
	c.enlist(r)
	c.add(r, task)
	return true
}

func (c *Consumer) enlist(r *run) {
	r.jobs, r.started, r.deadline, r.timedOut, r.settled, r.index = r.jobs[:0], time.Time{}, time.Time{}, false, 0, len(c.runs)
	r.halt.reset()
	c.runs = append(c.runs, r)
}

func (c *Consumer) add(r *run, task schedule.Task) {
	var l *lease
	if last := len(r.jobs) - 1; last >= 0 && r.jobs[last].task.Partition == task.Partition {
		l = r.jobs[last].lease
	} else {
		l = c.leases[task.Partition]
	}
	r.jobs = append(r.jobs, job{task: task, lease: l, replayed: task.Replayed(), outcome: schedule.Outcome{Verdict: schedule.Returned}})
	if c.cfg.ExactlyOnce {
		r.jobs[len(r.jobs)-1].outputs = new(emitter)
	}
	if task.Attempt > 1 {
		c.counts.Retried++
	}
}

// join adds tasks of other keys until the run has most.
func (c *Consumer) join(r *run, most int, now time.Time) {
	for len(r.jobs) < most {
		task, ok := c.core.Join(r.jobs[0].task, now)
		if !ok {
			return
		}
		c.add(r, task)
	}
}

// begin starts the run's clock.
func (c *Consumer) begin(r *run, now time.Time) {
	if r.started = now; c.cfg.Timeout != Forever {
		r.deadline = now.Add(c.cfg.Timeout)
	}
}

// late reports whether the run has passed its deadline and that has not been acted on.
func (r *run) late(now time.Time) bool {
	return !r.timedOut && !r.deadline.IsZero() && !now.Before(r.deadline)
}

// timeOut fails a job that is under way. Its key stays busy until the run is closed.
func (c *Consumer) timeOut(r *run, j *job, now time.Time) {
	r.timedOut = true
	if j.lease.interrupted() || r.halt.pulled.Load() {
		return
	}
	text := c.timeoutText()
	c.core.TimeOut(j.task, text, now)
	c.counts.TimedOut++
	task, l := j.task, j.lease
	c.afterUnlock(func() { c.logFailure(task, l, text, nil) })
}

func (c *Consumer) timeoutText() string { return fmt.Sprintf("%v after %v", ErrTimeout, c.cfg.Timeout) }

// settle tells the core how the run's jobs below end went. It reports whether the last counted.
func (c *Consumer) settle(r *run, end int, now time.Time) (counted bool) {
	for ; r.settled < end; r.settled++ {
		j := &r.jobs[r.settled]
		counted = c.core.Settle(j.task, j.outcome, now)
		if j.outputs != nil {
			c.collect(j, counted && j.outcome.Verdict == schedule.Acked)
		}
		if !counted && j.outcome.Verdict == schedule.Acked {
			c.lateAck(j.lease, j.payload().Offset)
		}
	}
	return counted
}

func (c *Consumer) lateAck(l *lease, offset int64) {
	c.counts.Late++
	c.afterUnlock(func() {
		c.noticeLog.log(c.log, slog.LevelWarn, "a result came too late to count: after the timeout, after the partition moved, or twice", at(l.Partition, offset)...)
	})
}

// close settles what is left of a run and frees its slot.
func (c *Consumer) close(r *run, now time.Time) (counted bool) {
	counted = c.settle(r, len(r.jobs), now)
	last := len(c.runs) - 1
	c.runs[r.index], c.runs[last].index = c.runs[last], r.index
	c.runs[last], c.runs, r.index = nil, c.runs[:last], -1
	c.core.Release()
	return counted
}

// decide gives a job the outcome of what its handler returned. It runs outside the lock.
func (c *Consumer) decide(r *run, j *job, err error) {
	if err == nil {
		j.outcome.Verdict = schedule.Acked
	} else {
		j.outcome = c.judge(r, j, err)
	}
}

// judge turns a handler's error into the outcome of a job, and logs it. It runs outside the lock.
func (c *Consumer) judge(r *run, j *job, err error) schedule.Outcome {
	outcome := outcomeOf(err)
	switch {
	case outcome.Verdict == schedule.Filtered:
	case outcome.Verdict == schedule.Returned: // fenced
		c.mu.Lock()
		defer c.unlock()
		c.fenced(j.lease)
	case j.lease.interrupted() || r.halt.pulled.Load() || c.shutdownCaused(j.lease, err):
		return schedule.Outcome{Verdict: schedule.Returned}
	case r.deadline.IsZero() || time.Until(r.deadline) > 0: // past it, the timeout is what is reported
		c.logFailure(j.task, j.lease, outcome.Error, err)
	}
	return outcome
}

// shutdownCaused reports whether err is a cancellation that came while the
// consumer is stopping: what handlers depend on often shares the context of Run.
func (c *Consumer) shutdownCaused(l *lease, err error) bool {
	if c.running.Err() == nil || !errors.Is(err, context.Canceled) {
		return false
	}
	c.mu.Lock()
	defer c.unlock()
	l.core.Stop() // or the record would be handed straight back
	return true
}

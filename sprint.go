package spout

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/spout/spout/internal/schedule"
)

const (
	// A handler that averages less than this gains less from a second core than
	// lanes would cost it, so one worker runs through a stretch of a partition.
	instantHandler = 2 * time.Microsecond
	longestSprint  = 512
)

// sprint is a run that has no jobs yet. Landing gives it one, for the last record that began.
type sprint struct {
	schedule.Sprint
	lease *lease // nil once it has landed
	// payloads is the worker's own copy, since the core goes on tending its items.
	payloads []*payload
	// progress counts the records begun and, in its upper half, those filtered
	// out before the last. Landing closes it, so that the worker begins no more.
	progress atomic.Int32
}

const oneFiltered = 1 << 16

// sprints reports whether a partition should be left to one worker: it should if
// that is quicker than sharing it, or if there are others for the other cores.
func (p *pool) sprints() bool {
	return p.fast() && !p.c.cfg.ExactlyOnce && (p.recent < averageOver*instantHandler || p.c.core.Turns() > p.cores)
}

// extend fills a run where there was no sprint, in a way that lets there be one next time.
func (p *pool) extend(r *run, now time.Time) {
	for len(r.jobs) < longestRun {
		task, ok := p.c.core.Extend(r.jobs[0].task, now)
		if !ok {
			return
		}
		p.c.add(r, task)
	}
}

// openSprint makes a sprint of an empty run, if the handler is quick enough and the core has one.
func (p *pool) openSprint(r *run, now time.Time) bool {
	c := p.c
	if !p.sprints() {
		return false
	}
	taken, ok := c.core.TakeSprint(int(longestSprint*instantHandler/max(instantHandler, p.recent/averageOver)), now)
	if ok {
		c.enlist(r)
		r.sprint.Sprint, r.sprint.lease = taken, c.leases[taken.Partition]
		r.sprint.progress.Store(0)
	}
	return ok
}

// land ends the run's sprint, if it has one under way.
func (c *Consumer) land(r *run) {
	s := &r.sprint
	if s.lease == nil {
		return
	}
	progress := int(s.progress.Swap(closedRun))
	if task, ok := c.core.Land(s.Sprint, progress%oneFiltered, progress/oneFiltered); ok {
		c.add(r, task)
		r.begun.Store(1)
	}
	s.Sprint, s.lease = schedule.Sprint{}, nil
}

func (c *Consumer) landSprints(l *lease) {
	for _, r := range c.runs {
		if r.sprint.lease == l {
			c.land(r)
		}
	}
}

// sprint releases the lock and calls the handler for each record, until one
// fails or the run is landed from elsewhere. It returns how many it got to.
func (p *pool) sprint(r *run) (done int) {
	l, payloads := r.sprint.lease, r.sprint.payloads[:0]
	for i := range r.sprint.Items {
		payloads = append(payloads, r.sprint.Items[i].Payload.(*payload))
	}
	r.sprint.payloads = payloads
	p.c.unlock()
	var (
		calls    []call
		current  *call
		err      error
		progress int32
		scope    = &attemptScope{l.handlers, r.deadline, &r.halt}
		returned bool
	)
	defer func() {
		if !returned {
			current.ctx.end()
			err = recovered(recover())
		}
		clear(payloads)
		p.conclude(r, err)
		if !returned {
			go p.serve(r, done)
			runtime.Goexit() // as in execute
		}
	}()
	for _, payload := range payloads {
		next := progress + 1
		if err == ErrFiltered { //nolint:errorlint // as in outcomeOf
			next += oneFiltered
		} else if err != nil {
			break
		}
		if l.interrupted() || !r.sprint.progress.CompareAndSwap(progress, next) {
			break
		}
		if len(calls) == 0 {
			calls = make([]call, min(longestRun, len(payloads)-done))
		}
		progress, done, current, calls = next, done+1, &calls[0], calls[1:]
		current.ctx.attemptScope = scope
		current.record.fill(payload, l.topicID, 1)
		err = p.handler.Handle(&current.ctx, &current.record)
		current.ctx.end()
	}
	returned = true
	return done
}

// conclude lands a worker's sprint, and gives its last record an outcome.
func (p *pool) conclude(r *run, err error) {
	p.c.mu.Lock()
	p.c.land(r)
	jobs := r.jobs
	p.c.mu.Unlock() // closing the run sets things in motion
	if len(jobs) > 0 {
		p.c.decide(r, &jobs[0], err)
	}
}

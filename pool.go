package spout

import (
	"runtime"
	"time"

	"github.com/spout/spout/internal/schedule"
)

const (
	// A handler that averages less than this costs about as much as taking the
	// lock for it, so it is given several records at a time.
	fastHandler = 10 * time.Microsecond
	longestRun  = 64
	// The average reaches back about this many calls, so that a handler which is
	// slow now and then is not taken for a fast one.
	averageOver = 4096
	// doubtful is where a handler starts, and is put back to when a run stalls.
	doubtful = averageOver * fastHandler * 5 / 4
	// A run counts for no more than this, or each time that the machine takes a
	// core away would pass for a slow handler.
	longestCounted = 2 * time.Millisecond
	// Each stalled run may keep a whole fetch alive, so with more than a few, runs get copies again.
	mostStalledRuns = 4

	// closedRun in run.begun tells the worker to begin no more jobs.
	closedRun = -1
)

// pool drives a Handler with goroutines that pull work from the core. It is guarded by Consumer.mu.
type pool struct {
	c       *Consumer
	handler Handler
	work    chan struct{}
	// idle counts the workers that are waiting for work, or about to look for it.
	idle int

	// recent is the time that the last averageOver calls took, with older ones fading.
	recent         time.Duration
	quick, stalled int // runs of a fast handler: those that are moving, and those that were not
	cores          int
}

// call is what a handler is given. A handler may keep it, so it is never reused.
type call struct {
	ctx    attemptContext
	record Record
}

func newPool(c *Consumer, handler Handler) *pool {
	return &pool{c: c, handler: handler, work: make(chan struct{}, 1), recent: doubtful, cores: runtime.GOMAXPROCS(0)}
}

func (p *pool) fast() bool { return p.recent < averageOver*fastHandler && p.stalled <= mostStalledRuns }

// saturated reports whether one more worker would only fight the others for the cores.
func (p *pool) saturated() bool { return p.quick >= p.cores && p.fast() }

// wake rouses one worker, which rouses the next if it leaves work behind.
func (p *pool) wake() {
	switch {
	case !p.c.core.HasSlot() || p.saturated():
	case p.idle > 0:
		signal(p.work)
	default:
		p.idle++
		go p.serve(&run{index: -1}, 0)
	}
}

// serve is a worker. It starts with a run to close if it takes over from one whose handler panicked.
func (p *pool) serve(r *run, done int) {
	c := p.c
	for {
		ended := time.Now()
		now := ended
		if !c.mu.TryLock() {
			c.mu.Lock()
			now = time.Now() // the wait must not count as the next handler's time
		}
		if r.index < 0 {
			p.idle--
		} else {
			p.recent += min(ended.Sub(r.started), longestCounted) - time.Duration(done)*p.recent/averageOver
			c.handlerTimes.Add(ended.Sub(r.started), done)
			p.close(r, now)
		}
		if p.saturated() || !p.openSprint(r, now) && !c.open(r, now) {
			p.idle++
			c.unlock()
			select {
			case <-p.work:
				continue
			case <-c.done:
				return
			}
		}
		done = p.perform(r, now)
	}
}

// perform releases the lock, and calls the handler for a run that has just been opened.
func (p *pool) perform(r *run, now time.Time) (done int) {
	c := p.c
	if r.quick = p.fast(); r.quick {
		p.quick++
	}
	r.begun.Store(0)
	c.begin(r, now)
	if r.sprint.lease != nil {
		return p.sprint(r)
	}
	if p.sprints() {
		p.extend(r, now)
	} else if r.quick {
		c.join(r, longestRun, now)
	}
	jobs, quick := r.jobs, r.quick
	c.unlock()
	return p.execute(r, jobs, quick)
}

// execute calls the handler for each job, outside the lock, and returns how many it got to.
func (p *pool) execute(r *run, jobs []job, quick bool) (done int) {
	calls := make([]call, len(jobs))
	var scope *attemptScope
	returned := false
	defer func() {
		if returned {
			return
		}
		// runtime.Goexit cannot be stopped, so a new worker takes over after any abrupt end.
		calls[done].ctx.end()
		jobs[done].outcome = p.c.judge(r, &jobs[done], recovered(recover()))
		go p.serve(r, done+1)
		runtime.Goexit()
	}()
	for ; done < len(jobs) && r.begun.CompareAndSwap(int32(done), int32(done+1)); done++ {
		j, call := &jobs[done], &calls[done]
		if j.lease.interrupted() {
			continue
		}
		if scope == nil || scope.parent != j.lease.handlers {
			scope = new(j.scope(r))
		}
		call.ctx.attemptScope = scope
		if j.fill(&call.record); !quick {
			call.record.detach()
		}
		err := p.handler.Handle(&call.ctx, &call.record)
		call.ctx.end()
		p.c.decide(r, j, err)
	}
	returned = true
	return done
}

func (p *pool) close(r *run, now time.Time) {
	begun := int(r.begun.Load())
	stalled := begun == closedRun
	if stalled {
		begun = len(r.jobs)
	}
	if begun > 0 && r.late(now) {
		p.c.timeOut(r, &r.jobs[begun-1], now)
	}
	switch {
	case !r.quick:
	case stalled:
		p.stalled--
	default:
		p.quick--
	}
	p.c.close(r, now)
	clear(r.jobs) // an idle worker must not keep records alive
}

func (p *pool) watchful() bool { return p.quick > 0 }

func (p *pool) overdue(r *run, now time.Time) {
	if r.quick && r.begun.Load() != closedRun && (now.Sub(r.started) > schedule.TickEvery/2 || r.late(now)) {
		p.breakUp(r, now)
	}
	if r.late(now) && len(r.jobs) > 0 {
		p.c.timeOut(r, &r.jobs[len(r.jobs)-1], now)
	}
}

// takeBack keeps workers from beginning the records that they were given in advance.
func (p *pool) takeBack() {
	now := time.Now()
	for _, r := range p.c.runs {
		if r.quick && r.begun.Load() != closedRun {
			p.breakUp(r, now)
		}
	}
}

// breakUp frees the records that share a run with a call that turned out slow.
func (p *pool) breakUp(r *run, now time.Time) {
	p.c.land(r)
	begun := int(r.begun.Swap(closedRun))
	p.c.settle(r, begun-1, now)
	for _, j := range r.jobs[begun:] {
		p.c.core.Settle(j.task, j.outcome, now)
	}
	clear(r.jobs[begun:])
	r.jobs = r.jobs[:begun]
	p.quick--
	p.stalled++
	p.recent = max(p.recent, doubtful)
}

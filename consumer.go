package spout

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

// Consumer is one member of a consumer group. Its methods are safe for concurrent use.
type Consumer struct {
	cfg          *settings
	log          *slog.Logger
	driver       driver
	ran, started atomic.Bool
	pulses       struct{ watcher, committer, live, catchUp pulse }
	// done is closed when no more records will be handed out.
	done chan struct{}

	// Set by Run before anything else starts.
	running context.Context // Run's
	values  context.Context // the same, without its cancellation
	abort   context.CancelCauseFunc
	cluster *kafka.Cluster
	group   atomic.Pointer[kafka.Group]
	letters *kafka.LetterWriter
	// transactor is guarded by the committer's turn.
	transactor *kafka.Transactor
	// ops is nil without an ops topic. errands are the seeks and replays that wait for Kafka.
	ops     *opsLink
	errands sync.WaitGroup

	live, catchUp *kafka.Reader
	watcher       *watcher
	committer     *committer
	noticeLog     throttle

	// mu guards the core and all below. Release it with unlock, which acts on
	// what the core decided. No I/O and no user code runs under it.
	mu       sync.Mutex
	core     *schedule.Scheduler
	owned    map[kafka.Partition]*assignment
	leases   map[*schedule.Partition]*lease
	paused   pauses
	runs     []*run
	writing  int // dead letters
	serial   uint64
	stopping bool
	// quiet holds dispatch back for a Snapshot.
	quiet bool
	// outboxRoom is how much output may wait. It shrinks to what a transaction has time for.
	outboxRoom               int64
	restored                 restored
	handlerTimes, fetchTimes histogram
	ticker                   *time.Timer
	ticking                  bool
	// firstDeadline is a time before which no run times out.
	firstDeadline time.Time
	counts        Counts // those that the core does not keep
	notes         []func()
}

// driver hands the core's tasks to the user's code.
type driver interface {
	// wake is called, under the lock, when the core may have work.
	wake()
	// overdue is called, under the lock, for each run that is under way: on the
	// ticks when one may have timed out, and on every tick while the driver is watchful.
	overdue(r *run, now time.Time)
	watchful() bool
}

// New returns a consumer that calls handler for each record. It connects when Run is called.
func New(cfg Config, handler Handler) (*Consumer, error) {
	if f, ok := handler.(HandlerFunc); handler == nil || ok && f == nil {
		return nil, badConfig("handler", "it is nil")
	}
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	c := newConsumer(s, s.coreOptions())
	c.driver = newPool(c, handler)
	return c, nil
}

func newConsumer(cfg *settings, core schedule.Options) *Consumer {
	c := &Consumer{
		cfg: cfg, log: cfg.Logger, done: make(chan struct{}), core: schedule.New(core),
		owned: map[kafka.Partition]*assignment{}, leases: map[*schedule.Partition]*lease{}, paused: pauses{},
		restored: newRestored(cfg.Restore), outboxRoom: cfg.MaxMemory / 2,
	}
	c.live, c.catchUp = c.newReader(false), c.newReader(true)
	c.watcher, c.committer = newWatcher(c), newCommitter(c)
	c.ticker = time.AfterFunc(time.Hour, c.tick)
	c.ticker.Stop()
	return c
}

// Run consumes until ctx ends, then drains, commits and leaves the group. It
// returns nil after such a clean stop, and may be called once.
//
// It fails within 15 s if Kafka cannot be reached or a topic is missing. Once
// it has started it waits for Kafka for as long as it takes, and says so in the
// log. Handlers' contexts carry the values of ctx.
func (c *Consumer) Run(ctx context.Context) error {
	if c.ran.Swap(true) {
		return errors.New("spout: Run was called twice; make a new Consumer")
	}
	defer c.finish()
	c.running, c.values = ctx, context.WithoutCancel(ctx)
	// Aborts have their own context, so that one which comes during a stop is not missed.
	aborted, abort := context.WithCancelCause(c.values)
	defer abort(nil)
	c.abort = abort

	end, err := c.start(ctx)
	defer c.disconnect()
	if err != nil {
		if ctx.Err() != nil && !c.cfg.UntilEnd {
			return nil
		}
		return err
	}
	c.started.Store(true)
	background, stopBackground := context.WithCancel(c.values)
	var tasks sync.WaitGroup
	for _, reader := range []*kafka.Reader{c.live, c.catchUp} {
		tasks.Go(func() {
			if err := reader.Run(background); err != nil {
				abort(err)
			}
		})
	}
	tasks.Go(func() { c.watcher.run(background) })
	tasks.Go(func() { c.committer.run(background) })
	if c.ops != nil {
		tasks.Go(func() { c.ops.follow(background) })
		tasks.Go(func() { c.ops.publish(background) })
	}
	if end != nil {
		tasks.Go(func() { end.await(background) })
	}

	select {
	case <-ctx.Done():
	case <-aborted.Done():
	}
	err = c.stop()
	stopBackground()
	tasks.Wait()
	c.errands.Wait()
	switch cause := context.Cause(aborted); {
	case cause != nil && !errors.Is(cause, errReachedEnd):
		return errors.Join(cause, err)
	case cause == nil && err == nil && end != nil:
		return end.stoppedEarly(c.values)
	}
	return err
}

// finish lets idle workers and pullers go.
func (c *Consumer) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.done)
	c.ticker.Stop()
	c.ticking = true // so that it is never started again
}

// unlock releases the lock and sets in motion whatever the core now wants.
func (c *Consumer) unlock() {
	live, catchUp := c.core.Replan()
	if c.core.HasLetters() {
		c.startLetters()
	}
	if c.core.HasWork() {
		c.driver.wake()
	}
	if !c.ticking && (!c.core.Idle() || len(c.runs) > 0) {
		c.ticking = true
		c.ticker.Reset(schedule.TickEvery)
	}
	events, notes := c.core.Events(), c.notes
	c.notes = nil
	c.mu.Unlock()
	if live {
		c.live.Nudge()
	}
	if catchUp {
		c.catchUp.Nudge()
	}
	for _, event := range events {
		if c.logEvent(event); event.Kind == schedule.Answered {
			signal(c.committer.wake)
		}
	}
	for _, note := range notes {
		note()
	}
}

// afterUnlock defers what must not run under the lock, such as logging.
func (c *Consumer) afterUnlock(f func()) { c.notes = append(c.notes, f) }

// tick is the one timer that retries, timeouts and memory relief share. It
// stops when there is nothing in hand, so an idle consumer costs nothing.
func (c *Consumer) tick() {
	c.mu.Lock()
	defer c.unlock()
	select {
	case <-c.done:
		return
	default:
	}
	c.ticking = false
	now := time.Now()
	if c.driver.watchful() || !now.Before(c.firstDeadline) {
		c.checkRuns(now)
	}
	if c.core.Tick(now); c.core.Commanded() {
		c.haltUnwanted()
	}
}

// checkRuns looks for runs that are overdue, and notes when the next can be.
func (c *Consumer) checkRuns(now time.Time) {
	// A run may have read the clock a little before it got the lock.
	c.firstDeadline = now.Add(min(c.cfg.Timeout/2, time.Second))
	for i := len(c.runs) - 1; i >= 0; i-- { // backwards, since a run may remove itself
		r := c.runs[i]
		if !r.timedOut && !r.deadline.IsZero() && r.deadline.Before(c.firstDeadline) {
			c.firstDeadline = r.deadline
		}
		c.driver.overdue(r, now)
	}
}

// signal leaves a token in a channel of capacity 1, unless one is there.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// sleep waits for d, a token in wake (which may be nil) or the end of ctx, and
// reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

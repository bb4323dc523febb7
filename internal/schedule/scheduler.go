package schedule

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// TickEvery is how often Tick must be called while the scheduler is not Idle.
const TickEvery = 10 * time.Millisecond

// Scheduler runs the records of a member's partitions.
type Scheduler struct {
	opts   Options
	random *rand.Rand
	now    time.Time

	partitions []*Partition
	// turns holds the partitions that may have work, served round-robin.
	turns    fifo[*Partition]
	timers   byWake
	letters  fifo[*lane]
	breakers map[string]*breaker
	// orphans has the lanes that keep a key busy from outside its queue: those
	// that outlived their assignment, replays, and handlers that a skip has abandoned.
	orphans   map[laneID]*lane
	abandoned map[uint64]*lane // by ticket
	commands  int              // under way

	ticket uint64 // of the latest attempt
	slots  int    // in use
	limit  limiter
	pace   pacer
	memory memory
	// replan says that what to read may have changed.
	replan bool

	counts Counts
	events []Event

	spareEntries spares[entry]
	spareLanes   spares[lane]
}

// New returns a scheduler with no partitions.
func New(opts Options) *Scheduler {
	s := &Scheduler{
		opts:      opts,
		random:    rand.New(rand.NewPCG(opts.Seed, 0)),
		breakers:  map[string]*breaker{},
		orphans:   map[laneID]*lane{},
		abandoned: map[uint64]*lane{},
		limit:     newLimiter(opts.Concurrency, opts.Adaptive),
		memory:    memory{limit: opts.Memory},
	}
	s.SetRate(opts.Rate)
	return s
}

// Take starts the next attempt, if there is one and a slot for it. The slot
// stays in use until Release, which lets a driver put more into it with Join or
// Follow, and keep it while a handler that has timed out still runs.
func (s *Scheduler) Take(now time.Time) (Task, bool) {
	if s.slots >= s.limit.current {
		return Task{}, false
	}
	s.advance(now)
	task, ok := s.next(false)
	if ok {
		s.slots++
		s.limit.saw(s.slots)
	}
	return task, ok
}

// TakeBeside is Take from the partition of an earlier task, out of turn, which is cheaper.
func (s *Scheduler) TakeBeside(earlier Task) (Task, bool) {
	if !s.HasSlot() || !s.pace.ready(s.now) {
		return Task{}, false
	}
	l := earlier.Partition.pick(false)
	if l == nil {
		return Task{}, false
	}
	s.slots++
	s.limit.saw(s.slots)
	return s.start(l.head), true
}

// Join starts one more attempt, on another key, in the slot of first.
func (s *Scheduler) Join(first Task, now time.Time) (Task, bool) {
	if first.Alone() {
		return Task{}, false
	}
	s.advance(now)
	// Staying with one partition is cheaper, and the next Take moves on.
	if s.pace.ready(now) {
		if l := first.Partition.pick(true); l != nil {
			return s.start(l.head), true
		}
	}
	return s.next(true)
}

// Follow starts the record that comes next in the lane of last, in the same
// slot. Such tasks must be settled in order, and once one is not acked, those
// after it are returned whatever their outcome.
func (s *Scheduler) Follow(last Task) (Task, bool) {
	p, l := last.Partition, last.entry.lane
	if last.Alone() || !l.keyed || p.mode != active || p.command != nil || p.breaker.open || !s.pace.ready(s.now) {
		return Task{}, false
	}
	for last.entry.next == nil && p.examine() {
		continue
	}
	e := last.entry.next
	if e == nil || e.Offset >= p.ceiling || e.fail != nil && e.fail.alone || p.tooOld(e) {
		return Task{}, false
	}
	return s.start(e), true
}

// Release frees the slot of an earlier Take.
func (s *Scheduler) Release() { s.slots-- }

// Alone reports whether the task must not share a batch, because it may be
// what made one fail. It is valid until the task is settled.
func (t Task) Alone() bool { return t.entry.fail != nil && t.entry.fail.alone }

// HasWork reports whether Take or Join might start something, slots apart.
func (s *Scheduler) HasWork() bool { return s.turns.len > 0 && s.pace.ready(s.now) }

// Turns is how many partitions may have work and are not being sprinted through.
func (s *Scheduler) Turns() int { return s.turns.len }

// HasSlot reports whether a slot is free.
func (s *Scheduler) HasSlot() bool { return s.slots < s.limit.current }

// Idle reports whether no record is in memory or held and no command is under way, so Tick has nothing to do.
func (s *Scheduler) Idle() bool {
	return s.memory.total() == 0 && s.memory.heldLanes == 0 && s.commands == 0
}

func (s *Scheduler) next(joining bool) (Task, bool) {
	if !s.pace.ready(s.now) {
		return Task{}, false
	}
	for range s.turns.len {
		p := s.turns.pop()
		if l := p.pick(joining); l != nil {
			s.turns.push(p)
			return s.start(l.head), true
		}
		if joining && p.retries.len > 0 {
			s.turns.push(p) // what must run alone is left for Take
		} else {
			p.listed = false
		}
	}
	return Task{}, false
}

func (s *Scheduler) start(e *entry) Task {
	l := e.lane
	l.state, l.started = running, s.now
	l.partition.breaker.await(l, true)
	s.pace.spend(s.now)
	return s.issue(e, e.attempts()+1)
}

func (s *Scheduler) issue(e *entry, attempt int) Task {
	s.ticket++
	e.ticket = s.ticket
	e.lane.running++
	e.lane.partition.running++
	return Task{Partition: e.lane.partition, Payload: e.Payload, Attempt: attempt, entry: e, ticket: s.ticket}
}

// list gives a partition a turn.
func (s *Scheduler) list(p *Partition) {
	if !p.listed {
		p.listed = true
		s.turns.push(p)
	}
}

// advance moves the clock and wakes the lanes whose time has come.
func (s *Scheduler) advance(now time.Time) {
	s.now = now
	for s.timers.Len() > 0 && !s.timers.laneHeap[0].wake.After(now) {
		s.route(heap.Pop(&s.timers).(*lane))
	}
}

// Tick does what depends on time passing. It also gives a new turn to each
// partition that was passed over for a reason outside it, such as full memory,
// which spares the fast path from tracking those reasons.
func (s *Scheduler) Tick(now time.Time) {
	s.advance(now)
	s.memory.brisk = s.memory.brisk && s.memory.keptUp(now)
	s.relieve()
	s.limit.tick(now, s.slots)
	for i := range s.partitions {
		// The start rotates, so that probes of an outage do too.
		p := s.partitions[(i+int(s.ticket%uint64(len(s.partitions))))%len(s.partitions)]
		p.reportSkipped(false)
		p.breaker.tick()
		p.pursue()
		if p.inbox.len > 0 || p.ready.Len() > 0 || p.retries.len > 0 || p.command != nil {
			s.list(p)
		}
	}
	s.replan = true
}

// Events returns what has happened since the last call.
func (s *Scheduler) Events() []Event {
	events := s.events
	s.events = nil
	return events
}

// HasEvents reports whether Events has anything to return.
func (s *Scheduler) HasEvents() bool { return len(s.events) > 0 }

func (p *Partition) report(event Event) {
	event.Topic, event.Partition = p.Topic, p.ID
	p.s.events = append(p.s.events, event)
}

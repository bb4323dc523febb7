package schedule

import (
	"container/list"
	"slices"
	"time"
)

const (
	// The breaker opens on this many Unavailable attempts, or on plain errors
	// from this many keys, with no success among them.
	unavailableToOpen = 5
	recordsToOpen     = 8

	relapseWithin = time.Second
	maxRelapses   = 10

	firstProbeGap    = 50 * time.Millisecond
	maxProbeGap      = 250 * time.Millisecond
	maxAskedProbeGap = 5 * time.Second

	// verdictWait is how long a record that is out of attempts waits to learn
	// whether its last failure was the first sign of an outage.
	// It waits longer, up to maxVerdictWait, while evidence is still coming in.
	verdictWait    = time.Second
	maxVerdictWait = time.Minute

	// An outage that lasts this long may be no more than a few stuck keys that fill the memory.
	longOutage = 30 * time.Second
)

// breaker tells an outage of one topic's downstream from poison records.
// Tickets serve as its clock: they say which attempt started after which.
type breaker struct {
	s     *Scheduler
	topic string
	// running counts the lanes with an attempt whose verdict is still to come.
	running int

	// doubts holds the records whose latest failure no later attempt has
	// contradicted by succeeding, oldest first. Opening refunds them.
	doubts list.List
	// The evidence since the last success. Each success begins a round.
	round                uint64
	unavailable, records int
	voters               map[laneID]bool
	lastVote             time.Time
	// The latest ticket to succeed, and the latest ticket when one did.
	successStart, successEnd uint64

	// relapses counts the openings since it last stayed closed for a while. Each
	// doubles the plain errors that the next takes, to get through a long run of poison.
	relapses int
	closedAt time.Time

	open      bool
	openedAt  time.Time
	probeAt   time.Time
	probeGap  time.Duration
	openUntil uint64 // the latest ticket when it last closed
	// window limits attempts while speed comes back after an outage; 0 is no limit.
	window    int
	widenedAt time.Time
}

func (b *breaker) await(l *lane, awaited bool) {
	switch {
	case awaited && !l.awaited:
		b.running++
	case !awaited && l.awaited:
		b.running--
	}
	l.awaited = awaited
}

// tick widens the window with time too, or a few slow attempts could keep it shut.
func (b *breaker) tick() {
	if b.window > 0 && b.s.now.After(b.widenedAt) {
		b.widenedAt = b.s.now
		b.widen()
	}
}

func (b *breaker) widen() {
	if b.window++; b.window >= b.s.limit.current {
		b.window = 0
	}
}

// waitsOut reports whether a partition should sit out an outage rather than drop
// records to read on: it does until it has long run out of records to probe with.
func (b *breaker) waitsOut(p *Partition) bool {
	return b.open && (p.ready.Len() > 0 || b.s.now.Sub(b.openedAt) < longOutage)
}

func (b *breaker) admits() bool {
	if b.open {
		return !b.s.now.Before(b.probeAt)
	}
	return b.window == 0 || b.running < b.window
}

func (b *breaker) dispatched() {
	if b.open {
		b.probeGap = min(b.probeGap+b.probeGap/8, maxProbeGap)
		b.probeAt = b.s.now.Add(b.probeGap)
	}
}

// excuses reports whether an attempt overlapped an outage, and so spends nothing.
func (b *breaker) excuses(ticket uint64) bool { return b.open || ticket <= b.openUntil }

func (b *breaker) benefitOfDoubt() time.Duration {
	if b.s.opts.NoBreaker {
		return 0
	}
	return verdictWait
}

func (b *breaker) succeeded(ticket uint64) {
	s := b.s
	b.round++
	b.unavailable, b.records, b.voters = 0, 0, nil
	b.successStart, b.successEnd = max(b.successStart, ticket), s.ticket
	for b.doubts.Len() > 0 {
		e := b.doubts.Front().Value.(*entry)
		if e.fail.failedAt >= ticket {
			break
		}
		b.forget(e.fail)
		if e.fail.doomed {
			s.hasten(e)
		}
	}
	if b.window > 0 {
		b.widen()
	}
	if b.open {
		b.open, b.closedAt, b.openUntil, b.window = false, s.now, s.ticket, max(4, s.limit.current/8)
		s.events = append(s.events, Event{Kind: BreakerClosed, Topic: b.topic, Partition: -1})
	}
}

func (b *breaker) failed(e *entry, ticket uint64, verdict Verdict, spent bool) {
	f := e.fail
	if f.firstTicket == 0 {
		f.firstTicket = ticket
	}
	if b.s.opts.NoBreaker {
		return
	}
	if b.open && verdict == Unavailable && f.asked && b.probeAt.Before(f.due) {
		// The downstream has said when to come back, and that holds for other keys too.
		b.probeAt = b.s.now.Add(min(f.due.Sub(b.s.now), maxAskedProbeGap))
	}
	if b.excuses(ticket) {
		if !f.asked {
			f.tries, f.due = f.attempts, b.s.now // the probe timer sets the pace
		}
		return
	}
	// Attempts that overlap may reach the downstream in any order, so only one that starts from now on can contradict this.
	if f.failedAt, f.last = b.s.ticket, b.s.now; f.doubt == nil {
		f.doubt = b.doubts.PushBack(e)
	} else {
		b.doubts.MoveToBack(f.doubt)
	}
	if spent {
		f.refundable++
	}
	if b.unavailable+b.records == 0 && b.s.now.Sub(b.closedAt) > relapseWithin {
		b.relapses = 0
	}
	switch {
	case b.suspects(e):
	case verdict == Unavailable:
		b.unavailable++
		b.lastVote = b.s.now
	case f.votedIn != b.round+1 && b.firstVote(e.lane):
		f.votedIn, b.lastVote = b.round+1, b.s.now
		b.records++
	}
	// Failures tend to come back sooner than successes, so they prove nothing
	// until they outnumber the attempts that are still out.
	if (b.unavailable >= unavailableToOpen || b.records >= recordsToOpen<<b.relapses) && b.unavailable+b.records >= b.running {
		b.trip(f.text)
	}
}

// firstVote gives each key one vote a round. A run of poison on one key would
// open the breaker otherwise, with no other record to close it.
func (b *breaker) firstVote(l *lane) bool {
	id := l.partition.laneID(l.hash)
	if !l.keyed || b.voters[id] {
		return !l.keyed
	}
	if b.voters == nil {
		b.voters = map[laneID]bool{}
	}
	b.voters[id] = true
	return true
}

// deliberate is the last word before a record that is out of attempts is given
// up on, if no later attempt has succeeded. Calls from before an outage may go
// on succeeding for a while, so that its failures never come in a row.
func (b *breaker) deliberate(p *Partition, f *failure) {
	now := b.s.now
	if !f.doomed || f.doubt == nil || f.due.After(now) {
		return
	}
	if (b.running > 0 || now.Sub(b.lastVote) < verdictWait || p.withholdsEvidence()) && now.Sub(f.last) < maxVerdictWait {
		f.due = now.Add(verdictWait / 4)
		return
	}
	const mostAsked = 8 * recordsToOpen
	witnesses := 0
	for asked, doubt := 0, b.doubts.Back(); asked < mostAsked && doubt != nil; asked, doubt = asked+1, doubt.Prev() {
		if !b.suspects(doubt.Value.(*entry)) {
			witnesses++
		}
	}
	if witnesses >= recordsToOpen {
		b.trip(f.text)
	}
}

// suspects reports whether a record's failures look like its own fault.
func (b *breaker) suspects(e *entry) bool {
	first := e.fail.firstTicket
	if e.fail.inherited || b.successStart > first {
		return true
	}
	// Calls that began before an outage may still succeed after it has begun, so
	// an overlap is weak evidence. It is used only when no record is left to give better.
	return b.successEnd >= first && e.next == nil && !b.hasUntried()
}

func (b *breaker) hasUntried() bool {
	return slices.ContainsFunc(b.s.partitions, func(p *Partition) bool {
		return p.breaker == b && (p.inbox.len > 0 || p.ready.Len() > 0 || p.fetched < p.end)
	})
}

// withholdsEvidence reports whether quiet may only mean that the records which would show an outage are not run.
func (p *Partition) withholdsEvidence() bool { return p.mode != active && p.breaker.hasUntried() }

func (b *breaker) trip(text string) {
	s := b.s
	b.open, b.openedAt, b.window = true, s.now, 0
	b.relapses = min(b.relapses+1, maxRelapses)
	b.probeGap, b.probeAt = firstProbeGap, s.now.Add(firstProbeGap)
	for b.doubts.Len() > 0 {
		e := b.doubts.Front().Value.(*entry)
		f := e.fail
		f.attempts -= f.refundable
		f.tries, f.doomed = f.attempts, false
		b.forget(f)
		if !f.asked {
			s.hasten(e)
		}
	}
	s.events = append(s.events, Event{Kind: BreakerOpened, Topic: b.topic, Partition: -1, Error: text})
}

// forget makes a record's failures so far final.
func (b *breaker) forget(f *failure) {
	if f != nil && f.doubt != nil {
		b.doubts.Remove(f.doubt)
		f.doubt, f.refundable = nil, 0
	}
}

// hasten ends a record's wait.
func (s *Scheduler) hasten(e *entry) {
	e.fail.due = s.now
	if e.lane.state == waiting {
		s.reroute(e.lane)
	}
}

package schedule

import (
	"container/heap"
	"slices"
	"time"
)

// entry is an open record that has been given a lane.
type entry struct {
	Item // Payload is nil while the record is evicted
	lane *lane
	next *entry
	fail *failure
	cost int64
	// ticket names the attempt that is under way, or is 0.
	ticket uint64
	// timedOut says that the attempt under way already has its verdict.
	timedOut bool
}

// laneState says where a lane's first record waits, and so who will move it on.
type laneState uint8

const (
	empty     laneState = iota // held, or about to be freed
	ready                      // in Partition.ready
	due                        // in Partition.retries
	waiting                    // in Scheduler.timers, for its back-off
	lingering                  // in Scheduler.timers, for a fuller batch
	missing                    // in Partition.missing, to be fetched again
	doomed                     // in Scheduler.letters
	running
	burying    // its dead letter is being written
	parked     // it has a dead letter, and waits for a command
	overtaking // an orphan has the key
)

// lane is the queue of one key hash, in offset order.
type lane struct {
	partition  *Partition
	head, tail *entry
	count      int
	bytes      int64
	state      laneState
	running    int  // more than 1 only in a batch of one key
	awaited    bool // counted in breaker.running
	started    time.Time
	wake       time.Time

	hash       uint64
	keyed      bool
	sameBucket *lane // in Partition.byHash

	// The records of a held lane at or after from are passed over, and left to
	// the catch-up reader. Its entries all lie below from.
	held   bool
	from   int64
	passed int64
	inPass bool
	// level says that its last pass reached the frontier, but left it too large to hand back.
	level bool

	// replay is set in the lane of a replayed letter, which is not one of its partition's.
	replay *replay

	slot, heapSlot int // in Partition.lanes, and in the heap that state names
}

// failing reports whether the records behind the first must expect a long wait.
func (l *lane) failing() bool { return l.head != nil && l.head.fail != nil }

func (p *Partition) openLane(hash uint64, keyed bool) *lane {
	l := p.s.spareLanes.get()
	l.partition, l.hash, l.keyed, l.slot = p, hash, keyed, len(p.lanes)
	p.lanes = append(p.lanes, l)
	if keyed {
		p.byHash.add(l)
	}
	return l
}

func (p *Partition) closeLane(l *lane) {
	last := len(p.lanes) - 1
	p.lanes[l.slot] = p.lanes[last]
	p.lanes[l.slot].slot = l.slot
	p.lanes[last] = nil
	p.lanes = p.lanes[:last]
	if l.keyed {
		p.byHash.remove(l)
	}
	p.s.spareLanes.put(l)
}

// enqueue adds a record to the end of a lane.
func (p *Partition) enqueue(l *lane, item *Item) {
	e := p.s.spareEntries.get()
	e.Item, e.lane = *item, l
	if stored, ok := p.ledger.TakeFailure(item.Offset); ok {
		e.fail = restoredFailure(stored)
		e.fail.parked = stored.Parked && p.s.opts.Park
	}
	if l.head == nil {
		l.head = e
	} else {
		l.tail.next = e
	}
	l.tail = e
	l.count++
	p.s.reprice(e)
	if l.state == empty || l.state == lingering && l.count >= p.s.opts.LingerCount {
		p.s.reroute(l)
	}
}

// finish removes a lane's first record for good.
func (p *Partition) finish(l *lane) {
	e := l.head
	if l.head = e.next; l.head == nil {
		l.tail = nil
	}
	p.finishedTo = max(p.finishedTo, e.Offset+1)
	p.finished++
	p.discard(e)
}

func (p *Partition) discard(e *entry) {
	p.breaker.forget(e.fail)
	e.lane.count--
	p.s.charge(e.lane, -e.cost)
	p.s.spareEntries.put(e)
}

// reroute takes a lane off its timer, if it is on one, and routes it afresh.
func (s *Scheduler) reroute(l *lane) {
	if l.state == waiting || l.state == lingering {
		heap.Remove(&s.timers, l.heapSlot)
	}
	s.route(l)
}

// unqueue takes a lane that is neither running nor doomed out of wherever it waits.
func (p *Partition) unqueue(l *lane) {
	switch l.state {
	case ready:
		heap.Remove(&p.ready, l.heapSlot)
	case waiting, lingering:
		heap.Remove(&p.s.timers, l.heapSlot)
	case missing:
		p.missing = slices.DeleteFunc(p.missing, func(other *lane) bool { return other == l })
	case due:
		for range p.retries.len {
			if other := p.retries.pop(); other != l {
				p.retries.push(other)
			}
		}
	default:
	}
}

// route puts a lane that is in no queue where its first record has to wait.
func (s *Scheduler) route(l *lane) {
	p, e := l.partition, l.head
	lingered := l.state == lingering
	if e != nil && e.fail != nil {
		if e.fail.parked {
			l.state = parked
			return
		}
		l.state = empty // so that a breaker that opens now leaves the routing to us
		p.breaker.deliberate(p, e.fail)
	}
	switch {
	case e == nil && l.held:
		l.state = empty
		s.replan = s.replan || !p.catchUp.Wanted
	case e == nil:
		p.closeLane(l)
	case len(s.orphans) > 0 && l.keyed && s.orphans[p.laneID(l.hash)] != nil:
		l.state, l.started = overtaking, s.now
	case e.fail != nil && e.fail.due.After(s.now):
		l.state, l.wake = waiting, e.fail.due
		heap.Push(&s.timers, l)
	case e.Payload == nil:
		l.state = missing
		p.missing = append(p.missing, l)
		s.replan = s.replan || !p.catchUp.Wanted
	case e.fail != nil && e.fail.doomed:
		p.breaker.forget(e.fail)
		l.state = doomed
		s.letters.push(l)
	case e.fail != nil:
		l.state = due
		p.retries.push(l)
	case l.count < s.opts.LingerCount && l.keyed && !lingered:
		l.state, l.wake = lingering, s.now.Add(s.opts.Linger)
		heap.Push(&s.timers, l)
	default:
		l.state = ready
		heap.Push(&p.ready, l)
	}
	s.list(p)
}

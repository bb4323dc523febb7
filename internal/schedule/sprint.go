package schedule

import (
	"container/heap"
	"time"
)

// A shorter sprint would save less than it costs.
const shortestSprint = 8

// Sprint is the front of one inbox, lent to a worker that handles it in offset
// order. That keeps every key in order with no lanes, so it costs the core
// nothing per record. The records stay above the frontier, and so open, until it lands.
type Sprint struct {
	Partition *Partition
	// Items is valid until the scheduler is next called.
	Items []Item

	ticket  uint64
	started time.Time
}

// TakeSprint starts a sprint of up to most records in a slot of its own, if the
// partition whose turn it is has nothing that needs a decision per record. The
// sprint must land before its partition is dropped, and the slot stays in use until Release.
func (s *Scheduler) TakeSprint(most int, now time.Time) (Sprint, bool) {
	s.advance(now)
	if !s.HasSlot() || s.turns.len == 0 || !s.plain() {
		return Sprint{}, false
	}
	p := *s.turns.at(0)
	items := p.unhindered(most)
	if len(items) < min(most, shortestSprint) {
		return Sprint{}, false
	}
	s.turns.pop()
	p.listed, p.sprinting = false, len(items)
	p.running++
	p.breaker.running++
	s.slots++
	s.ticket += 2 // for the last record to begin, and for those before it
	return Sprint{Partition: p, Items: items, ticket: s.ticket, started: now}, true
}

// plain reports whether no setting, and no earlier assignment, has a say in each attempt.
func (s *Scheduler) plain() bool {
	o := &s.opts
	return s.pace.gap == 0 && !o.Adaptive && o.MaxAge == 0 && o.MaxLag == 0 && o.LingerCount == 0 && len(s.orphans) == 0
}

// unhindered returns the first records of the inbox, as far as they are next to run and wait for no other.
func (p *Partition) unhindered(most int) []Item {
	if p.mode != active || p.command != nil || p.sprinting > 0 || p.inbox.len == 0 || p.ready.Len() > 0 || p.retries.len > 0 ||
		p.breaker.open || p.breaker.window > 0 || !p.mayExamine() {
		return nil
	}
	items := p.inbox.at(0).Items
	items = items[:min(most, len(items))]
	if !p.ledger.Fresh(items[0].Offset) || items[len(items)-1].Offset >= p.ceiling {
		return nil
	}
	if p.byHash.count > 0 {
		for i := range items {
			if !items[i].Unordered && p.byHash.find(items[i].Hash) != nil {
				return items[:i]
			}
		}
	}
	return items
}

// Extend is Join for a worker that would rather sprint. It stops short of a record whose
// key is running, since queues that filled with such records would keep sprints out for good.
func (s *Scheduler) Extend(first Task, now time.Time) (Task, bool) {
	for p := first.Partition; s.plain() && p.ready.Len() == 0; {
		if p.inbox.len == 0 || p.isRunning(&p.inbox.at(0).Items[0]) || !p.examine() {
			return Task{}, false
		}
	}
	return s.Join(first, now)
}

func (p *Partition) isRunning(item *Item) bool {
	l := p.byHash.find(item.Hash)
	return !item.Unordered && l != nil && l.state == running && !l.held
}

// Land ends a sprint of which begun records were started. All but the last of
// those are finished: filtered of them were filtered out, and the others acked.
// The last becomes a Task, to be settled like any other; there is none if begun is 0.
func (s *Scheduler) Land(sprint Sprint, begun, filtered int) (Task, bool) {
	p := sprint.Partition
	p.sprinting = 0
	p.running--
	p.breaker.running--
	s.list(p)
	if begun == 0 {
		return Task{}, false
	}
	if finished := begun - 1; finished > 0 {
		p.finishFront(finished)
		s.counts.Filtered += int64(filtered)
		s.counts.Acked += int64(finished - filtered)
		if finished > filtered {
			p.breaker.succeeded(sprint.ticket - 1)
		}
	}
	l := p.takeIn()
	heap.Remove(&p.ready, l.heapSlot)
	task := s.start(l.head)
	l.started, l.head.ticket, task.ticket = sprint.started, sprint.ticket, sprint.ticket
	return task, true
}

// finishFront finishes the first records of the inbox, short of a whole batch.
func (p *Partition) finishFront(count int) {
	b := p.inbox.at(0)
	front := b.Items[:count]
	next, size := front[count-1].Offset+1, sizeOf(front)
	clear(front)
	b.Items = b.Items[count:]
	p.ledger.Pass(next)
	p.finishedTo = max(p.finishedTo, next)
	p.finished += int64(count)
	p.examined += size
	p.chargeInbox(-size)
}

package schedule

import (
	"fmt"
	"slices"
)

// tally is the scheduler's running totals, so that they can be counted afresh.
type tally struct {
	inbox, live, held, shared  int64
	heldLanes, timers, doubted int
}

// Audit recounts all that the scheduler keeps running totals of, and returns
// the first mismatch. It is slow, and meant for tests.
func (s *Scheduler) Audit() error {
	var counted tally
	for _, p := range s.partitions {
		if err := p.audit(&counted); err != nil {
			return fmt.Errorf("%s/%d: %w", p.Topic, p.ID, err)
		}
	}
	m := &s.memory
	kept := tally{inbox: m.inbox, live: m.live, held: m.held, shared: m.shared, heldLanes: m.heldLanes, timers: s.timers.Len()}
	running := 0
	for _, b := range s.breakers {
		kept.doubted += b.doubts.Len()
		running += b.running
	}
	if kept != counted {
		return fmt.Errorf("the totals are %+v, but a count gives %+v", kept, counted)
	}
	if s.slots == 0 && (running != 0 || len(s.orphans)+len(s.abandoned) > 0) {
		return fmt.Errorf("no slot is in use, but %d attempts and %d orphans are counted", running, len(s.orphans))
	}
	return nil
}

func (p *Partition) audit(total *tally) error {
	var inbox, live int64
	for i := range p.inbox.len {
		inbox += sizeOf(p.inbox.at(i).Items)
	}
	var states [overtaking + 1]int
	held, running := 0, min(1, p.sprinting)+p.replaying
	for slot, l := range p.lanes {
		if l.slot != slot || l.keyed && p.byHash.find(l.hash) != l || l.held != slices.Contains(p.held, l) {
			return fmt.Errorf("lane %x is not listed as it should be", l.hash)
		}
		if err := l.audit(total); err != nil {
			return fmt.Errorf("lane %x: %w", l.hash, err)
		}
		states[l.state]++
		running += l.running
		if l.held {
			held++
			total.held += l.bytes
		} else {
			live += l.bytes
		}
	}
	kept := [...]int{int(p.inboxBytes), int(p.liveBytes), len(p.held), p.running, p.ready.Len(), p.retries.len, len(p.missing)}
	counted := [...]int{int(inbox), int(live), held, running, states[ready], states[due], states[missing]}
	if kept != counted {
		return fmt.Errorf("inbox, live, held, running, ready, due and missing are %v, but a count gives %v", kept, counted)
	}
	total.inbox += inbox
	total.live += live
	total.shared += max(0, live-p.s.memory.assured)
	total.heldLanes += held
	total.timers += states[waiting] + states[lingering]
	return nil
}

func (l *lane) audit(total *tally) error {
	var (
		count, started int
		bytes          int64
		last           *entry
	)
	for e := l.head; e != nil; last, e = e, e.next {
		if last != nil && last.Offset >= e.Offset || l.held && e.Offset >= l.from {
			return fmt.Errorf("offset %d is out of place", e.Offset)
		}
		count, bytes = count+1, bytes+e.cost
		if e.ticket != 0 {
			started++
		}
		if e.fail != nil && e.fail.doubt != nil {
			total.doubted++
		}
	}
	if count != l.count || bytes != l.bytes || started != l.running || last != l.tail || (count == 0) != (l.state == empty) {
		return fmt.Errorf("it has %d records, %d bytes and %d running, but says %+v", count, bytes, started, *l)
	}
	return nil
}

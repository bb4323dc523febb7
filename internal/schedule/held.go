package schedule

import (
	"math"
	"slices"

	"github.com/spout/spout/internal/checkpoint"
)

// hold leaves a lane's later records to the catch-up reader.
func (p *Partition) hold(l *lane) {
	p.setHeld(l, true)
	l.from, l.passed, l.level = p.ledger.Frontier(), 0, false
	p.held = append(p.held, l)
	p.s.memory.heldLanes++
}

// setHeld moves a lane's bytes to the other account.
func (p *Partition) setHeld(l *lane, held bool) {
	bytes := l.bytes
	p.s.charge(l, -bytes)
	l.held = held
	p.s.charge(l, bytes)
}

// trim drops what a held lane has queued beyond keep bytes, or all of it if
// the lane is failing. Its first record and those that are running stay.
func (p *Partition) trim(l *lane, keep int64) {
	if l.head == nil {
		return
	}
	last, kept := l.head, l.head.cost
	for last.next != nil && (last.next.ticket != 0 || !l.failing() && kept+last.next.cost <= keep) {
		last = last.next
		kept += last.cost
	}
	for e := last.next; e != nil; {
		next := e.next
		l.from = min(l.from, e.Offset)
		l.passed++
		p.discard(e)
		e = next
	}
	last.next, l.tail = nil, last
}

// heldShare is what each held lane that can make progress should have queued.
func (s *Scheduler) heldShare() int64 {
	moving := int64(0)
	for _, p := range s.partitions {
		for _, l := range p.held {
			if !l.failing() {
				moving++
			}
		}
	}
	return max(1, s.memory.quarter()/2/max(1, moving))
}

// planCatchUp chooses where the catch-up reader goes next. A pass carries on
// while a lane at or ahead of it has room; then a new one starts at the lowest
// lane that is running low.
func (p *Partition) planCatchUp(share int64) Read {
	cursor, m := p.catchUp.From, &p.s.memory
	if p.mode != active || len(p.held) == 0 && len(p.missing) == 0 {
		return Read{From: cursor}
	}
	const none = math.MaxInt64
	ahead, behind := int64(none), int64(none)
	if m.worthReading(p.forEvicted()) {
		for _, l := range p.missing {
			if offset := l.head.Offset; offset >= cursor {
				ahead = min(ahead, offset)
			} else {
				behind = min(behind, offset)
			}
		}
	}
	// A reload may yet bring earlier records of a held key.
	if !p.ledger.Reloading() {
		p.handBack(func(l *lane) bool { return !l.failing() && l.bytes < share })
		low := p.handBackLimit() / 2
		for _, l := range p.held {
			switch {
			case l.failing() || !m.worthReading(p.forHeld()):
			case l.level && l.bytes > low && l.count > 1 || l.from >= p.ledger.Frontier():
			case l.from >= cursor && l.bytes < share:
				ahead = min(ahead, l.from)
			case l.bytes <= share/2:
				behind = min(behind, l.from)
			}
		}
	}
	switch {
	case ahead != none:
		return Read{From: ahead, Wanted: true}
	case behind != none:
		return Read{From: behind, Wanted: true}
	}
	return Read{From: cursor}
}

// Refill takes a batch from the catch-up reader. Any batch is safe to give: a
// lane takes part only if the batch leaves no hole after what the lane has.
func (p *Partition) Refill(b Batch) {
	s := p.s
	s.replan = true
	if p.mode != active {
		return
	}
	s.counts.Refetched += sizeOf(b.Items)
	p.refillMissing(b)
	// What lies past the frontier is the live reader's to hand over.
	to := min(b.Next, p.ledger.Frontier())
	if !p.ledger.Reloading() {
		to = p.refillHeld(b, to)
	}
	if b.From <= p.catchUp.From {
		p.catchUp.From = max(p.catchUp.From, to)
	}
}

func (p *Partition) refillHeld(b Batch, to int64) (reached int64) {
	m := &p.s.memory
	// Lanes well over their share still take part, because one that falls out of
	// step needs a pass of its own.
	most := 4 * p.s.heldShare()
	for _, l := range p.held {
		l.inPass = l.from >= b.From && !l.failing() && l.bytes < most
	}
	for i := range b.Items[:search(b.Items, to)] {
		item := &b.Items[i]
		l := p.byHash.find(item.Hash)
		if item.Unordered || l == nil || !l.held || !l.inPass || item.Offset < l.from {
			continue
		}
		if !m.claim(p.forHeld()) {
			to = item.Offset
			break
		}
		item.detach()
		p.enqueue(l, item)
		l.passed = max(0, l.passed-1)
	}
	for _, l := range p.held {
		if l.inPass {
			l.from = max(l.from, to)
			l.level = l.from >= p.ledger.Frontier()
		}
	}
	p.handBack(func(l *lane) bool { return l.inPass })
	return to
}

// handBackLimit is the size above which a lane would crowd the others again at
// once, and be held and read over and over.
func (p *Partition) handBackLimit() int64 {
	m := &p.s.memory
	return max(m.assured/2, p.liveBytes/4, (m.quarter()-m.shared)/2)
}

// handBack returns to the live reader those of the chosen lanes that have reached its frontier.
func (p *Partition) handBack(chosen func(*lane) bool) {
	limit := p.handBackLimit()
	p.held = slices.DeleteFunc(p.held, func(l *lane) bool {
		if l.from < p.ledger.Frontier() || l.bytes > limit && l.count > 1 || !chosen(l) {
			return false
		}
		p.setHeld(l, false)
		l.passed = 0
		p.s.memory.heldLanes--
		if l.count == 0 {
			p.closeLane(l)
		}
		return true
	})
}

// refillMissing restores the evicted records that are due and lie in the batch.
func (p *Partition) refillMissing(b Batch) {
	m := &p.s.memory
	lanes := p.missing
	p.missing = nil
	for _, l := range lanes {
		e := l.head
		i := search(b.Items, e.Offset)
		inBatch := e.Offset >= b.From && e.Offset < b.Next
		switch {
		case inBatch && (i == len(b.Items) || b.Items[i].Offset != e.Offset):
			p.vanished(checkpoint.Run{From: e.Offset, To: e.Offset + 1})
			p.finish(l)
		case inBatch && m.claim(p.forEvicted()):
			e.Payload, e.sweeps = b.Items[i].Payload.Detach(), detached
			p.s.reprice(e)
		default:
			p.missing = append(p.missing, l)
			continue
		}
		p.s.route(l)
	}
}

// expireHeld gives up the records of held lanes that lie below the log's start.
func (p *Partition) expireHeld(start int64) {
	to := min(start, p.ledger.Frontier())
	lowest := to
	for _, l := range p.held {
		lowest = min(lowest, l.from)
		l.from = max(l.from, to)
	}
	if lowest < to {
		p.vanished(checkpoint.Run{From: lowest, To: to})
	}
}

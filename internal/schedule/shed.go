package schedule

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
)

// patience is how long work may wait for memory before records are dropped to make room.
const patience = 50 * time.Millisecond

// An attempt that takes this long counts as hung, whatever the timeout.
const hungAfter = 10 * time.Second

const maxReportedKey = 256

// relieve frees memory when a partition or a reader has waited too long for it.
func (s *Scheduler) relieve() {
	m := &s.memory
	var crowded []*Partition
	shut := false
	for _, p := range s.partitions {
		if p.crowdedTooLong() {
			crowded = append(crowded, p)
		}
		shut = shut || p.starvesReader()
	}
	if !shut {
		m.shutSince = time.Time{}
	} else if m.shutSince.IsZero() {
		m.shutSince = s.now
	}
	shut = shut && s.now.Sub(m.shutSince) >= patience
	if len(crowded) == 0 && !shut {
		return
	}
	for _, p := range s.partitions {
		if p.liveBytes >= m.assured && !p.breaker.waitsOut(p) {
			p.shedLanes()
		}
	}
	if len(crowded) > 0 && m.shared-s.refetched() < m.quarter() {
		for _, p := range crowded {
			p.squeezeIn()
		}
	}
	for _, p := range crowded {
		stalled := !p.mayExamine() && p.running == 0 && slices.ContainsFunc(p.lanes, (*lane).failing)
		if stalled && !p.stalled {
			p.report(Event{Kind: Stalled, Offsets: checkpoint.Run{From: p.ledger.Frontier(), To: p.end}})
		}
		p.stalled = !p.mayExamine() && (stalled || p.stalled)
	}
	if shut {
		m.shutSince = s.now
		s.reopenReaders()
	}
}

// refetched is the size of the records that are back in memory only for a retry.
func (s *Scheduler) refetched() (bytes int64) {
	for _, p := range s.partitions {
		for _, l := range p.lanes {
			if !l.held && l.failing() && l.head.fail.evicted && l.head.Payload != nil {
				bytes += l.head.cost
			}
		}
	}
	return bytes
}

// squeezeIn gives one record a lane although there is no room. Large records
// that take turns at failing would otherwise keep the inbox shut for ever.
func (p *Partition) squeezeIn() {
	if !p.mayExamine() && p.sprinting == 0 && p.ready.Len() == 0 {
		p.takeIn()
	}
}

// crowdedTooLong reports whether the inbox has been all but shut for a while.
// One that is shut because fast handlers cannot keep up still moves quickly.
func (p *Partition) crowdedTooLong() bool {
	if p.crowdedSince.IsZero() || p.s.now.Sub(p.crowdedSince) < patience {
		return false
	}
	if p.mayExamine() || p.inbox.len == 0 || p.mode != active || p.breaker.waitsOut(p) {
		p.crowdedSince = time.Time{}
		return false
	}
	slow := p.examined < p.s.memory.assured/2
	p.crowdedSince, p.examined = p.s.now, 0
	return slow
}

// starvesReader reports whether something here has run dry and may not read for want of memory.
func (p *Partition) starvesReader() bool {
	if p.mode != active {
		return false
	}
	m := &p.s.memory
	return p.inbox.len == 0 && m.inboxRoom() <= 0 ||
		len(p.missing) > 0 && !m.worthReading(p.forEvicted()) ||
		!m.worthReading(p.forHeld()) && p.heldLaneIsDry()
}

func (p *Partition) heldLaneIsDry() bool {
	return slices.ContainsFunc(p.held, func(l *lane) bool { return l.count == 0 })
}

// shedLanes holds the largest lanes, so as few as will do, until the partition
// is back under its assured part.
func (p *Partition) shedLanes() {
	s, m := p.s, &p.s.memory
	lanes := slices.DeleteFunc(slices.Clone(p.lanes), func(l *lane) bool { return l.held })
	slices.SortStableFunc(lanes, func(a, b *lane) int { return cmp.Compare(b.bytes, a.bytes) })
	var held []*lane
	evicted, othersWait := int64(0), p.othersWait(lanes)
	for _, l := range lanes {
		if p.liveBytes < m.assured*3/4 {
			break
		}
		// Any other hash may mean something else after the next deploy.
		mayHold := l.count > max(1, l.running) && s.opts.Order == checkpoint.ByKey && m.mayHoldMore()
		if mayHold && (othersWait || l.stuck() || p.dominatedBy(l)) {
			p.hold(l)
			held = append(held, l)
		} else if s.evict(l) {
			evicted++
		}
	}
	if len(held) > 0 {
		share := s.heldShare()
		for _, l := range held {
			p.trim(l, min(share, l.bytes/2))
		}
		p.report(Event{Kind: KeysHeld, Count: int64(len(held)), Offsets: span(held)})
	}
	p.reportEvicted(evicted + p.evictHeld())
}

// A backlog spread over a few healthy keys is ordinary back-pressure. Held, they
// would drift apart and each need the log read for it, with nobody the better
// for it. So a lane that moves is held for one of two reasons only.

// othersWait reports whether more of the traffic is for keys with no queue than chance explains.
func (p *Partition) othersWait(lanes []*lane) bool {
	queues, queued := 0, 1
	for _, l := range lanes {
		if l.count > 1 {
			queues, queued = queues+1, queued+l.count
		}
	}
	byChance := float64(queues) / float64(queues+queued)
	return float64(p.unqueued) > float64(p.admitted)*(0.125+2*byChance)
}

// dominatedBy reports whether l has most of the memory, and would be the only one to catch up.
func (p *Partition) dominatedBy(l *lane) bool {
	return l.bytes > p.liveBytes/2 && !slices.ContainsFunc(p.held, func(held *lane) bool { return !held.stuck() })
}

func (l *lane) stuck() bool {
	return l.failing() || l.state == overtaking || l.state == running && l.partition.s.now.Sub(l.started) >= hungAfter
}

// reopenReaders takes memory back from wherever it lies unused.
func (s *Scheduler) reopenReaders() {
	m := &s.memory
	share, busy := s.heldShare(), int64(0)
	for _, p := range s.partitions {
		if m.held > m.quarter()/2 {
			for _, l := range p.held {
				p.trim(l, share)
			}
			p.reportEvicted(p.evictHeld())
		}
		if p.mode != active || p.breaker.open || !p.mayExamine() {
			p.rewind()
		}
		for _, l := range p.lanes {
			if l.state == running && !l.head.timedOut || p.mode == active && (l.state == ready || l.state == due) {
				busy += l.head.cost
			}
		}
	}
	// Work in hand frees its memory soon enough. Without any, the limit must give a little.
	if m.overdraft = (claimant{}); busy < m.limit/16 {
		m.overdraft = s.drawClaimant()
	}
}

// drawClaimant draws lots, or a large record that keeps failing could come first for ever.
func (s *Scheduler) drawClaimant() claimant {
	var waiting []claimant
	for _, p := range s.partitions {
		if p.mode == active && len(p.missing) > 0 {
			waiting = append(waiting, p.forEvicted())
		}
		if p.mode == active && p.heldLaneIsDry() {
			waiting = append(waiting, p.forHeld())
		}
	}
	if len(waiting) == 0 {
		return claimant{}
	}
	return waiting[s.random.IntN(len(waiting))]
}

// evictHeld evicts the first records of held lanes, if they alone crowd out catching up.
func (p *Partition) evictHeld() (evicted int64) {
	m := &p.s.memory
	for _, l := range p.held {
		if m.held > m.quarter()/2 && p.s.evict(l) {
			evicted++
		}
	}
	return evicted
}

func (p *Partition) reportEvicted(count int64) {
	if count > 0 {
		p.report(Event{Kind: RecordsEvicted, Count: count})
	}
}

// evict drops the content of a lane's first record if it is waiting for a retry.
func (s *Scheduler) evict(l *lane) bool {
	e := l.head
	if l.state != waiting && l.state != due && l.state != parked || e.Payload == nil || e.Size <= evictedCost {
		return false
	}
	e.fail.key, e.fail.evicted = e.key(), true
	e.Payload = nil
	s.reprice(e)
	return true
}

// key returns a bounded copy of the record's key.
func (e *entry) key() []byte {
	if e.Payload == nil {
		return e.fail.key
	}
	key := e.Payload.RecordKey()
	return bytes.Clone(key[:min(len(key), maxReportedKey)])
}

// span returns the offsets from the lowest from of some held lanes to the frontier.
func span(held []*lane) checkpoint.Run {
	lowest := slices.MinFunc(held, func(a, b *lane) int { return cmp.Compare(a.from, b.from) })
	return checkpoint.Run{From: lowest.from, To: lowest.partition.ledger.Frontier()}
}

package schedule

import (
	"sort"

	"github.com/spout/spout/internal/checkpoint"
)

// Reads returns what the live reader and the catch-up reader should fetch, as of the last Replan.
func (p *Partition) Reads() (live, catchUp Read) { return p.live, p.catchUp }

// Replan brings every partition's Reads up to date, and reports whose changed.
// It is cheap when nothing can have.
func (s *Scheduler) Replan() (live, catchUp bool) {
	if !s.replan {
		return false, false
	}
	s.replan, s.memory.freed = false, 0
	share := s.heldShare()
	for _, p := range s.partitions {
		nextLive, nextCatchUp := p.planLive(), p.planCatchUp(share)
		live, catchUp = live || nextLive != p.live, catchUp || nextCatchUp != p.catchUp
		p.live, p.catchUp = nextLive, nextCatchUp
	}
	return live, catchUp
}

// planLive measures an inbox against what is still free, so a lone busy partition can
// have most of the room and yet some is left for the others. Pausing one while others
// read wastes its next fetch: so the two thresholds are far apart and, while the lanes
// have room, partitions pause together.
func (p *Partition) planLive() Read {
	read := Read{From: p.ledger.Needed(p.fetched)}
	p.backedUp = p.backedUp && p.inbox.len > 0
	m := &p.s.memory
	together := len(p.s.partitions) > 1 && m.live < m.quarter()/2
	switch free := m.inboxRoom(); {
	case p.mode != active || p.backedUp || free <= 0:
	case together && m.brisk:
		read.Wanted = m.inbox <= m.quarter() // which leaves room for a whole round
	case together && p.inboxBytes <= m.assured*5/4:
		read.Wanted = true
	default:
		read.Wanted = p.inboxBytes <= free/2 || p.live.Wanted && p.inboxBytes < 2*free
	}
	return read
}

// Position returns the offset up to which the log has been read, and the epoch it was read in.
func (p *Partition) Position() (offset int64, leaderEpoch int32) {
	return max(p.fetched, p.ledger.Frontier()), p.leaderEpoch
}

// SetEnd tells the partition where its log ends for this consumer.
func (p *Partition) SetEnd(end int64) { p.end = max(p.end, end) }

// Feed takes a batch from the live reader. It ignores what it has already, a
// batch that would leave a hole, and what does not fit; Reads then asks again.
func (p *Partition) Feed(b Batch) {
	s := p.s
	s.replan = true
	if p.mode > paused || b.From > p.ledger.Needed(p.fetched) || b.Next <= p.fetched {
		return
	}
	p.SetEnd(b.Next)
	s.memory.read += sizeOf(b.Items)
	b.Items = b.Items[search(b.Items, p.fetched):]
	room, size := s.memory.intakeRoom(), int64(0)
	for i := range b.Items {
		if size >= room && (i > 0 || !p.live.Wanted) {
			b.Next = b.Items[i].Offset
			clear(b.Items[i:])
			b.Items = b.Items[:i]
			break
		}
		size += int64(b.Items[i].Size)
	}
	if b.LeaderEpoch > p.leaderEpoch {
		if p.leaderEpoch >= 0 {
			// A new leader may have other records where nothing has been read yet.
			p.ledger.ForgetFailures(max(p.fetched, p.ledger.Frontier()))
		}
		p.leaderEpoch = b.LeaderEpoch
	}
	p.fetched = b.Next
	switch {
	case len(b.Items) > 0:
		p.inbox.push(b)
		p.chargeInbox(size)
		s.list(p)
	case p.inbox.len > 0:
		p.inbox.at(p.inbox.len - 1).Next = b.Next
	default:
		p.ledger.Pass(b.Next)
	}
	s.sweepIfDue()
}

// examine moves the first record of the inbox to its lane, or past it, and
// reports whether it could.
func (p *Partition) examine() bool {
	if p.inbox.len == 0 || p.mode != active || p.sprinting > 0 {
		return false
	}
	if !p.mayExamine() {
		if p.crowdedSince.IsZero() {
			p.crowdedSince, p.examined = p.s.now, 0
		}
		return false
	}
	p.takeIn()
	return true
}

// takeIn is examine whatever the state. It returns the record's lane, or nil if it is finished.
func (p *Partition) takeIn() (l *lane) {
	b := p.inbox.at(0)
	item := &b.Items[0]
	if p.ledger.See(item.Offset) {
		l = p.admit(item)
	}
	p.examined += int64(item.Size)
	p.chargeInbox(-int64(item.Size))
	item.Payload = nil
	if b.Items = b.Items[1:]; len(b.Items) == 0 {
		p.ledger.Pass(p.inbox.pop().Next)
		p.s.replan = p.s.replan || !p.live.Wanted
	}
	return l
}

func (p *Partition) admit(item *Item) *lane {
	var l *lane
	if !item.Unordered {
		l = p.byHash.find(item.Hash)
	}
	if l == nil {
		l = p.openLane(item.Hash, !item.Unordered)
		p.unqueued += int64(item.Size)
	}
	if l.held && item.Offset < l.from && l.count > 0 && !p.s.memory.hasHeldRoom() {
		l.from = item.Offset // a reload brought more of a held key than fits
	}
	if l.held && item.Offset >= l.from {
		l.passed++
		return l
	}
	if p.admitted += int64(item.Size); p.admitted > p.s.memory.quarter() {
		p.admitted, p.unqueued = p.admitted/2, p.unqueued/2
	}
	p.enqueue(l, item)
	return l
}

// rewind gives up all of the inbox but its first record, which stays to show that there is more.
func (p *Partition) rewind() {
	if p.inbox.len == 0 || p.sprinting > 0 {
		return
	}
	first := p.inbox.at(0).Items[0]
	first.detach()
	p.fetched, p.backedUp = first.Offset+1, true
	p.inbox = fifo[Batch]{}
	p.inbox.push(Batch{Next: p.fetched, Items: []Item{first}})
	p.chargeInbox(int64(first.Size) - p.inboxBytes)
}

// Expire accepts that the log now begins at start. Open records below it that
// would have to be read again are reported and given up. If unread records are
// gone too, reading goes on at resume, and the offsets jumped over are returned.
// leaderEpoch is the latest that has records.
func (p *Partition) Expire(start, resume int64, leaderEpoch int32) (jumped checkpoint.Run) {
	if p.mode > paused {
		return jumped
	}
	p.expireHeld(start)
	p.refillMissing(Batch{From: 0, Next: start})
	if position, _ := p.Position(); position < start {
		jumped = checkpoint.Run{From: position, To: resume}
		start = resume
	} else {
		leaderEpoch = -1 // what was read stands, so its epoch must go on showing a cut
	}
	p.Feed(Batch{From: p.fetched, Next: start, LeaderEpoch: leaderEpoch})
	return jumped
}

// search returns the index of the first item at or after offset.
func search(items []Item, offset int64) int {
	return sort.Search(len(items), func(i int) bool { return items[i].Offset >= offset })
}

func sizeOf(items []Item) (size int64) {
	for i := range items {
		size += int64(items[i].Size)
	}
	return size
}

package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/ledger"
)

// Snapshot returns what is open now. Skips that it covers are reported first.
func (p *Partition) Snapshot() ledger.Snapshot {
	p.reportSkipped(true)
	snapshot := p.ledger.Snapshot()
	base := &snapshot.Base
	base.Order, base.LeaderEpoch, base.FirstPartitions = p.s.opts.Order, p.leaderEpoch, p.firstPartitions
	base.Ops = p.ops
	for _, l := range p.lanes {
		if l.held {
			base.Held = append(base.Held, checkpoint.Held{Hash: l.hash, From: l.from, Waiting: l.passed})
		}
		foldable := l.count > 1 && base.Order == checkpoint.ByKey
		var queue []int64
		for e := l.head; e != nil; e = e.next {
			if f := e.fail; f != nil {
				base.Failures = append(base.Failures, checkpoint.Failure{Offset: e.Offset, Attempts: f.attempts, First: f.first, Error: f.report(), Parked: f.parked})
			}
			if foldable && (e != l.head || e.fail == nil) {
				queue = append(queue, e.Offset)
			} else {
				snapshot.Offsets = append(snapshot.Offsets, e.Offset)
			}
		}
		if len(queue) > 0 {
			snapshot.Queues = append(snapshot.Queues, ledger.Queue{Hash: l.hash, Offsets: queue})
		}
	}
	return snapshot
}

func (f *failure) report() string {
	if f.letterError != "" {
		return "dead letter not written: " + f.letterError + " (record failed with: " + f.text + ")"
	}
	return f.text
}

// Reached reports whether every record below offset is finished.
func (p *Partition) Reached(offset int64) bool {
	return p.ledger.Needed(0) >= offset && !slices.ContainsFunc(p.lanes, func(l *lane) bool {
		return l.head != nil && l.head.Offset < offset || l.held && l.from < offset
	})
}

// Status describes a partition to an operator.
type Status struct {
	Frontier, End int64
	Unfinished    int64
	Running       int
	HeldKeys      int
	Paused        bool
	Outage        bool
	// Oldest is the earliest timestamp, in Unix milliseconds, of the open records in memory, or -1.
	Oldest int64
	// Stuck is the oldest few of StuckCount records.
	Stuck      []Stuck
	StuckCount int
}

// Stuck is a record that has failed, or has been running for long.
type Stuck struct {
	Offset   int64
	Key      []byte
	Attempts int
	Error    string
	Since    time.Time
	// Behind is about how many records of its key have been read and wait for it.
	Behind          int64
	Running, Parked bool
}

// Status lists at most most stuck records. One that has not failed counts if it began before slow.
func (p *Partition) Status(most int, slow time.Time) Status {
	status := Status{
		Frontier: p.ledger.Frontier(), End: p.end, Unfinished: p.ledger.Unread(p.fetched, p.end),
		Running: p.running, HeldKeys: len(p.held), Paused: p.mode == paused, Outage: p.breaker.open,
	}
	status.Oldest = -1
	sawTime := func(item *Item) {
		if item.Time >= 0 && (status.Oldest < 0 || item.Time < status.Oldest) {
			status.Oldest = item.Time
		}
	}
	for i := range p.inbox.len {
		for _, item := range p.inbox.at(i).Items {
			if p.ledger.Open(item.Offset) {
				status.Unfinished++
				sawTime(&item)
			}
		}
	}
	var stuck []*lane
	for _, l := range p.lanes {
		status.Unfinished += int64(l.count) + l.passed
		if l.head != nil {
			sawTime(&l.head.Item)
		}
		if l.failing() || l.state == overtaking && l.orphan().replay == nil || (l.state == running || l.state == overtaking) && l.started.Before(slow) {
			stuck = append(stuck, l)
		}
	}
	status.StuckCount = len(stuck)
	slices.SortFunc(stuck, func(a, b *lane) int { return cmp.Compare(a.head.Offset, b.head.Offset) })
	for _, l := range stuck[:min(most, len(stuck))] {
		status.Stuck = append(status.Stuck, l.describe())
	}
	return status
}

func (l *lane) describe() Stuck {
	e := l.head
	stuck := Stuck{Offset: e.Offset, Key: e.key(), Since: l.started, Behind: int64(l.count-1) + l.passed, Running: l.state == running}
	if f := e.fail; f != nil {
		stuck.Attempts, stuck.Error, stuck.Since = f.attempts, f.report(), f.first
		stuck.Parked = f.parked
	}
	if l.state == overtaking && l.orphan().replay != nil {
		stuck.Error = "the handler of a replayed dead letter still has this key"
	} else if l.state == overtaking && l.orphan().partition == l.partition {
		stuck.Error = "a handler that a skip has cancelled still has this key"
	} else if l.state == overtaking {
		stuck.Error = "a handler from before a rebalance still has this key"
	}
	return stuck
}

// orphan returns what an overtaking lane waits for.
func (l *lane) orphan() *lane { return l.partition.s.orphans[l.partition.laneID(l.hash)] }

// Counts returns the running totals.
func (s *Scheduler) Counts() Counts { return s.counts }

// Buffered returns the memory in use.
func (s *Scheduler) Buffered() int64 { return s.memory.total() }

// Concurrency returns the number of slots, and how many are in use.
func (s *Scheduler) Concurrency() (limit, used int) { return s.limit.current, s.slots }

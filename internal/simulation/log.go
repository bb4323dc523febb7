package simulation

import (
	"slices"
	"sort"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/ledger"
	"github.com/spout/spout/internal/schedule"
)

// nature is how the downstream treats a record.
type nature uint8

const (
	healthy nature = iota
	poison         // fails throughout the storm
	invalid        // fails permanently throughout the storm
	tooOld
	// These last until the calm.
	stuckFailing
	stuckUnavailable
	stuckHanging
)

const nullKey = -1

type record struct {
	offset   int64
	key      int
	size     int32
	nature   nature
	finished bool
	judged   *history.Record
	letter   *letter
}

func (r *record) Detach() schedule.Payload { return r }

func (r *record) RecordKey() []byte {
	if r.key == nullKey {
		return nil
	}
	return []byte{byte(r.key)}
}

type leaderTerm struct {
	epoch int32
	start int64
}

// log is one partition, with what the coordinator knows of it.
type log struct {
	w     *world
	name  history.Partition
	scope checkpoint.Scope

	records    []*record
	stuck      []*record
	start, end int64
	terms      []leaderTerm
	cuts       int

	owner     *assignment
	committed *checkpoint.Encoded
	commits   []*commit // on their way
	tampered  bool

	// every has the records by offset, also once they have left the log, and letters those that have a dead letter.
	every    map[int64]*record
	letters  []*record
	commands []*command
}

func newLog(w *world, id int32) *log {
	topic := pick(w, "t", "t", "u")
	return &log{
		w: w, name: history.Partition{Topic: topic, ID: id}, terms: []leaderTerm{{}}, every: map[int64]*record{},
		scope: checkpoint.Scope{TopicID: [16]byte{topic[0]}, Partition: id},
	}
}

func (l *log) produce(count int) {
	w := l.w
	for range count {
		r := &record{offset: l.end, key: w.random.IntN(w.keys), nature: w.drawNature()}
		r.size = smallestRecord + w.random.Int32N(w.largestRecord-smallestRecord)
		if w.chance(w.hotShare) {
			r.key = 0
		} else if w.chance(w.nullShare) {
			r.key = nullKey
		}
		r.judged = w.checker.Produced(l.name, r.offset, r.RecordKey())
		if r.nature == tooOld {
			w.checker.Skipped(nil, r.judged)
			r.finished = true
		} else if r.nature >= stuckFailing {
			l.stuck = append(l.stuck, r)
			w.stuck++
		}
		l.records, l.every[r.offset] = append(l.records, r), r
		if l.end++; w.chance(w.gapShare) {
			l.end += 1 + w.random.Int64N(3)
		}
	}
	w.checker.LogEnd(l.name, l.end)
}

func (w *world) drawNature() nature {
	switch {
	case w.stuck < w.mostStuck && w.chance(0.1):
		return pick(w, stuckFailing, stuckFailing, stuckUnavailable, stuckHanging)
	case w.chance(w.poisonShare):
		return pick(w, poison, poison, invalid)
	case w.chance(w.oldShare):
		return tooOld
	}
	return healthy
}

func (l *log) index(offset int64) int {
	return sort.Search(len(l.records), func(i int) bool { return l.records[i].offset >= offset })
}

// item is a record as a member with this order sees it. Hashes are few, so that they collide.
func (l *log) item(r *record, order checkpoint.Order) schedule.Item {
	item := schedule.Item{Offset: r.offset, Time: -1, Payload: r, Size: r.size}
	switch {
	case order == checkpoint.ByPartition:
	case order == checkpoint.Unordered || r.key == nullKey:
		item.Unordered = true
	case order == checkpoint.ByKeyFunc:
		item.Hash = uint64(r.key / 2)
	default:
		item.Hash = uint64(r.key % l.w.hashes)
	}
	if r.nature == tooOld {
		item.Time = 0
	}
	return item
}

// read returns up to most records from an offset that is in the log.
func (l *log) read(from int64, most int, order checkpoint.Order) schedule.Batch {
	rest := l.records[l.index(from):]
	b := schedule.Batch{From: from, Next: l.end}
	if len(rest) > most {
		b.Next = pick(l.w, rest[most-1].offset+1, rest[most].offset)
		rest = rest[:most]
	}
	b.Items = make([]schedule.Item, len(rest))
	for i, r := range rest {
		b.Items[i] = l.item(r, order)
	}
	for _, term := range l.terms {
		if term.start < b.Next {
			b.LeaderEpoch = term.epoch
		}
	}
	return b
}

// describe answers as a leader that is asked where an epoch ends.
func (l *log) describe(asked int32) ledger.Log {
	answer := ledger.Log{Start: l.start, End: l.end, LeaderEpoch: l.leaderEpoch(), WrittenEpoch: l.writtenEpoch(), SharedEpoch: -1, SharedEnd: -1}
	if asked >= 0 {
		answer.SharedEpoch, answer.SharedEnd = asked, l.terms[0].start
	}
	for i, term := range l.terms {
		if term.epoch > asked {
			break
		}
		answer.SharedEpoch, answer.SharedEnd = term.epoch, l.end
		if i+1 < len(l.terms) {
			answer.SharedEnd = l.terms[i+1].start
		}
	}
	return answer
}

func (l *log) leaderEpoch() int32 { return l.terms[len(l.terms)-1].epoch }

func (l *log) writtenEpoch() int32 {
	if last := len(l.terms) - 1; last > 0 && l.terms[last].start == l.end {
		return l.terms[last-1].epoch
	}
	return l.leaderEpoch()
}

// elect makes a new leader, which has the log only up to end. Like Kafka, it forgets epochs with no records.
func (l *log) elect(end int64) {
	next := leaderTerm{l.leaderEpoch() + 1, end}
	if end < l.end {
		l.excuseOld(l.records[l.index(end):])
		l.w.checker.Cut(l.name, end)
		l.records, l.end = l.records[:l.index(end)], end
		l.cuts++
	}
	l.terms = append(slices.DeleteFunc(l.terms, func(t leaderTerm) bool { return t.start >= end }), next)
}

func (l *log) expire(start int64) {
	l.excuseOld(l.records[:l.index(start)])
	l.w.checker.Expired(l.name, start)
	l.records, l.start = l.records[l.index(start):], start
}

func (l *log) compact(i int) {
	l.excuseOld(l.records[i : i+1])
	l.w.checker.Compacted(l.records[i].judged)
	l.records = slices.Delete(l.records, i, i+1)
}

// excuseOld is for records that leave the log: nobody may get to skip them.
func (l *log) excuseOld(records []*record) {
	for _, r := range records {
		if r.nature == tooOld {
			l.w.checker.Reported(l.name, r.offset, r.offset+1)
		}
	}
}

// blocked reports whether a record is stuck or may share a lane with one that
// is. A stuck record that has left the log can still be in a member's memory.
func (l *log) blocked(r *record) bool {
	item := l.item(r, l.w.order)
	return slices.ContainsFunc(l.stuck, func(s *record) bool {
		other := l.item(s, l.w.order)
		return s == r || !item.Unordered && !other.Unordered && other.Hash == item.Hash
	})
}

func (l *log) hasHealthyOpen() bool {
	return slices.ContainsFunc(l.records, func(r *record) bool { return !r.finished && !l.blocked(r) })
}

func (l *log) lags() bool {
	c := l.committed
	return c == nil || c.Offset != l.end || l.describe(c.LeaderEpoch).SharedEnd < c.Offset
}

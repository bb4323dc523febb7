package ledger

import (
	"cmp"
	"math"
	"slices"

	"github.com/spout/spout/internal/checkpoint"
)

// Snapshot is a partition's state at one instant, in no order: it is quick to
// take under a lock, and sorted and encoded outside it.
type Snapshot struct {
	Base checkpoint.Checkpoint
	// Offsets are open, as is all that Base calls open.
	Offsets []int64
	// Queues are open too, and each could be written as one held key instead.
	Queues []Queue
}

// Queue is every open record of one key from some offset on, up to the frontier
// or to where the key is held.
type Queue struct {
	Hash    uint64
	Offsets []int64 // ascending, not empty
}

// Checkpoint returns the snapshot as it is, whatever its size.
func (s Snapshot) Checkpoint() checkpoint.Checkpoint { return s.fold(math.MaxInt) }

// Encode returns the encoding that loses least within limit. Writing a long
// queue as a held key loses nothing, but makes the next owner read that stretch
// twice, so it is tried only if the plain form does not fit.
func (s Snapshot) Encode(scope checkpoint.Scope, limit int) checkpoint.Encoded {
	best := checkpoint.Encode(s.Checkpoint(), scope, limit)
	for _, shortest := range []int{256, 16, 2} {
		if best.Loss == checkpoint.LostNothing {
			break
		}
		if !slices.ContainsFunc(s.Queues, func(q Queue) bool { return len(q.Offsets) >= shortest }) {
			continue
		}
		folded := checkpoint.Encode(s.fold(shortest), scope, limit)
		if folded.Loss < best.Loss || folded.Loss == best.Loss && folded.Forgot.From > best.Forgot.From {
			best = folded
		}
	}
	return best
}

// fold builds the checkpoint, with each queue of at least shortest records as a held key.
func (s Snapshot) fold(shortest int) checkpoint.Checkpoint {
	c := s.Base
	offsets := slices.Clone(s.Offsets)
	held := make(map[uint64]checkpoint.Held, len(c.Held))
	for _, h := range c.Held {
		held[h.Hash] = h
	}
	for _, q := range s.Queues {
		if len(q.Offsets) < shortest {
			offsets = append(offsets, q.Offsets...)
			continue
		}
		waiting := held[q.Hash].Waiting + int64(len(q.Offsets))
		held[q.Hash] = checkpoint.Held{Hash: q.Hash, From: q.Offsets[0], Waiting: waiting}
	}
	c.Held = nil
	for _, h := range held {
		c.Held = append(c.Held, h)
	}
	slices.SortFunc(c.Held, func(a, b checkpoint.Held) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Hash, b.Hash))
	})
	slices.Sort(offsets)
	c.Open = merge(offsets, c.Open)
	c = c.Lower(c.Frontier)
	c.Failures = slices.DeleteFunc(slices.Clone(c.Failures), func(f checkpoint.Failure) bool { return f.Offset < c.Offset })
	slices.SortFunc(c.Failures, func(a, b checkpoint.Failure) int { return cmp.Compare(a.Offset, b.Offset) })
	return c
}

// merge joins sorted offsets and sorted runs into runs that do not touch.
func merge(offsets []int64, runs []checkpoint.Run) (merged []checkpoint.Run) {
	for len(offsets) > 0 || len(runs) > 0 {
		var next checkpoint.Run
		if len(runs) == 0 || len(offsets) > 0 && offsets[0] < runs[0].From {
			next, offsets = checkpoint.Run{From: offsets[0], To: offsets[0] + 1}, offsets[1:]
		} else {
			next, runs = runs[0], runs[1:]
		}
		if last := len(merged) - 1; last >= 0 && merged[last].To >= next.From {
			merged[last].To = max(merged[last].To, next.To)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

package offsets

import (
	"slices"

	"github.com/spout/spout/internal/checkpoint"
)

// openSet is the records that a group would be given if it started from a commit.
type openSet struct {
	// runs are sorted, disjoint and inside the log.
	runs []checkpoint.Run
	// held lanes wait somewhere in [From, frontier), outside the runs.
	held     []checkpoint.Held
	frontier int64
	paused   bool
}

func openAt(c Commit, start, end int64) openSet {
	open := openSet{frontier: c.Offset}
	// A checkpoint that a consumer would ignore leaves the plain offset.
	if cp, _ := checkpointOf(c, end); cp != nil {
		open = openSet{runs: slices.Clone(cp.Open), held: cp.Held, frontier: cp.Frontier, paused: cp.Ops.Paused}
	}
	open.runs = append(open.runs, checkpoint.Run{From: open.frontier, To: end})
	for i, r := range open.runs {
		open.runs[i].From = max(r.From, start)
	}
	open.runs = slices.DeleteFunc(open.runs, func(r checkpoint.Run) bool { return r.From >= r.To })
	return open
}

func (s openSet) size() int64 {
	var n int64
	for _, r := range s.runs {
		n += r.To - r.From
	}
	for _, h := range s.held {
		n += h.Waiting
	}
	return n
}

// shared counts the records open in both sets.
func (s openSet) shared(other openSet) int64 {
	n := overlap(s.runs, other.runs)
	for _, h := range s.held {
		if i := other.heldIndex(h.Hash); i >= 0 {
			n += min(h.Waiting, other.held[i].Waiting)
		} else {
			n += other.covers(h, s.frontier)
		}
	}
	for _, h := range other.held {
		if s.heldIndex(h.Hash) < 0 {
			n += s.covers(h, other.frontier)
		}
	}
	return n
}

func (s openSet) heldIndex(hash uint64) int {
	return slices.IndexFunc(s.held, func(h checkpoint.Held) bool { return h.Hash == hash })
}

// covers estimates how many of a held lane's records are in s, taking them as evenly spread.
func (s openSet) covers(h checkpoint.Held, frontier int64) int64 {
	if h.From >= frontier {
		return 0
	}
	covered := overlap(s.runs, []checkpoint.Run{{From: h.From, To: frontier}})
	return int64(float64(h.Waiting) * (float64(covered) / float64(frontier-h.From)))
}

func overlap(x, y []checkpoint.Run) int64 {
	var n int64
	for len(x) > 0 && len(y) > 0 {
		n += max(min(x[0].To, y[0].To)-max(x[0].From, y[0].From), 0)
		if x[0].To < y[0].To {
			x = x[1:]
		} else {
			y = y[1:]
		}
	}
	return n
}

func (c *Change) countEffect() {
	if c.From.Offset == None || c.To.Offset == None {
		return
	}
	if c.From.sameValue(c.To) {
		c.Repeated, c.Skipped = 0, 0
		return
	}
	before, after := openAt(c.From, c.Start, c.End), openAt(c.To, c.Start, c.End)
	shared := before.shared(after)
	c.Repeated, c.Skipped = max(after.size()-shared, 0), max(before.size()-shared, 0)
	c.Estimated = len(before.held)+len(after.held) > 0
	c.DropsCheckpoint = before.frontier > max(c.From.Offset, after.frontier) && after.frontier == c.To.Offset
	c.EndsPause = before.paused && !after.paused
}

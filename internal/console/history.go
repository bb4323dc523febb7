package console

import (
	"time"

	"github.com/spout/spout/offsets"
)

const (
	// The latest samples are all kept, and older ones one to a step.
	recentSamples = 150
	historyStep   = 15 * time.Second
	historySpan   = time.Hour
)

type sample struct {
	at              time.Time
	lag, unfinished int64
}

// history is a group's lag over time, oldest first. It is never changed in place.
type history []sample

func (h history) with(latest sample) history {
	kept := make(history, 0, len(h)+1)
	for i, s := range h {
		crowded := i < len(h)-recentSamples && len(kept) > 0 && s.at.Sub(kept[len(kept)-1].at) < historyStep
		if !crowded && latest.at.Sub(s.at) <= historySpan {
			kept = append(kept, s)
		}
	}
	return append(kept, latest)
}

// A point is Unix milliseconds, the lag, and the part of it that is unfinished.
type point [3]int64

// points returns at most limit of the samples within span of the latest, which is always among them.
func (h history) points(span time.Duration, limit int) []point {
	for len(h) > 0 && h[len(h)-1].at.Sub(h[0].at) > span {
		h = h[1:]
	}
	n := min(len(h), limit)
	points := make([]point, n)
	for i := range points {
		s := h[(i+1)*len(h)/n-1]
		points[i] = point{s.at.UnixMilli(), s.lag, s.unfinished}
		if s.unfinished == offsets.None {
			points[i][2] = s.lag
		}
	}
	return points
}

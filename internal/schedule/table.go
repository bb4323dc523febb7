package schedule

import "math/bits"

// laneTable finds a lane by its hash. Nearly every record adds one lane and
// removes it, which costs a Go map several times what it costs a chain.
type laneTable struct {
	buckets []*lane // a power of two of them
	count   int
}

// spread is odd, so it mixes every bit of a hash into the high ones.
const spread = 0x9E3779B97F4A7C15

func (t *laneTable) bucket(hash uint64) **lane {
	return &t.buckets[hash*spread>>(64-bits.TrailingZeros(uint(len(t.buckets))))]
}

func (t *laneTable) find(hash uint64) *lane {
	if t.count == 0 {
		return nil
	}
	l := *t.bucket(hash)
	for l != nil && l.hash != hash {
		l = l.sameBucket
	}
	return l
}

func (t *laneTable) add(l *lane) {
	if t.count++; 2*t.count > len(t.buckets) {
		old := t.buckets
		t.buckets = make([]*lane, max(16, 2*len(old)))
		for _, l := range old {
			for l != nil {
				next := l.sameBucket
				t.link(l)
				l = next
			}
		}
	}
	t.link(l)
}

func (t *laneTable) link(l *lane) {
	first := t.bucket(l.hash)
	l.sameBucket, *first = *first, l
}

func (t *laneTable) remove(l *lane) {
	at := t.bucket(l.hash)
	for *at != l {
		at = &(*at).sameBucket
	}
	*at = l.sameBucket
	t.count--
}

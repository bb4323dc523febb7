package deadletter

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// Filter chooses letters. A letter must match every field that is set, and the
// zero Filter matches all.
type Filter struct {
	// Error is text that [Letter.Cause] contains, in any letter case. A * stands
	// for anything, so a [Group]'s Error can be used as it is.
	Error string
	// Key is the exact key. Nil matches any, and an empty slice the empty key only.
	Key []byte
	// Since and Until bound the time of failure: at or after, and before.
	Since, Until time.Time

	// Topic and Group are those of the origin.
	Topic, Group string
	// OriginPartitions and OriginOffsets place the record in its origin.
	OriginPartitions []int32
	OriginOffsets    []int64

	// Partitions and Offsets place the letter in the dead-letter topic.
	Partitions []int32
	Offsets    []int64

	// Pending leaves out letters that have been replayed.
	Pending bool
}

func (f Filter) compile() func(*Letter) bool {
	pieces := strings.Split(strings.ToLower(f.Error), wildcard)
	return func(l *Letter) bool {
		return (f.Key == nil || l.Key != nil && bytes.Equal(l.Key, f.Key)) &&
			(f.Since.IsZero() || !l.FailedAt.Before(f.Since)) &&
			(f.Until.IsZero() || l.FailedAt.Before(f.Until)) &&
			(f.Topic == "" || l.Origin.Topic == f.Topic) &&
			(f.Group == "" || l.Origin.Group == f.Group) &&
			allows(f.OriginPartitions, l.Origin.Partition) &&
			allows(f.OriginOffsets, l.Origin.Offset) &&
			allows(f.Offsets, l.Offset) &&
			(!f.Pending || !l.Replayed) &&
			(f.Error == "" || containsInOrder(strings.ToLower(l.Cause()), pieces))
	}
}

func allows[N int32 | int64](chosen []N, n N) bool {
	return len(chosen) == 0 || slices.Contains(chosen, n)
}

func containsInOrder(text string, pieces []string) bool {
	for _, piece := range pieces {
		var found bool
		if _, text, found = strings.Cut(text, piece); !found {
			return false
		}
	}
	return true
}

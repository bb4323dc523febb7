package chaos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout/integration/internal/witness"
)

// Samples come every two seconds. A shorter life than this shows only warming up.
const leastSamples = 15

// usage follows each member's resident memory and goroutines.
type usage struct {
	stop  func()
	lives []*life
}

type life struct {
	member                *witness.Member
	first, last           time.Time
	mebibytes, goroutines series
}

type series []int

// fifths returns the median of each fifth, which the bursts around faults do not move.
func (s series) fifths() (medians [5]int) {
	for i := range medians {
		part := slices.Sorted(slices.Values(s[i*len(s)/5 : (i+1)*len(s)/5]))
		medians[i] = part[len(part)/2]
	}
	return medians
}

// flat reports whether the series ends no higher than in its first two fifths, give or take a quarter and some slack.
func (s series) flat(slack int) bool {
	m := s.fifths()
	return m[4] <= max(m[0], m[1])*5/4+slack
}

func (u *usage) sample(members []*witness.Member) {
	for _, m := range members {
		out := strings.TrimSpace(m.Stdout())
		goroutines, err := strconv.Atoi(out[strings.LastIndexByte(out, '\n')+1:])
		resident := m.ResidentBytes()
		if err != nil || resident == 0 {
			continue // it has only just started, or ended
		}
		if !slices.ContainsFunc(u.lives, func(l *life) bool { return l.member == m }) {
			u.lives = append(u.lives, &life{member: m, first: time.Now()})
		}
		l := u.lives[slices.IndexFunc(u.lives, func(l *life) bool { return l.member == m })]
		l.last, l.mebibytes, l.goroutines = time.Now(), append(l.mebibytes, int(resident>>20)), append(l.goroutines, goroutines)
	}
}

// The slack is what a member's pools may hold: its buffer and the garbage of it,
// and the goroutines of its HTTP connections.
const spareMebibytes, spareGoroutines = 16, 32

func (u *usage) check(t *testing.T) {
	t.Helper()
	if len(u.lives) == 0 {
		t.Error("no member's memory was measured")
	}
	for _, l := range u.lives {
		if len(l.goroutines) >= leastSamples && (!l.mebibytes.flat(spareMebibytes) || !l.goroutines.flat(spareGoroutines)) {
			t.Errorf("%s grows: %v MiB resident, %v goroutines", l.member.Name, l.mebibytes.fifths(), l.goroutines.fifths())
		}
	}
}

func (u *usage) String() string {
	u.stop()
	var text strings.Builder
	text.WriteString("resident MiB and goroutines, as the median of each fifth of a member's life, and the peak:")
	for _, l := range u.lives {
		if len(l.goroutines) >= 5 {
			fmt.Fprintf(&text, "\n%s %7v  MiB %v %d  goroutines %v %d", l.member.Name, l.last.Sub(l.first).Round(time.Second),
				l.mebibytes.fifths(), slices.Max(l.mebibytes), l.goroutines.fifths(), slices.Max(l.goroutines))
		}
	}
	return text.String()
}

func TestFlatTellsALeakFromBursts(t *testing.T) {
	var leak, bursts series
	for i := range 450 {
		leak = append(leak, 80+i/4)
		bursts = append(bursts, 80+i%10/7*200)
	}
	if leak.flat(spareGoroutines) || !bursts.flat(spareGoroutines) {
		t.Errorf("a leak is flat: %v; bursts are flat: %v", leak.flat(spareGoroutines), bursts.flat(spareGoroutines))
	}
}

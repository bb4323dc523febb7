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

// quantile returns the value that this many percent of the series are below.
func (s series) quantile(percent int) int { return slices.Sorted(slices.Values(s))[len(s)*percent/100] }

// fifths returns the median of each fifth.
func (s series) fifths() (medians [5]int) {
	for i := range medians {
		medians[i] = s[i*len(s)/5 : (i+1)*len(s)/5].quantile(50)
	}
	return medians
}

// A slack is how much a series may grow. A member's buffer and its pools of
// connections fill and empty with the faults, and only a long life averages that out.
type slack struct{ short, long int }

var spareMebibytes, spareGoroutines = slack{24, 8}, slack{5 * concurrency, 2 * concurrency}

const (
	sampleEvery = 2 * time.Second
	longLife    = int(5 * time.Minute / sampleEvery)
	// shortLife is the least that is judged, but for the survivor.
	shortLife = int(time.Minute / sampleEvery)
)

// flat reports whether the quiet times of the last fifth are within the slack of the busy times of the first two.
func (s series) flat(spare slack) bool {
	growth := s[len(s)*4/5:].quantile(25) - s[:len(s)*2/5].quantile(75)
	if len(s) >= longLife {
		return growth <= spare.long
	}
	return growth <= spare.short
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

// check judges the survivor, and each other member that lived long.
func (u *usage) check(t *testing.T, survivor *witness.Member) {
	t.Helper()
	measured := false
	for _, l := range u.lives {
		if n := len(l.goroutines); n < 5 || n < shortLife && l.member != survivor {
			continue
		}
		measured = measured || l.member == survivor
		if !l.mebibytes.flat(spareMebibytes) || !l.goroutines.flat(spareGoroutines) {
			t.Errorf("%s grows: %v MiB resident, %v goroutines", l.member.Name, l.mebibytes.fifths(), l.goroutines.fifths())
		}
	}
	if !measured {
		t.Errorf("the run was too short to measure %s", survivor.Name)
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
		leak = append(leak, 80+i/6)
		bursts = append(bursts, 80+i%10/7*200)
	}
	if leak.flat(spareGoroutines) || !bursts.flat(spareGoroutines) {
		t.Errorf("a leak is flat: %v; bursts are flat: %v", leak.flat(spareGoroutines), bursts.flat(spareGoroutines))
	}
}

// Package chaos runs a group of spout processes on three Kafka brokers while
// members, brokers, connections and the endpoint fail. scripts/chaos runs it for longer.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout/integration/internal/harness"
)

var (
	duration = flag.Duration("duration", 0, "how long to draw faults for, over all protocols; 0 makes each kind of fault once")
	seed     = flag.Uint64("seed", 1, "seed of the faults")
	protocol = flag.String("protocol", "both", "group protocol: classic, consumer or both")
	session  = flag.Duration("session-timeout", 6*time.Second, "how long the group waits for a silent member")
	logDir   = flag.String("logs", "", "folder for the members' logs")
)

// A run of half an hour must reach these, and others their share.
const (
	fullRun                 = 30 * time.Minute
	fullFaults, fullRecords = 100, 1_000_000
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestPromisesHoldThroughChaos(t *testing.T) {
	protocols := []string{"classic", "consumer"}
	if slices.Contains(protocols, *protocol) {
		protocols = []string{*protocol}
	} else if *protocol != "both" {
		t.Fatalf("-protocol is classic, consumer or both, not %q", *protocol)
	}
	cluster := startCluster(t)
	total := tally{faults: map[string]int{}}
	for i, protocol := range protocols {
		passed := t.Run(protocol, func(t *testing.T) {
			r := startRun(t, cluster, protocol)
			defer r.report(&total)
			r.inflict(plan(i, len(protocols), groupFaults), plan(i, len(protocols), dataFaults))
			r.finish()
		})
		if !passed {
			break // a broker may be down
		}
	}
	t.Logf("in all, with seed %d: %v", *seed, total)
	share := float64(*duration) / float64(fullRun)
	if float64(total.count()) < share*fullFaults || float64(total.handled) < share*fullRecords {
		t.Errorf("that is less than %d faults and %d records in %v", fullFaults, fullRecords, fullRun)
	}
}

// A schedule is the faults of one lane, which come one after another.
type schedule struct {
	// random draws the faults and their details, so a seed gives each lane the same ones.
	random *rand.Rand
	next   func() (fault, bool)
}

// plan returns the schedule of run i of n.
func plan(i, n int, kinds []fault) schedule {
	var deck []fault
	s := schedule{random: rand.New(rand.NewPCG(*seed, uint64(i*100+len(kinds))))}
	deal := func() {
		deck = slices.Clone(kinds)
		s.random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
	}
	if *duration == 0 {
		// The runs share the kinds out, and the seed says which gets which.
		for k, kind := range kinds {
			if (k+int(*seed%2))%n == i {
				deck = append(deck, kind)
			}
		}
		kinds = deck
		deal()
	}
	end := time.Now().Add(*duration / time.Duration(n))
	s.next = func() (fault, bool) {
		if *duration == 0 && len(deck) == 0 || *duration > 0 && time.Now().After(end) {
			return fault{}, false
		}
		if len(deck) == 0 {
			deal()
		}
		f := deck[0]
		deck = deck[1:]
		return f, true
	}
	return s
}

// A tally sums up runs.
type tally struct {
	faults                                                     map[string]int
	produced, handled, dead, deleted, repeated, lost, shuffled int
}

func (t tally) count() (n int) {
	for _, times := range t.faults {
		n += times
	}
	return n
}

func (t tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d faults; %d records: %d handled, %d dead letters, %d deleted unfinished, %d lost, %d out of order, %d repeats",
		t.count(), t.produced, t.handled, t.dead, t.deleted, t.lost, t.shuffled, t.repeated)
	for _, name := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(&text, "\n%5d  %s", t.faults[name], name)
	}
	return text.String()
}

package process

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/witness"
)

const backlog = 20_000

// flakyBacklog is 500 keys behind an endpoint that fails 5% of attempts. While stuck
// is set, it also fails an early record of each partition, so that the committed
// offsets stay behind and only the checkpoints say what has finished.
func flakyBacklog(t *testing.T, cluster *harness.Cluster, stuck *atomic.Bool) (*witness.Witness, *brake) {
	pace := &brake{}
	w := witness.New(t, cluster, witness.Options{Partitions: 4, Answer: func(r witness.Request) witness.Reply {
		if r.Offset == 100 && stuck.Load() {
			return witness.Reply{Status: http.StatusInternalServerError}
		}
		return witness.Reply{Status: flaky(r), Delay: pace.delay(r, 2*time.Millisecond)}
	}})
	w.Load(backlog, overKeys(500))
	return w, pace
}

// advance lets the group handle n more records, and returns while it is still at full speed.
func advance(t *testing.T, w *witness.Witness, pace *brake, n int) {
	t.Helper()
	target := w.Counts().Handled + n
	if target >= w.Counts().Produced {
		t.Fatal("the backlog ran out before the test's steps did")
	}
	pace.at(target + n/2)
	w.AwaitHandled(target)
}

func TestStopsAndRebalancesRepeatNothing(t *testing.T) {
	t.Parallel()
	together(t, protocols, func(t *testing.T, protocol string) {
		onBothBrokers(t, func(t *testing.T, cluster *harness.Cluster) {
			w, pace := flakyBacklog(t, cluster, &atomic.Bool{})
			start := func() *witness.Member { return w.Start("--protocol", protocol, "--concurrency", "32") }

			first := start()
			advance(t, w, pace, 2000)
			first.Stop()

			stayer := start()
			advance(t, w, pace, 2000)
			visitor := start()
			pace.at(w.Counts().Handled + 4000)
			harness.Wait(t, "the second member to get work", func() bool { return visitor.Deliveries() > 0 })
			advance(t, w, pace, 2000)
			visitor.Stop()

			pace.release()
			if counts := w.Verdict(); counts.Handled != backlog || counts.Repeated != 0 || counts.Retried == 0 {
				t.Errorf("want all handled, some retried and none repeated, got %+v", counts)
			}
			if stayer.Logged("partitions lost") > 0 {
				t.Error("the member that stayed lost its session")
			}
		})
	})
}

func TestKillRepeatsOnlyWhatFinishedSinceTheLastCheckpoint(t *testing.T) {
	t.Parallel()
	together(t, protocols, func(t *testing.T, protocol string) {
		onBothBrokers(t, func(t *testing.T, cluster *harness.Cluster) {
			var stuck atomic.Bool
			stuck.Store(true)
			w, pace := flakyBacklog(t, cluster, &stuck)
			flags := []string{"--protocol", protocol, "--concurrency", "32", "--session-timeout", "6s", "--commit-interval", "250ms", "--backoff-max", "500ms"}

			victim := w.Start(flags...)
			advance(t, w, pace, 5000)
			safe := w.Counts().Handled
			w.AwaitBindingCommit()
			advance(t, w, pace, 1000)
			victim.Crash()
			stuck.Store(false)
			atKill := w.Counts().Handled

			pace.release()
			w.Start(flags...)
			counts := w.Verdict()
			t.Logf("killed at %d handled; %d repeated", atKill, counts.Repeated)
			if counts.Handled != backlog || counts.Repeated > 2*(atKill-safe) {
				t.Errorf("%d were checkpointed long before the kill at %d, yet: %+v", safe, atKill, counts)
			}
		})
	})
}

package process

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/witness"
)

var stuckRecords = flag.Int("stuck-records", 40_000, "records in the test of a stuck key; the full size is 1000000")

func TestStuckKeyStallsNobody(t *testing.T) {
	t.Parallel()
	onBothBrokers(t, func(t *testing.T, cluster *harness.Cluster) {
		records, hotKey := *stuckRecords, []byte("hot")
		hot := records / 10
		// 16 MiB at full size, and always well under the stuck key's backlog.
		memory := fmt.Sprintf("%dMiB", min(16, max(2, 16*records/1_000_000)))

		var pace brake
		var stuck atomic.Bool
		pace.release()
		stuck.Store(true)
		w := witness.New(t, cluster, witness.Options{Partitions: 1, Answer: func(r witness.Request) witness.Reply {
			if r.Offset == 0 && stuck.Load() {
				return witness.Reply{Status: http.StatusInternalServerError}
			}
			return witness.Reply{Delay: pace.delay(r, 0)}
		}})
		value := bytes.Repeat([]byte("x"), 1000)
		w.Load(records, func(i int) *kgo.Record {
			if i%10 == 0 {
				return kgo.KeySliceRecord(hotKey, value)
			}
			return kgo.KeySliceRecord(fmt.Appendf(nil, "key-%d", i%10_000), value)
		})
		start := func() *witness.Member {
			return w.Start("--max-memory", memory, "--backoff-max", "500ms", "--session-timeout", "6s", "--commit-interval", "250ms")
		}

		first, began := start(), time.Now()
		var resident int64
		for step := 1; step <= 10; step++ {
			w.AwaitHandled((records - hot) * step / 10)
			resident = max(resident, first.ResidentBytes())
		}
		t.Logf("%d healthy records in %v, with at most %d MiB resident at --max-memory %s", records-hot, time.Since(began).Round(time.Second), resident>>20, memory)
		w.Stalled(0, 0, hotKey)
		first.AwaitLog("stays in Kafka")
		first.Stop()

		second := start()
		harness.Wait(t, "the stuck record to be tried again", func() bool { return second.Deliveries() >= 3 })
		if counts := w.Counts(); counts.Repeated != 0 || counts.Handled != records-hot || w.Committed()[0] != 0 {
			t.Errorf("after a restart the offset is %d, with %+v", w.Committed()[0], counts)
		}

		began = time.Now()
		pace.at(records - hot*3/4)
		stuck.Store(false)
		w.AwaitHandled(records - hot*3/4)
		harness.Wait(t, "a checkpoint of the catch-up", func() bool { return w.Committed()[0] > 0 })
		pace.at(records - hot/4)
		w.AwaitHandled(records - hot/2)
		second.Crash()
		t.Logf("killed with %d of the key's %d records handled", w.Counts().Handled-(records-hot), hot)

		pace.release()
		start()
		if counts := w.Verdict(); counts.Handled != records || counts.Repeated >= hot*3/4 {
			t.Errorf("got %+v", counts)
		}
		t.Logf("the catch-up took %v, with the kill", time.Since(began).Round(time.Second))
	})
}

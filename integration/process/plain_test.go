package process

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/witness"
)

func TestKafkasOwnToolSeesWhatWasHandled(t *testing.T) {
	t.Parallel()
	onBothBrokers(t, func(t *testing.T, cluster *harness.Cluster) {
		var mu sync.Mutex
		var want, got []string
		w := witness.New(t, cluster, witness.Options{Partitions: 3, Group: "group_1", Answer: func(r witness.Request) witness.Reply {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, string(r.Value))
			return witness.Reply{}
		}})
		w.Load(100, func(i int) *kgo.Record {
			want = append(want, fmt.Sprint("hello world ", i))
			return kgo.KeyStringRecord("test", want[i])
		})
		w.Start("--until-end").AwaitExit()

		table := cluster.Tool(t, "kafka-consumer-groups", "--describe", "--group", "group_1")
		var rows []string
		for line := range strings.Lines(table) {
			// GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG ...
			if fields := strings.Fields(line); len(fields) > 5 && fields[1] == w.Topic {
				rows = append(rows, strings.Join(fields[3:6], " "))
			}
		}
		if slices.Sort(rows); !slices.Equal(rows, []string{"0 0 0", "0 0 0", "100 100 0"}) {
			t.Errorf("want offset 100 on one partition and no lag, got:\n%s", table)
		}

		// With nothing to do, --until-end need not even join, so this run is given one more record.
		w.Load(1, func(int) *kgo.Record { return kgo.KeyStringRecord("test", "goodbye") })
		w.Start("--until-end").AwaitExit()
		w.Start("--until-end").AwaitExit()
		w.Verdict()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(got, append(want, "goodbye")) {
			t.Errorf("handled %q", got)
		}
	})
}

func TestPlainJavaConsumerTakesOverAndGivesBack(t *testing.T) {
	t.Parallel()
	together(t, protocols, func(t *testing.T, protocol string) {
		const records, byJava = 6000, 1500
		var pace brake
		var stuck atomic.Bool
		cluster := harness.Shared(t)
		w := witness.New(t, cluster, witness.Options{Partitions: 3, Answer: func(r witness.Request) witness.Reply {
			// These keep each committed offset far below what has finished.
			if stuck.Load() && r.Offset == 100 {
				return witness.Reply{Status: http.StatusInternalServerError}
			}
			return witness.Reply{Delay: pace.delay(r, 0)}
		}})
		w.Load(records, overKeys(200))

		stuck.Store(true)
		pace.at(1000)
		first := w.Start("--protocol", protocol)
		w.AwaitHandled(1000)
		first.Stop()
		stuck.Store(false)
		pace.release()

		w.AwaitPoll()
		left, before := w.Committed(), w.Counts()
		java := w.StartPlain(func(m *witness.Member) *harness.Process {
			return harness.StartJava(t, "testdata/PlainConsumer.java", cluster.Bootstrap(), w.Group, protocol, w.Topic, m.URL, fmt.Sprint(byJava))
		})
		java.AwaitExit()
		w.AwaitPoll()
		given, after := w.Committed(), w.Counts()
		var moved int64
		for partition, offset := range given {
			moved += offset - left[partition]
		}
		if moved != java.Deliveries() || moved < byJava || after.Handled == records {
			t.Errorf("Java handled %d records and moved the group from %v to %v; %d are handled", java.Deliveries(), left, given, after.Handled)
		}

		w.Start("--protocol", protocol)
		w.Verdict()
		t.Logf("Spout handled %d and left %v; Java took %d and left %v", before.Handled, left, java.Deliveries(), given)
	})
}

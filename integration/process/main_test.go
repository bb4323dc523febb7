// Package process tests the spout binary from outside, on the embedded broker and on Kafka.
package process

import (
	"fmt"
	"hash/fnv"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/witness"
	"github.com/spout/spout/internal/embedded"
)

func TestMain(m *testing.M) { harness.Main(m) }

var protocols = []string{"classic", "consumer"}

// together runs subtests at once, whatever -parallel says, because they mostly wait.
func together(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var wg sync.WaitGroup
	for _, name := range names {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	wg.Wait()
}

func onBothBrokers(t *testing.T, test func(*testing.T, *harness.Cluster)) {
	together(t, []string{"embedded", "kafka"}, func(t *testing.T, name string) {
		if name == "kafka" {
			test(t, harness.Shared(t))
		} else {
			test(t, &harness.Cluster{Brokers: startEmbedded(t, embedded.Config{}).Addrs()})
		}
	})
}

func startEmbedded(t *testing.T, cfg embedded.Config) *embedded.Broker {
	t.Helper()
	// The same as scripts/kafka, so that a killed member is soon missed.
	cfg.BrokerConfigs = map[string]string{"group.consumer.session.timeout.ms": "6000"}
	broker, err := embedded.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	return broker
}

func overKeys(keys int) func(int) *kgo.Record {
	return func(i int) *kgo.Record {
		return kgo.KeyStringRecord(fmt.Sprintf("key-%d", i%keys), fmt.Sprintf("record %d", i))
	}
}

// flaky fails one attempt in twenty, the same ones in every run.
func flaky(r witness.Request) int {
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, r.Attempt, string(r.Value))
	if hash.Sum32()>>8%20 == 0 {
		return http.StatusInternalServerError
	}
	return 0
}

// A brake slows the endpoint to a trickle past a number of records, so that work
// is left for a test's later steps however long the earlier ones take.
type brake struct{ from atomic.Int64 }

func (b *brake) at(handled int) { b.from.Store(int64(handled)) }

func (b *brake) release() { b.from.Store(1 << 62) }

func (b *brake) delay(r witness.Request, usual time.Duration) time.Duration {
	if int64(r.Handled) >= b.from.Load() {
		return 400 * time.Millisecond
	}
	return usual
}

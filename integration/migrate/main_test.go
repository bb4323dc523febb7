package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func place(partition, offset int) string { return fmt.Sprintf("%d/%d", partition, offset) }

// fill writes n records to a partition, and returns the places of those with the value "leave".
func fill(t *testing.T, kafka *harness.Cluster, topic string, partition, n int, leave func(offset int) bool) (left []string) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte("finish")}
		if leave(i) {
			records[i].Value, left = []byte("leave"), append(left, place(partition, i))
		}
	}
	client := kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err := client.ProduceSync(harness.Context(t), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	return left
}

// expectRun runs the group to the end, and fails unless exactly the wanted records arrive.
func expectRun(t *testing.T, kafka *harness.Cluster, group, topic string, want []string, flags ...string) {
	t.Helper()
	var mu sync.Mutex
	var got []string
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, r.Header.Get("Spout-Partition")+"/"+r.Header.Get("Spout-Offset"))
	}))
	defer endpoint.Close()
	kafka.Spout(t, append([]string{"run", "--group", group, "--topic", topic, "--http", endpoint.URL, "--until-end"}, flags...)...)
	mu.Lock()
	defer mu.Unlock()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%d records arrived, want %d: %v", len(got), len(want), got[:min(len(got), 20)])
	}
}

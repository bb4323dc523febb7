package telemetry_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/services"
)

func TestThePostgresExampleAddsEachPaymentOnceThroughAKill(t *testing.T) {
	t.Parallel()
	const accounts, half = 20, 500
	binary := harness.Build(t, filepath.Join(harness.Root(), "examples", "postgres"))
	cluster, database := harness.Shared(t), services.Postgres(t)
	topic, group, addr := cluster.Topic(t, 3), harness.Name(t), harness.Addr(t)
	cluster.CreateTopic(t, topic+".dead", 1)

	var balances [accounts]int
	pay := func() {
		records := make([]*kgo.Record, half)
		for i := range records {
			account := i % accounts
			balances[account] += i
			records[i] = &kgo.Record{Key: fmt.Append(nil, account), Value: fmt.Appendf(nil, `{"account": "%02d", "cents": %d}`, account, i)}
		}
		cluster.Produce(t, topic, records...)
	}
	start := func() *harness.Process {
		cmd := exec.Command(binary, "-brokers", cluster.Bootstrap(), "-group", group, "-topic", topic, "-instance", "one", "-listen", addr)
		cmd.Env = []string{"DATABASE_URL=" + database.URL}
		process := harness.StartProcess(t, cmd)
		awaitOK(t, addr, "/readyz")
		return process
	}

	service := start()
	pay()
	harness.Wait(t, "the first payments", func() bool { return scrapeOf(t, addr).sum("spout_records_total") > 0 })
	service.Kill()
	pay()
	cluster.Produce(t, topic, &kgo.Record{Value: []byte("not JSON")}, &kgo.Record{Value: []byte(`{"cents": 5}`)}, &kgo.Record{Key: []byte("tombstone")})
	service = start()
	harness.Wait(t, "every record to be committed", func() bool { return scrapeOf(t, addr).sum("spout_partition_committed_offset") == 2*half+3 })
	s := scrapeOf(t, addr)
	if dead, filtered := s.sum("spout_records_total", "outcome=dead_lettered"), s.sum("spout_records_total", "outcome=filtered"); dead != 2 || filtered != 1 {
		t.Errorf("%d records are dead letters and %d were filtered, want 2 and 1", dead, filtered)
	}
	service.Signal(t, syscall.SIGTERM)
	service.Output(t)

	got := strings.Fields(database.Client(t, "-Atc", "SELECT cents FROM balances ORDER BY account"))
	if fmt.Sprint(got) != fmt.Sprint(balances) {
		t.Errorf("the balances are %v, want %v", got, balances)
	}
}

// Package languages tests "spout run" with programs and libraries that are not ours, on Kafka.
package languages

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const orders, customers = 10_000, 200

type entry struct {
	ID, Customer   string
	Amount, Worker int
}

// ledger is the file that an example writes.
type ledger string

func (l ledger) entries(t *testing.T) (entries []entry) {
	data, _ := os.ReadFile(string(l))
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			// A write that crosses a page can be cut short by SIGKILL. It was not acked.
			if err := json.Unmarshal(line[max(0, bytes.LastIndexByte(line, '{')):], &e); err != nil {
				t.Fatalf("%q: %v", line, err)
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func (l ledger) length() int {
	data, _ := os.ReadFile(string(l))
	return bytes.Count(data, []byte("\n"))
}

// check wants every order, each customer's in sequence. A customer may go back
// after a crash, but never skip ahead of the order before.
func (l ledger) check(t *testing.T) {
	entries, last, ids, amounts := l.entries(t), map[string]int{}, map[string]int{}, map[int]bool{}
	for _, e := range entries {
		previous, seen := last[e.Customer]
		if !seen {
			previous = e.Amount%customers - customers
		}
		if e.Customer != customer(e.Amount) || e.Amount > previous+customers {
			t.Fatalf("%+v came after %d", e, previous)
		}
		if amount, seen := ids[e.ID]; seen && amount != e.Amount {
			t.Fatalf("%+v has the idempotency key of %d", e, amount)
		}
		last[e.Customer], ids[e.ID], amounts[e.Amount] = e.Amount, e.Amount, true
	}
	if len(amounts) != orders || len(ids) != orders {
		t.Errorf("%d of %d orders, under %d idempotency keys", len(amounts), orders, len(ids))
	}
	t.Logf("%d orders, %d repeated", len(amounts), len(entries)-len(amounts))
}

func customer(order int) string { return fmt.Sprint("cüstomer ", order%customers) }

// throughKills runs an example, killing first what writes the ledger and then Spout.
// The rate leaves work for each step, and a last record is poison.
func throughKills(t *testing.T, l ledger, killWorker func(), spoutKilled func(), destination ...string) {
	kafka := harness.Shared(t)
	topic, dead := kafka.Topic(t, 4), kafka.Topic(t, 1)
	var records []*kgo.Record
	for i := range orders {
		records = append(records, kgo.KeyStringRecord(customer(i), fmt.Sprintf(`{"amount":%d}`, i)))
	}
	kafka.Produce(t, topic, append(records, kgo.KeyStringRecord("poison", "{"))...)
	args := func(more ...string) []string {
		return slices.Concat([]string{"run", "--brokers", kafka.Bootstrap(), "--group", topic, "--topic", topic, "--dlq", dead,
			"--instance-id", "only", "--commit-interval", "200ms"}, more, destination)
	}
	first := harness.StartProcess(t, exec.Command(harness.Binary(t), args("--rate", "1000")...))
	harness.Wait(t, "the first orders", func() bool { return l.length() >= 1500 })
	killWorker()
	killed := l.length()
	harness.Wait(t, "more orders", func() bool { return l.length() >= killed+1500 })
	first.Kill()
	spoutKilled()
	if n := l.length(); n >= orders {
		t.Fatalf("%d orders were done before Spout was killed", n)
	}
	harness.StartProcess(t, exec.Command(harness.Binary(t), args("--until-end")...)).Output(t)
	l.check(t)
	letters := kafka.Spout(t, "read", dead, "--until-end", "--json")
	if n := strings.Count(letters, "\n"); n == 0 || strings.Count(letters, `"key":"poison"`) != n || !strings.Contains(letters, "not an order") {
		t.Errorf("want only the poison as a dead letter: %s", letters)
	}
}

// awaitDeath takes a zombie for dead, since a container's first process may not reap.
func awaitDeath(t *testing.T, pid int) {
	harness.Wait(t, fmt.Sprint("the end of process ", pid), func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
	})
}

func TestThePythonWorkerLosesNothingThroughKills(t *testing.T) {
	t.Parallel()
	l := ledger(filepath.Join(t.TempDir(), "ledger"))
	throughKills(t, l, func() {
		entries := l.entries(t)
		if err := syscall.Kill(entries[len(entries)-1].Worker, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
	}, func() {
		workers := map[int]bool{}
		for _, e := range l.entries(t) {
			workers[e.Worker] = true
		}
		for pid := range workers {
			awaitDeath(t, pid)
		}
		if len(workers) != 3 {
			t.Errorf("%d workers ran, want two and one replacement", len(workers))
		}
	}, "--workers", "2", "--outstanding", "16", "--", "python3", filepath.Join(harness.Root(), "examples/python/worker.py"), string(l))
}

func TestTheNodeEndpointLosesNothingThroughKills(t *testing.T) {
	t.Parallel()
	l, addr := ledger(filepath.Join(t.TempDir(), "ledger")), harness.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	start := func() *harness.Process {
		return harness.StartProcess(t, exec.Command("node", filepath.Join(harness.Root(), "examples/node/server.mjs"), string(l), port))
	}
	server := start()
	throughKills(t, l, func() {
		server.Kill()
		start()
	}, func() {}, "--http", "http://"+addr+"/orders")
}

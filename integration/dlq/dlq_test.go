package dlq_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/reader"
)

func TestMain(m *testing.M) { harness.Main(m) }

type fixture struct {
	*harness.Cluster
	t                      *testing.T
	source, dead, receipts string
}

func setUp(t *testing.T, sourceConfigs ...string) fixture {
	c := harness.Shared(t)
	return fixture{c, t, c.Topic(t, 3, sourceConfigs...), c.Topic(t, 2, "max.message.bytes=4000000"), harness.Name(t)}
}

func (f fixture) letter(n int, value []byte) *kgo.Record {
	record := &kgo.Record{Topic: f.source, Partition: int32(n % 10 % 3), Offset: int64(n), Key: fmt.Append(nil, n%10), Value: value}
	return letter.New(f.dead, record, letter.Origin{Group: "billing", Error: fmt.Sprint("cause ", n%3), Attempts: 1, FailedAt: time.Now()})
}

func (f fixture) fail(count int) {
	records := make([]*kgo.Record, count)
	for n := range records {
		records[n] = f.letter(n, fmt.Append(nil, n))
	}
	f.Produce(f.t, f.dead, records...)
}

func (f fixture) startReplay(flags ...string) *harness.Process {
	return f.StartSpout(f.t, append([]string{"dlq", "replay", f.dead, "--receipts-topic", f.receipts, "--json", "--execute"}, flags...)...)
}

func (f fixture) replay(flags ...string) int {
	f.t.Helper()
	var report struct{ Letters int }
	if err := json.Unmarshal([]byte(f.startReplay(flags...).Output(f.t)), &report); err != nil {
		f.t.Fatal(err)
	}
	return report.Letters
}

// arrivals counts the distinct values in the source topic, and all of them.
func (f fixture) arrivals() (distinct, total int) {
	f.t.Helper()
	r, err := reader.Open(harness.Context(f.t), f.Client(f.t), reader.Config{Topic: f.source, To: reader.Latest()})
	if err != nil {
		f.t.Fatal(err)
	}
	defer r.Close()
	seen := map[string]bool{}
	for record, err := range r.All(harness.Context(f.t)) {
		if err != nil {
			f.t.Fatal(err)
		}
		if want := int32(record.Key[0]-'0') % 3; record.Partition != want {
			f.t.Fatalf("key %s is in partition %d, not %d", record.Key, record.Partition, want)
		}
		seen[string(record.Value)] = true
		total++
	}
	return len(seen), total
}

func TestRunsWithDifferentFiltersSendEachLetterOnce(t *testing.T) {
	f := setUp(t)
	f.fail(900)
	got := fmt.Sprint(f.replay("--error", "cause 1"), f.replay("--key", "4"), f.replay(), f.replay())
	if distinct, total := f.arrivals(); got != "300 60 540 0" || distinct != 900 || total != 900 {
		t.Errorf("the runs sent %s, and %d letters arrived as %d records", got, distinct, total)
	}
	if out := f.Spout(t, "dlq", "list", f.dead, "--receipts-topic", f.receipts); !strings.Contains(out, "900 letters, 900 replayed") {
		t.Error(out)
	}
}

func TestAKilledReplayLosesNothing(t *testing.T) {
	const count, batch = 30_000, 500
	f := setUp(t)
	f.fail(count)
	watcher := f.Client(t, kgo.ConsumeTopics(f.source))
	first := f.startReplay()
	if err := watcher.PollFetches(harness.Context(t)).Err(); err != nil {
		t.Fatal(err)
	}
	first.Kill()
	rest := f.replay()
	distinct, total := f.arrivals()
	t.Logf("the second run sent %d letters, and %d arrived twice", rest, total-distinct)
	if distinct != count || total > count+batch {
		t.Errorf("%d of %d letters arrived, as %d records", distinct, count, total)
	}
}

func TestOnlyTheTopicsOwnLimitStopsALargeLetter(t *testing.T) {
	f := setUp(t, "max.message.bytes=2000000")
	client := f.Client(t, kgo.ProducerBatchMaxBytes(4_000_000))
	err := client.ProduceSync(harness.Context(t), f.letter(0, make([]byte, 1_500_000)), f.letter(0, make([]byte, 3_000_000)), f.letter(0, nil)).FirstErr()
	if err != nil {
		t.Fatal(err)
	}
	p := f.startReplay()
	code := p.Wait(t)
	if _, total := f.arrivals(); code != 1 || total != 2 || !strings.Contains(p.Stderr(), "raise its max.message.bytes") {
		t.Errorf("exit %d, %d arrived: %s", code, total, p.Stderr())
	}
}

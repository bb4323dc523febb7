package offsets_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/offsets"
)

func wantCauses(t *testing.T, admin *offsets.Admin, group string, want ...string) offsets.Diagnosis {
	t.Helper()
	d := must(admin.Why(t.Context(), group))
	var got []string
	for _, f := range d.Findings {
		if got = append(got, string(f.Cause)); f.Partition != nil {
			got[len(got)-1] += " " + f.Partition.Label()
		}
	}
	if !slices.Equal(got, want) || d.ReadErr != nil {
		t.Fatalf("%s: found %q (%v), want %q", group, got, d.ReadErr, want)
	}
	return d
}

func TestWhyNamesEachCause(t *testing.T) {
	c, admin := start(t)
	c.Produce(&kgo.Record{Topic: "old"})

	c.Commit("stopped", 2, 99, 0)
	wantCauses(t, admin, "stopped", "out-of-range orders:0", "out-of-range orders:1", "no-members")

	c.Commit("done", 100, 20)
	c.Join("done")
	wantCauses(t, admin, "done")

	c.Commit("running", 40)
	c.CommitRaw("running", kadm.Offset{Topic: "old"})
	c.Join("running")
	d := wantCauses(t, admin, "running", "unassigned old:0", "no-commit orders:1", "behind orders:0")
	if first := d.Findings[2].Records[0]; string(first.Value) != "v40" || !first.Timestamp.Equal(grouptest.At(40)) {
		t.Errorf("the first record that waits is %+v", first)
	}

	metadata := c.Checkpoint("moved", 0, stuck)
	c.CommitRaw("moved", kadm.Offset{Topic: "orders", At: 21, Metadata: metadata})
	c.Checkpoint("moved", 1, checkpoint.Checkpoint{Offset: 5, Frontier: 2_000_000_000, Open: []checkpoint.Run{{From: 5, To: 6}}})
	wantCauses(t, admin, "moved", "no-members", "bad-checkpoint orders:0", "bad-checkpoint orders:1", "behind orders:0", "behind orders:1")
}

func TestWhyShowsFailingRecordsAndWhatWaitsBehindThem(t *testing.T) {
	c, admin := start(t)
	c.Checkpoint("g", 0, checkpoint.Checkpoint{
		Offset: 8, Frontier: 80,
		// The key of offset n is k<n mod 4>, and retention has taken 8.
		Open: []checkpoint.Run{{From: 8, To: 9}, {From: 20, To: 22}, {From: 24, To: 25}, {From: 28, To: 31}},
		Held: []checkpoint.Held{{Hash: checkpoint.KeyHash([]byte("k1")), From: 33, Waiting: 12}},
		Failures: []checkpoint.Failure{
			{Offset: 8, Attempts: 1, First: grouptest.At(1)},
			{Offset: 20, Attempts: 7, First: grouptest.At(5), Error: "card declined"},
			{Offset: 21, Attempts: 2, First: grouptest.At(6), Error: "timeout"},
		},
	})
	f := wantCauses(t, admin, "g", "out-of-range orders:0", "no-members", "failing orders:0").Findings[2]
	var got []string
	for _, r := range f.Records {
		got = append(got, fmt.Sprintf("%d %t %s=%s %d %q %d behind", r.Offset, r.Found, r.Key, r.Value, r.Attempts, r.Error, r.Behind))
	}
	want := []string{`8 false = 1 "" 0 behind`, `20 true k0=v20 7 "card declined" 2 behind`, `21 true k1=v21 2 "timeout" 13 behind`}
	if !slices.Equal(got, want) || !f.Records[1].FirstFailure.Equal(grouptest.At(5)) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhyTellsAnOpenTransactionFromItsMarker(t *testing.T) {
	c, admin := start(t)
	c.Commit("g", -1, 20)
	producer := c.NewClient(kgo.TransactionalID("payments-1"))
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: 1}).First())
	f := wantCauses(t, admin, "g", "no-members", "open-transaction orders:1").Findings[1]
	if f.Transaction == nil || f.Transaction.ID != "payments-1" {
		t.Errorf("the transaction is %+v", f.Transaction)
	}
	if err := producer.EndTransaction(t.Context(), kgo.TryAbort); err != nil {
		t.Fatal(err)
	}
	wantCauses(t, admin, "g", "no-members", "only-markers orders:1")
}

package offsets_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/store/file"
)

func openStore(t *testing.T) *file.Store {
	s, err := file.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAStoreThatIsDownIsNotAnEmptyOne(t *testing.T) {
	c, down := grouptest.Start(t), openStore(t)
	c.Commit("g", 0)
	if err := down.Close(); err != nil {
		t.Fatal(err)
	}
	kafka := offsets.New(c.Client)
	admin := kafka.WithStore(down, offsets.StoreOptions{})
	_, describe := admin.Describe(t.Context(), "g")
	_, reset := admin.PlanReset(t.Context(), "g", offsets.ToLatest(), offsets.Selection{Topic: grouptest.Topic})
	_, copyTo := admin.PlanCopyFrom(t.Context(), kafka, "g", "g")
	_, copyFrom := kafka.PlanCopyFrom(t.Context(), admin, "g", "g")
	_, cause := down.Load(t.Context(), "g")
	for i, err := range []error{describe, reset, copyTo, copyFrom} {
		if err == nil || errors.Unwrap(err) == nil || errors.Unwrap(err).Error() != cause.Error() {
			t.Errorf("call %d: %v, want %v", i, err, cause)
		}
	}
}

func TestAMirrorCanBeCopiedButNotChanged(t *testing.T) {
	c := grouptest.Start(t)
	c.Fill(0, 10)
	mirror := checkpoint.At(3)
	mirror.Mirror = true
	c.Checkpoint("g", 0, mirror)
	kafka, scope := offsets.New(c.Client), offsets.Selection{Topic: grouptest.Topic}

	_, reset := kafka.PlanReset(t.Context(), "g", offsets.ToLatest())
	_, imported := kafka.PlanImport(t.Context(), "g", []offsets.Commit{{TopicPartition: offsets.TopicPartition{Topic: grouptest.Topic}, Offset: 5}})
	c.Checkpoint("other", 0, checkpoint.At(5))
	_, overwritten := kafka.PlanCopy(t.Context(), "other", "g")
	for _, err := range []error{reset, imported, overwritten} {
		if err == nil || !strings.Contains(err.Error(), "--store") {
			t.Errorf("changing the mirror: %v", err)
		}
	}
	if err := kafka.Apply(t.Context(), must(kafka.PlanCopy(t.Context(), "g", "copy"))); err != nil {
		t.Fatal(err)
	}
	if from := must(kafka.PlanReset(t.Context(), "copy", offsets.ToLatest())).Changes[0].From; from.Offset != 3 {
		t.Errorf("the copy is at %d, want 3", from.Offset)
	}

	stored := kafka.WithStore(openStore(t), offsets.StoreOptions{})
	if err := stored.Apply(t.Context(), must(stored.PlanReset(t.Context(), "g", offsets.ToOffset(7), scope))); err != nil {
		t.Fatalf("with the store: %v", err)
	}
	if to := must(kafka.PlanCopy(t.Context(), "g", "copy")).Changes[0].To; to.Offset != 7 {
		t.Errorf("the mirror is at %d, want 7", to.Offset)
	}
	if _, err := kafka.PlanReset(t.Context(), "g", offsets.ToLatest()); err == nil {
		t.Error("after a reset in the store, its mirror could be changed")
	}
}

// lastWord lets a former owner save just before each claim.
type lastWord struct{ spout.Store }

func (s lastWord) Claim(ctx context.Context, group, topic string, partition int32) (spout.Claim, error) {
	former, err := s.Store.Claim(ctx, group, topic, partition)
	if err == nil {
		err = s.Save(ctx, former, spout.Checkpoint{Topic: topic, Partition: partition, Offset: 3})
	}
	if err != nil {
		return spout.Claim{}, err
	}
	return s.Store.Claim(ctx, group, topic, partition)
}

func TestASaveJustBeforeTheClaimMakesThePlanStale(t *testing.T) {
	c := grouptest.Start(t)
	c.Fill(0, 10)
	admin := offsets.New(c.Client).WithStore(lastWord{openStore(t)}, offsets.StoreOptions{})
	plan, err := admin.PlanReset(t.Context(), "g", offsets.ToLatest(), offsets.Selection{Topic: grouptest.Topic, Partitions: []int32{0}})
	if err != nil {
		t.Fatal(err)
	}
	if err := admin.Apply(t.Context(), plan); !errors.Is(err, offsets.ErrStalePlan) {
		t.Errorf("Apply: %v", err)
	}
	if g, err := admin.Describe(t.Context(), "g"); err != nil || g.Partitions[0].Offset != 3 {
		t.Errorf("%v: %+v", err, g.Partitions)
	}
}

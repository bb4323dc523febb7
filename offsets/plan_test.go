package offsets_test

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/offsets"
)

var orders = offsets.Selection{Topic: grouptest.Topic}

// start has offsets 10 to 99 in partition 0, 0 to 19 in partition 1, and none in partition 2.
func start(t *testing.T) (*grouptest.Cluster, *offsets.Admin) {
	c := grouptest.Start(t)
	c.Fill(0, 100)
	c.Fill(1, 20)
	c.Trim(0, 10)
	return c, offsets.New(c.NewClient())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func apply(t *testing.T, admin *offsets.Admin, plan *offsets.Plan) {
	t.Helper()
	if err := admin.Apply(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// stuck leaves 20, 24 and everything from 80 on open: 22 records of a log that ends at 100.
var stuck = checkpoint.Checkpoint{Offset: 20, Frontier: 80, Open: []checkpoint.Run{{From: 20, To: 21}, {From: 24, To: 25}}}

func TestResetTargetsStayInsideTheLog(t *testing.T) {
	c, admin := start(t)
	for name, tc := range map[string]struct {
		to    offsets.Target
		want  []int64
		clamp offsets.Clamp // of partition 1
	}{
		"earliest":                   {offsets.ToEarliest(), []int64{10, 0, 0}, offsets.NotClamped},
		"latest":                     {offsets.ToLatest(), []int64{100, 20, 0}, offsets.NotClamped},
		"current":                    {offsets.ToCurrent(), []int64{50, 5, 0}, offsets.NotClamped},
		"offset":                     {offsets.ToOffset(30), []int64{30, 20, 0}, offsets.PastEnd},
		"negative offset":            {offsets.ToOffset(-1), []int64{10, 0, 0}, offsets.BeforeStart},
		"largest shift":              {offsets.ShiftBy(math.MaxInt64), []int64{100, 20, 0}, offsets.PastEnd},
		"smallest shift":             {offsets.ShiftBy(math.MinInt64), []int64{10, 0, 0}, offsets.BeforeStart},
		"time after the last record": {offsets.ToTime(grouptest.At(60)), []int64{60, 20, 0}, offsets.AfterLastRecord},
		"time that reads as latest":  {offsets.ToTime(time.UnixMilli(-1)), []int64{10, 0, 0}, offsets.NotClamped},
	} {
		c.Commit(name, 50, 5, 0)
		plan := must(admin.PlanReset(t.Context(), name, tc.to, orders))
		c.Expect(name, 50, 5, 0)
		apply(t, admin, plan)
		c.Expect(name, tc.want...)
		if got := plan.Changes[1].Clamp; got != tc.clamp || plan.Creates {
			t.Errorf("%s: clamp %q, creates %t", name, got, plan.Creates)
		}
	}
}

func TestResetRefusals(t *testing.T) {
	c, admin := start(t)
	c.Commit("g", 50)
	refused := func(text, group string, to offsets.Target, scope ...offsets.Selection) {
		t.Helper()
		_, err := admin.PlanReset(t.Context(), group, to, scope...)
		wantError(t, err, text)
	}
	refused("orders:1 has no committed offset to shift", "g", offsets.ShiftBy(1), orders)
	refused(`topic "nope" does not exist`, "g", offsets.ToLatest(), offsets.Selection{Topic: "nope"})
	refused("no partition 3", "g", offsets.ToLatest(), offsets.Selection{Topic: "orders", Partitions: []int32{3}})
	refused("no committed offsets", "new", offsets.ToLatest())
	refused("no target", "g", offsets.Target{})
	refused("name is empty", "", offsets.ToLatest(), orders)
}

func TestPreviewCountsWhatTheCheckpointKnows(t *testing.T) {
	c, admin := start(t)
	c.Checkpoint("g", 0, stuck)
	for _, tc := range []struct {
		to                offsets.Target
		repeated, skipped int64
		drops             bool
	}{
		{offsets.ToCurrent(), 0, 0, false},
		{offsets.ShiftBy(0), 58, 0, true},
		{offsets.ShiftBy(1), 58, 1, true},
		{offsets.ToEarliest(), 68, 0, true},
		{offsets.ToOffset(90), 0, 12, false},
	} {
		got := must(admin.PlanReset(t.Context(), "g", tc.to)).Changes[0]
		if got.Repeated != tc.repeated || got.Skipped != tc.skipped || got.DropsCheckpoint != tc.drops {
			t.Errorf("%v: repeats %d, skips %d, drops %t", tc, got.Repeated, got.Skipped, got.DropsCheckpoint)
		}
	}

	held := stuck
	held.Held = []checkpoint.Held{{Hash: 7, From: 40, Waiting: 10}}
	c.Checkpoint("g", 0, held)
	if got := must(admin.PlanReset(t.Context(), "g", offsets.ToOffset(60))).Changes[0]; got.Repeated != 15 || got.Skipped != 7 || !got.Estimated {
		t.Errorf("half of a held key's records: repeats %d, skips %d", got.Repeated, got.Skipped)
	}

	c.Commit("lost", 2)
	if got := must(admin.PlanReset(t.Context(), "lost", offsets.ToEarliest())).Changes[0]; got.Skipped != 0 {
		t.Errorf("the reset is blamed for %d records that retention took", got.Skipped)
	}
}

func undoThroughFile(t *testing.T, admin *offsets.Admin, plan *offsets.Plan) (*offsets.Plan, error) {
	t.Helper()
	var file bytes.Buffer
	if err := offsets.WriteSnapshot(&file, plan.Undo()); err != nil {
		t.Fatal(err)
	}
	return admin.PlanImport(t.Context(), plan.Group, must(offsets.ReadCommits(&file)))
}

func TestUndoRestoresEveryChangeExactly(t *testing.T) {
	c, admin := start(t)
	c.Commit("other", 30, -1, 0)
	for name, plan := range map[string]func(string) (*offsets.Plan, error){
		"reset": func(g string) (*offsets.Plan, error) {
			return admin.PlanReset(t.Context(), g, offsets.ToLatest(), orders)
		},
		"copy":  func(g string) (*offsets.Plan, error) { return admin.PlanCopy(t.Context(), "other", g) },
		"topic": func(g string) (*offsets.Plan, error) { return admin.PlanDelete(t.Context(), g, orders) },
		"group": func(g string) (*offsets.Plan, error) { return admin.PlanDelete(t.Context(), g) },
	} {
		c.Checkpoint(name, 0, stuck)
		c.CommitRaw(name, kadm.Offset{Topic: "orders", Partition: 1, At: 999, LeaderEpoch: 4, Metadata: "foreign <é>"})
		before := c.Stored(name)
		change := must(plan(name))
		apply(t, admin, change)
		if reflect.DeepEqual(c.Stored(name), before) {
			t.Errorf("%s changed nothing", name)
		}
		apply(t, admin, must(undoThroughFile(t, admin, change)))
		if after := c.Stored(name); !reflect.DeepEqual(after, before) {
			t.Errorf("%s and its undo turned %v into %v", name, before, after)
		}
	}
}

func TestUndoDeletesAGroupThatTheResetCreated(t *testing.T) {
	_, admin := start(t)
	plan := must(admin.PlanReset(t.Context(), "new", offsets.ToEarliest(), orders))
	if !plan.Creates {
		t.Error("the plan does not say that it creates the group")
	}
	apply(t, admin, plan)
	apply(t, admin, must(undoThroughFile(t, admin, plan)))
	if _, err := admin.Describe(t.Context(), "new"); !errors.Is(err, offsets.ErrGroupNotFound) {
		t.Errorf("after the undo: %v", err)
	}
}

func TestUndoRefusesARecreatedTopic(t *testing.T) {
	c, admin := start(t)
	c.Commit("g", 50)
	plan := must(admin.PlanReset(t.Context(), "g", offsets.ToEarliest()))
	must(c.Kadm.DeleteTopic(t.Context(), "orders"))
	must(c.Kadm.CreateTopic(t.Context(), 3, 1, nil, "orders"))
	_, err := undoThroughFile(t, admin, plan)
	wantError(t, err, "created again")
}

func TestCopyCarriesCheckpointsFromARunningGroup(t *testing.T) {
	c, admin := start(t)
	metadata := c.Checkpoint("from", 0, stuck)
	c.Join("from")
	c.Commit("to", 99, 7)
	c.CommitRaw("to", kadm.Offset{Topic: "old"})
	apply(t, admin, must(admin.PlanCopy(t.Context(), "from", "to")))
	c.Expect("to", 20, -1, -1)
	if stored := c.Stored("to"); stored["orders"][0].Metadata != metadata || len(stored["old"]) != 1 {
		t.Errorf("the copy left %v", stored)
	}
	_, err := admin.PlanCopy(t.Context(), "from", "to", offsets.Selection{Topic: "old"})
	wantError(t, err, `on topic "old"`)
	_, err = admin.PlanCopy(t.Context(), "absent", "to")
	wantError(t, err, "no such group")
}

func TestActiveGroupIsRefusedEvenIfItStartsAfterThePlan(t *testing.T) {
	for name, opts := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			c, admin := start(t)
			c.Commit("g", 50, 5)
			plan := must(admin.PlanReset(t.Context(), "g", offsets.ToLatest()))
			id, _ := c.Join("g", opts...).GroupMetadata()

			_, planErr := admin.PlanReset(t.Context(), "g", offsets.ToLatest())
			_, deleteErr := admin.PlanDelete(t.Context(), "g", orders)
			for _, err := range []error{planErr, deleteErr, admin.Apply(t.Context(), plan)} {
				if active, ok := errors.AsType[*offsets.ActiveGroupError](err); !ok || len(active.Members) != 1 {
					t.Errorf("got %v", err)
				}
				wantError(t, err, id)
			}
			c.Expect("g", 50, 5, -1)
		})
	}
}

func TestPlanGoesStaleWhenSomethingCommits(t *testing.T) {
	c, admin := start(t)
	c.Commit("g", 50)
	reset, deletion := must(admin.PlanReset(t.Context(), "g", offsets.ToLatest(), orders)), must(admin.PlanDelete(t.Context(), "g"))
	c.Commit("g", -1, 6)
	for _, plan := range []*offsets.Plan{reset, deletion} {
		if err := admin.Apply(t.Context(), plan); !errors.Is(err, offsets.ErrStalePlan) {
			t.Errorf("got %v", err)
		}
	}
	c.Expect("g", 50, 6, -1)
}

func TestChangeThatFailsHalfwayIsPutBack(t *testing.T) {
	c, admin := start(t)
	c.Commit("from", 70)
	c.Commit("to", 50, 5)
	// The copy writes partition 0, and then removes partition 1.
	c.Cluster().ControlKey(int16(kmsg.OffsetDelete), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetDeleteResponse)
		response.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return response, nil, true
	})
	wantError(t, admin.Apply(t.Context(), must(admin.PlanCopy(t.Context(), "from", "to"))), "none has changed")
	c.Expect("to", 50, 5, -1)
}

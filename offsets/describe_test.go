package offsets_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/offsets"
)

func TestDescribeJoinsMembersCommitsAndLogs(t *testing.T) {
	for kind, opts := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(kind, func(t *testing.T) {
			c, admin := start(t)
			c.Checkpoint("g", 0, stuck)
			c.CommitRaw("g", kadm.Offset{Topic: "orders", Partition: 1, At: 15, Metadata: "another client's"})
			c.Join("g", opts...)

			g := must(admin.Describe(t.Context(), "g"))
			if g.Type != kind || !g.Active() || len(g.Members) != 1 || len(g.Members[0].Assignment) != 3 || g.Lag() != 85 || g.Unfinished() != 27 {
				t.Errorf("lag %d and %d unfinished in %+v", g.Lag(), g.Unfinished(), g.Listing)
			}
			var got []string
			for _, p := range g.Partitions {
				got = append(got, fmt.Sprint(p.Offset, p.Start, p.End, p.Lag, p.Unfinished, " ", p.Owner.ClientID))
			}
			if want := []string{"20 10 100 80 22 worker", "15 0 20 5 -1 worker", "-1 0 0 -1 -1 worker"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestBrokersWithoutBatchedRequestsOrTopicIDs(t *testing.T) {
	c, _ := start(t)
	c.Commit("g", 50)
	c.Commit("h", 60)
	admin := offsets.New(c.NewClient(kgo.MaxVersions(kversion.V2_6_0())))
	groups := must(admin.DescribeMany(t.Context(), []string{"g", "h"}))
	if err := admin.LoadTimeLag(t.Context(), groups...); err != nil || groups[0].Lag() != 50 || !groups[1].Partitions[0].Oldest.Equal(grouptest.At(60)) {
		t.Errorf("%+v, %v", groups, err)
	}
	apply(t, admin, must(admin.PlanReset(t.Context(), "g", offsets.ShiftBy(-1))))
	c.Expect("g", 49, -1, -1)
}

func TestDescribeWaitsForACoordinatorThatIsNotReady(t *testing.T) {
	c, _ := start(t)
	c.Commit("g", 50)
	refusals := 0
	c.Cluster().ControlKey(int16(kmsg.FindCoordinator), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if refusals++; refusals > 4 {
			return nil, nil, false
		}
		c.Cluster().KeepControl()
		response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		response.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{Key: "g", ErrorCode: kerr.CoordinatorNotAvailable.Code}}
		return response, nil, true
	})
	if g, err := offsets.New(c.NewClient(kgo.RequestRetries(0))).Describe(t.Context(), "g"); err != nil || g.Lag() != 50 {
		t.Errorf("lag %d, %v", g.Lag(), err)
	}
}

type requestCounter struct{ atomic.Int64 }

func (c *requestCounter) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	c.Add(1)
}

func TestManyGroupsShareTheirRequests(t *testing.T) {
	c, _ := start(t)
	names := []string{"absent"}
	for i := range 90 {
		names = append(names, fmt.Sprintf("g%02d", i))
		c.Commit(names[i+1], int64(10+i))
	}
	var requests requestCounter
	admin := offsets.New(c.NewClient(kgo.WithHooks(&requests)))
	groups := must(admin.DescribeMany(t.Context(), names))
	if err := admin.LoadTimeLag(t.Context(), groups...); err != nil {
		t.Fatal(err)
	}
	if n := requests.Load(); n > 40 {
		t.Errorf("%d requests for %d groups", n, len(names))
	}
	if !errors.Is(groups[0].Err, offsets.ErrGroupNotFound) {
		t.Errorf("the absent group has the error %v", groups[0].Err)
	}
	for i, g := range groups[1:] {
		if g.Lag() != int64(90-i) || g.TimeLag() != g.At.Sub(grouptest.At(10+i)) {
			t.Errorf("%s: lag %d since %v", g.Name, g.Lag(), g.Partitions[0].Oldest)
		}
	}
}

func TestTimeLagReadsBatchesLargerThanAFetch(t *testing.T) {
	c := grouptest.Start(t)
	producer := c.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for partition := range int32(3) {
		record := &kgo.Record{Topic: "orders", Partition: partition, Value: make([]byte, 200_000), Timestamp: grouptest.At(int(partition))}
		must(producer.ProduceSync(t.Context(), record).First())
	}
	c.Commit("g", 0, 0, 0)
	admin := offsets.New(c.Client)
	g := must(admin.Describe(t.Context(), "g"))
	if err := admin.LoadTimeLag(t.Context(), g); err != nil {
		t.Fatal(err)
	}
	for i, p := range g.Partitions {
		if !p.Oldest.Equal(grouptest.At(i)) {
			t.Errorf("%s has waited since %v", p.Label(), p.Oldest)
		}
	}
}

func TestTrendCountsRecordsFinishedAboveTheCommit(t *testing.T) {
	at := func(second int64, end, unfinished int64) offsets.Group {
		return offsets.Group{At: time.Unix(second, 0), Partitions: []offsets.Partition{{End: end, Lag: end, Unfinished: unfinished}}}
	}
	total, _ := at(10, 1100, 600).Since(at(0, 1000, 900))
	if left, closing := total.CatchUp(); total.Produced != 10 || total.Finished != 40 || !closing || left != 20*time.Second {
		t.Errorf("%+v catches up in %v", total, left)
	}
	total, _ = at(10, 1100, 950).Since(at(0, 1000, 900))
	if _, closing := total.CatchUp(); closing {
		t.Errorf("%+v is falling behind", total)
	}
}

package topology

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/topology"
)

func TestRecordStaysOpenUntilKafkaTakesItsValue(t *testing.T) {
	cluster := harness.Shared(t)
	in, edge, admin := cluster.Topic(t, 1), cluster.Topic(t, 1, "max.message.bytes=20"), cluster.Admin(t)
	cluster.Produce(t, in, &kgo.Record{Value: []byte("value")})
	g := new(topology.Graph)
	values := topology.Source(g, "read", in, topology.Options{}, func(_ context.Context, r *spout.Record, emit func(string)) error {
		emit(string(r.Value))
		return nil
	})
	var arrived atomic.Int32
	topology.Sink(g, "sink", topology.Options{}, func(context.Context, string) error { arrived.Add(1); return nil }).
		Repartition(values, edge, strings.ToUpper)
	steps, err := topology.New(spout.Config{
		Brokers: cluster.Brokers, Group: harness.Name(t), UntilEnd: true, MaxBackoff: 100 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}, g)
	check(t, err)
	ctx, result := harness.Context(t), make(chan error, 1)
	go func() { result <- steps.Run(ctx) }()

	harness.Wait(t, "the record to be stuck, and the fix named", func() bool {
		for _, p := range steps.Status().Partitions {
			if p.Topic == in && p.Committed == 0 && len(p.Stuck) == 1 && p.Stuck[0].Attempts > 1 {
				return strings.Contains(p.Stuck[0].Error, "raise its max.message.bytes")
			}
		}
		return false
	})
	_, err = admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "max.message.bytes"}}, edge)
	check(t, err)
	if check(t, <-result); arrived.Load() != 1 {
		t.Errorf("the value arrived %d times", arrived.Load())
	}
}

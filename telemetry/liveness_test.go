package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
)

// pastTheLimit is longer than the runtime may be stuck.
const pastTheLimit = 150 * time.Second

// inVirtualTime runs a consumer of a few records, with a broker and a network on the clock of synctest.
func inVirtualTime(t *testing.T, cfg spout.Config, handle spout.HandlerFunc) (*kfake.Cluster, http.Handler) {
	t.Helper()
	var network kfake.VirtualNetwork
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.ListenFn(network.Listen))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.Dialer(network.DialContext))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	for key := range byte(20) {
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: []byte{key}}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}

	cfg.Brokers, cfg.Group, cfg.Topics = cluster.ListenAddrs(), "g", []string{"t"}
	cfg.KafkaOptions, cfg.Logger = []kgo.Opt{kgo.Dialer(network.DialContext)}, slog.New(slog.DiscardHandler)
	consumer, err := spout.New(cfg, handle)
	if err != nil {
		t.Fatal(err)
	}
	routes := NewHandler("g", consumer)
	expect(t, routes, "/healthz", 200, "ok")
	expect(t, routes, "/readyz", 503, "not in the group yet")
	stopped := make(chan error)
	go func() { stopped <- consumer.Run(t.Context()) }()
	t.Cleanup(func() {
		<-stopped
		expect(t, routes, "/healthz", 503, "stopped")
	})
	time.Sleep(10 * time.Second)
	return cluster, routes
}

func TestLivenessHoldsWhileTheDownstreamOrKafkaIsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, routes := inVirtualTime(t, spout.Config{Timeout: spout.Forever}, func(ctx context.Context, r *spout.Record) error {
			if r.Offset == 0 {
				<-ctx.Done()
			}
			return spout.Unavailable(errors.New("down"))
		})
		time.Sleep(pastTheLimit)
		expect(t, routes, "/metrics", 200, `spout_breaker_open{group="g",topic="t"} 1`)
		expect(t, routes, "/healthz", 200, "ok")
		expect(t, routes, "/readyz", 200, "ok")

		cluster.Close()
		for range 30 {
			time.Sleep(pastTheLimit / 15)
			expect(t, routes, "/healthz", 200, "ok")
		}
		expect(t, routes, "/readyz", 503, "waiting")
	})
}

func TestLivenessFailsWhileTheRuntimeIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, release := context.WithCancel(t.Context())
		defer release()
		key := func(r *spout.Record) []byte {
			<-stuck.Done()
			return r.Key
		}
		_, routes := inVirtualTime(t, spout.Config{Key: key}, func(context.Context, *spout.Record) error { return nil })
		expect(t, routes, "/healthz", 200, "ok")
		time.Sleep(pastTheLimit)
		expect(t, routes, "/healthz", 503, "stuck taking in records")
		expect(t, routes, "/readyz", 503, "stuck taking in records")

		release()
		time.Sleep(time.Second)
		expect(t, routes, "/healthz", 200, "ok")
	})
}

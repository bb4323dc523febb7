package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/internal/rig"
	"github.com/spout/spout/topology"
)

// trial is one measured process.
type trial struct {
	Name, Topic string
	Records     int64
	Topology    bool
	Pending     int // Config.Concurrency
}

func (t trial) Label() string { return t.Name }

type consumer interface {
	Run(context.Context) error
	Status() spout.Status
}

// measure times from before the client is made until the last record has been handled.
func measure(ctx context.Context, t trial) (r rig.Result, err error) {
	ctx, done := context.WithTimeout(ctx, 10*time.Minute)
	defer done()
	var handled atomic.Int64
	began := time.Now()
	handle := func(context.Context, *spout.Record) error {
		if handled.Add(1) == t.Records {
			r.Records, r.Elapsed = t.Records, time.Since(began)
			done()
		}
		return nil
	}
	cfg := spout.Config{Brokers: rig.Seeds(), Group: "bench-" + rand.Text(), Concurrency: t.Pending, Logger: rig.Logger()}
	var c consumer
	if t.Topology {
		c, err = topology.New(cfg, threeSteps(t.Topic, handle))
	} else {
		cfg.Topics = []string{t.Topic}
		c, err = spout.New(cfg, spout.HandlerFunc(handle))
	}
	if err == nil {
		err = c.Run(ctx)
	}
	if err == nil && c.Status().Counts.Acked != t.Records {
		err = fmt.Errorf("acked %d of %d records", c.Status().Counts.Acked, t.Records)
	}
	return r, err
}

// threeSteps passes each record on from a source through two steps to a third, over a queue each time.
func threeSteps(topic string, last func(context.Context, *spout.Record) error) *topology.Graph {
	pass := func(_ context.Context, r *spout.Record, emit func(*spout.Record)) error {
		emit(r)
		return nil
	}
	g := new(topology.Graph)
	source := topology.Source(g, "source", topic, topology.Options{}, pass)
	first := topology.Step(g, "first", topology.Options{}, pass).Shuffle(source)
	second := topology.Step(g, "second", topology.Options{}, pass).Shuffle(first)
	topology.Sink(g, "third", topology.Options{}, last).Shuffle(second)
	return g
}

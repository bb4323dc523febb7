package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/internal/rig"
)

// trial copies one topic to another.
type trial struct {
	client        *kgo.Client
	input, output string
	exactlyOnce   bool
}

// measure times from the first handler, which leaves out joining the group, until
// the last record is committed. It fails unless each record gave one output.
func (t trial) measure(ctx context.Context) (perSecond float64, err error) {
	var first sync.Once
	var began time.Time
	c, err := spout.New(spout.Config{
		Brokers: rig.Seeds(), Group: t.output, Topics: []string{t.input}, Concurrency: *concurrency, ExactlyOnce: t.exactlyOnce, UntilEnd: true,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}, spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error {
		first.Do(func() { began = time.Now() })
		time.Sleep(*work)
		if t.exactlyOnce {
			return spout.Emit(ctx, spout.Output{Topic: t.output, Key: r.Key, Value: r.Value})
		}
		return t.client.ProduceSync(ctx, &kgo.Record{Topic: t.output, Key: r.Key, Value: r.Value}).FirstErr()
	}))
	if err != nil {
		return 0, err
	}
	if err := c.Run(ctx); err != nil {
		return 0, err
	}
	return float64(*records) / time.Since(began).Seconds(), t.checkOutputs(ctx)
}

func (t trial) checkOutputs(ctx context.Context) error {
	outputs := 0
	c, err := spout.New(spout.Config{
		Brokers: rig.Seeds(), Group: t.output + "-check", Topics: []string{t.output}, Concurrency: 1, UntilEnd: true, Logger: slog.New(slog.DiscardHandler),
	}, spout.HandlerFunc(func(context.Context, *spout.Record) error {
		outputs++
		return nil
	}))
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil || outputs == *records {
		return err
	}
	return fmt.Errorf("%d records gave %d outputs", *records, outputs)
}

// Command transactions measures exactly-once into Kafka against at-least-once,
// where the same handler has its output acknowledged before it returns:
//
//	go -C bench run ./transactions -brokers localhost:9092
//
// The two take turns on one backlog, each time as a new group. Topics are deleted at the end.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/bench/internal/rig"
)

const (
	partitions = 3
	keys       = 10_000
	valueBytes = 100
	target     = 0.7
)

var (
	records     = flag.Int("records", 60_000, "records in each trial")
	concurrency = flag.Int("concurrency", 64, "handlers at once")
	work        = flag.Duration("handler", 10*time.Millisecond, "how long the handler waits")
)

func main() { rig.Main(run) }

func run(ctx context.Context) error {
	if min(*records, *concurrency) < 1 {
		return errors.New("-records and -concurrency must be 1 or more")
	}
	// A handler that waits for its own write would be slowed by lingering.
	client, err := kgo.NewClient(kgo.SeedBrokers(rig.Seeds()...), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	input := rig.Backlog{Records: *records, Keys: keys, Partitions: partitions, Value: rig.Noise(valueBytes)}
	return input.With(ctx, func(topic string) error { return compare(ctx, client, topic) })
}

func compare(ctx context.Context, client *kgo.Client, input string) error {
	names := [2]string{"at least once", "exactly once"}
	var rates [2][]float64
	var ratios []float64
	for round := range 1 + *rig.Rounds {
		var rate [2]float64
		for i, name := range names {
			err := rig.Backlog{Partitions: partitions}.With(ctx, func(output string) (err error) {
				rate[i], err = trial{client: client, input: input, output: output, exactlyOnce: i == 1}.measure(ctx)
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if round > 0 {
			rates[0], rates[1], ratios = append(rates[0], rate[0]), append(rates[1], rate[1]), append(ratios, rate[1]/rate[0])
		}
	}
	for i, name := range names {
		fmt.Printf("%-14s %s records/s\n", name, rig.Spread("%.0f", rates[i]))
	}
	fmt.Printf("ratio          %s; the target is %.2f\n", rig.Spread("%.2f", ratios), target)
	return nil
}

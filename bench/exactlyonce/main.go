// Exactlyonce measures what exactly-once costs and gains, on 3 partitions. It needs running servers:
//
//	scripts/kafka start
//	go -C bench run ./exactlyonce -postgres "$(scripts/postgres start)"
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/internal/rig"
)

const (
	partitions = 3
	keys       = 3000
)

var (
	postgres    = flag.String("postgres", "postgres://spout@127.0.0.1:15432/postgres?sslmode=disable", "a scratch database")
	records     = flag.Int("records", 30_000, "records in each of Spout's trials")
	concurrency = flag.Int("concurrency", 64, "Spout's handlers")
	handlerTime = flag.Duration("handler", 10*time.Millisecond, "how long the handler waits")
)

func main() {
	rig.Main(func(ctx context.Context) error {
		if min(*records, *concurrency) < 1 {
			return errors.New("-records and -concurrency must be 1 or more")
		}
		return compareSQL(ctx)
	})
}

// trial consumes the n records of a topic, and marks the clock as each handler begins and ends.
type trial func(ctx context.Context, topic string, n int, clock *stopwatch) error

type contender struct {
	name    string
	records int
	run     trial
}

// stopwatch spans the first mark to the last, which leaves out joining the group.
type stopwatch struct {
	mu          sync.Mutex
	first, last time.Time
}

func (s *stopwatch) mark() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = time.Now(); s.first.IsZero() {
		s.first = s.last
	}
}

// compare alternates the two, and prints the ratio of their rates.
func compare(ctx context.Context, baseline, ours contender) error {
	var ratios []float64
	for range *rig.Rounds {
		var rates [2]float64
		for i, c := range []contender{baseline, ours} {
			var err error
			if rates[i], err = measure(ctx, c); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			fmt.Printf("%-42s %7.0f records/s\n", c.name, rates[i])
		}
		ratios = append(ratios, rates[1]/rates[0])
	}
	fmt.Println("ratio:", rig.Spread("%.2f", ratios))
	return nil
}

func measure(ctx context.Context, c contender) (perSecond float64, err error) {
	client, err := connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	admin, topic := kadm.NewClient(client), "spout-bench-"+rand.Text()
	if _, err := admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return 0, err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic) }()
	input := make([]*kgo.Record, c.records)
	for i := range input {
		input[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: []byte(strconv.Itoa(i % keys)), Value: make([]byte, 100)}
	}
	if err := client.ProduceSync(ctx, input...).FirstErr(); err != nil {
		return 0, err
	}
	var clock stopwatch
	if err := c.run(ctx, topic, c.records, &clock); err != nil {
		return 0, err
	}
	return float64(c.records) / clock.last.Sub(clock.first).Seconds(), nil
}

func connect(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(rig.Seeds()...))...)
}

func config(topic string) spout.Config {
	return spout.Config{Brokers: rig.Seeds(), Group: topic, Topics: []string{topic}, Concurrency: *concurrency, UntilEnd: true}
}

// Exactlyonce measures what exactly-once costs and gains, on 3 partitions. It needs running servers:
//
//	scripts/kafka start
//	go -C bench run ./exactlyonce -postgres "$(scripts/postgres start)" sql
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
)

const (
	partitions = 3
	keys       = 3000
)

var (
	brokers     = flag.String("brokers", "localhost:9092", "the cluster's bootstrap list")
	postgres    = flag.String("postgres", "postgres://spout@127.0.0.1:15432/postgres?sslmode=disable", "a scratch database")
	records     = flag.Int("records", 30_000, "records in each of Spout's trials")
	rounds      = flag.Int("rounds", 3, "trials of each contender")
	concurrency = flag.Int("concurrency", 64, "Spout's handlers")
	handlerTime = flag.Duration("handler", 10*time.Millisecond, "how long the handler waits")
)

var comparisons = map[string]func(context.Context) error{"sql": compareSQL}

func main() {
	flag.Parse()
	run := comparisons[flag.Arg(0)]
	if run == nil || flag.NArg() != 1 {
		log.Fatalf("after the flags, name one of %v", slices.Sorted(maps.Keys(comparisons)))
	}
	if min(*records, *rounds, *concurrency) < 1 {
		log.Fatal("-records, -rounds and -concurrency must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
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
	for range *rounds {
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
	slices.Sort(ratios)
	fmt.Printf("ratio: median %.2f, from %.2f to %.2f\n", ratios[len(ratios)/2], ratios[0], ratios[len(ratios)-1])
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
	return kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(*brokers, ",")...))...)
}

func config(topic string) spout.Config {
	return spout.Config{Brokers: strings.Split(*brokers, ","), Group: topic, Topics: []string{topic}, Concurrency: *concurrency, UntilEnd: true}
}

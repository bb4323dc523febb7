// Command transactions measures exactly-once into Kafka against at-least-once,
// where the same handler has its output acknowledged before it returns:
//
//	go -C bench run ./transactions -brokers localhost:9092
//
// The two take turns on one backlog, each time as a new group. Topics are deleted at the end.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 3
	keys       = 10_000
	valueBytes = 100
	target     = 0.7
)

var (
	brokers     = flag.String("brokers", "localhost:9092", "comma-separated brokers")
	records     = flag.Int("records", 60_000, "records in each trial")
	rounds      = flag.Int("rounds", 5, "trials of each kind, after one that warms the broker up")
	concurrency = flag.Int("concurrency", 64, "handlers at once")
	work        = flag.Duration("handler", 10*time.Millisecond, "how long the handler waits")
)

func seeds() []string { return strings.Split(*brokers, ",") }

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if min(*records, *rounds, *concurrency) < 1 {
		return errors.New("-records, -rounds and -concurrency must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// A handler that waits for its own write would be slowed by lingering.
	client, err := kgo.NewClient(kgo.SeedBrokers(seeds()...), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	return withTopic(ctx, client, func(topic string) error {
		input := make([]*kgo.Record, *records)
		for i := range input {
			input[i] = &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(i % keys)), Value: make([]byte, valueBytes)}
			rand.Read(input[i].Value)
		}
		if err := client.ProduceSync(ctx, input...).FirstErr(); err != nil {
			return err
		}
		return compare(ctx, client, topic)
	})
}

// withTopic creates a topic, calls use, and deletes it.
func withTopic(ctx context.Context, client *kgo.Client, use func(topic string) error) error {
	admin, topic := kadm.NewClient(client), "bench-"+rand.Text()[:10]
	if _, err := admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic) }()
	return use(topic)
}

func compare(ctx context.Context, client *kgo.Client, input string) error {
	names := [2]string{"at least once", "exactly once"}
	var rates [2][]float64
	var ratios []float64
	for round := range 1 + *rounds {
		var rate [2]float64
		for i, name := range names {
			err := withTopic(ctx, client, func(output string) (err error) {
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
		median, least, most := spread(rates[i])
		fmt.Printf("%-14s %7.0f records/s (%.0f to %.0f)\n", name, median, least, most)
	}
	median, least, most := spread(ratios)
	fmt.Printf("ratio          %7.2f (%.2f to %.2f); the target is %.2f\n", median, least, most, target)
	return nil
}

func spread(values []float64) (median, least, most float64) {
	slices.Sort(values)
	return values[len(values)/2], values[0], values[len(values)-1]
}

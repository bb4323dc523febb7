// Command metrics measures what metrics cost a consumer whose handler is empty:
//
//	go -C bench run ./metrics -brokers localhost:9092
//
// A consumer that nobody watches takes turns with one that is scraped over HTTP
// far more often than Prometheus would. Each trial has a new group, and the
// scraper's own work counts against it. The topic is deleted at the end.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	brokers    = flag.String("brokers", "localhost:9092", "comma-separated brokers")
	rounds     = flag.Int("rounds", 7, "trials of each kind")
	records    = flag.Int64("records", 3_000_000, "records of 100 bytes, over 10,000 keys")
	partitions = flag.Int("partitions", 8, "partitions of the topic")
	interval   = flag.Duration("interval", 100*time.Millisecond, "time between scrapes")
)

func seeds() []string { return strings.Split(*brokers, ",") }

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *rounds < 1 || *records < 2 || *interval <= 0 {
		log.Fatal("want at least 1 round, 2 records and an interval above 0")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	topic := "bench-" + rand.Text()[:10]
	cl, err := kgo.NewClient(kgo.SeedBrokers(seeds()...), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer cl.Close()
	admin := kadm.NewClient(cl)
	if _, err := admin.CreateTopic(ctx, int32(*partitions), -1, nil, topic); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic) }()
	value, first := make([]byte, 100), kgo.AbortingFirstErrPromise(cl)
	for i := int64(0); i < *records && ctx.Err() == nil; i++ {
		cl.Produce(ctx, &kgo.Record{Key: fmt.Appendf(nil, "key-%d", i%10_000), Value: value}, first.Promise())
	}
	if err := first.Err(); err != nil {
		return err
	}
	return compare(ctx, topic)
}

func compare(ctx context.Context, topic string) error {
	if _, err := trial(ctx, topic, false); err != nil { // to warm the broker and the heap
		return err
	}
	var bare, watched, ratios []float64
	scrapes := 0
	for round := range *rounds {
		results := map[bool]result{}
		for _, scraped := range []bool{round%2 == 0, round%2 == 1} {
			r, err := trial(ctx, topic, scraped)
			if err != nil {
				return err
			}
			results[scraped] = r
		}
		bare, watched = append(bare, results[false].rate), append(watched, results[true].rate)
		ratios = append(ratios, results[true].rate/results[false].rate)
		scrapes += results[true].scrapes
	}
	fmt.Printf("no metrics          %s records/s\n", spread("%.0f", bare))
	fmt.Printf("scraped each %-6v %s records/s, %d scrapes in all\n", *interval, spread("%.0f", watched), scrapes)
	fmt.Printf("scraped / no metrics, by round: %s; the target is above 0.90\n", spread("%.3f", ratios))
	return nil
}

// spread gives the median and the range.
func spread(format string, values []float64) string {
	slices.Sort(values)
	return fmt.Sprintf(format+" ("+format+" to "+format+")", values[len(values)/2], values[0], values[len(values)-1])
}

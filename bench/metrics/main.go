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
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/spout/spout/bench/internal/rig"
)

var (
	records    = flag.Int64("records", 3_000_000, "records of 100 bytes, over 10,000 keys")
	partitions = flag.Int("partitions", 8, "partitions of the topic")
	interval   = flag.Duration("interval", 100*time.Millisecond, "time between scrapes")
)

func main() {
	rig.Main(func(ctx context.Context) error {
		if *records < 2 || *interval <= 0 {
			return errors.New("want at least 2 records and an interval above 0")
		}
		backlog := rig.Backlog{Records: int(*records), Keys: 10_000, Partitions: int32(*partitions), Value: rig.Noise(100)}
		return backlog.With(ctx, func(topic string) error { return compare(ctx, topic) })
	})
}

func compare(ctx context.Context, topic string) error {
	if _, err := trial(ctx, topic, false); err != nil { // to warm the broker and the heap
		return err
	}
	var bare, watched, ratios []float64
	scrapes := 0
	for round := range *rig.Rounds {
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
	fmt.Printf("no metrics          %s records/s\n", rig.Spread("%.0f", bare))
	fmt.Printf("scraped each %-6v %s records/s, %d scrapes in all\n", *interval, rig.Spread("%.0f", watched), scrapes)
	fmt.Printf("scraped / no metrics, by round: %s; the target is above 0.90\n", rig.Spread("%.3f", ratios))
	return nil
}

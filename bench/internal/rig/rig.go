// Package rig is what the benchmarks share: flags, topics, trials in processes of their own, and figures.
package rig

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
)

// The flags of every benchmark.
var (
	Brokers = flag.String("brokers", "localhost:9092", "comma-separated brokers")
	Rounds  = flag.Int("rounds", 5, "trials of each kind")
)

// Seeds are the brokers.
func Seeds() []string { return strings.Split(*Brokers, ",") }

// Logger prints errors only.
func Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
}

// Main parses the flags and calls run, whose context an interrupt ends.
func Main(run func(context.Context) error) {
	flag.Parse()
	log.SetFlags(0)
	if *Rounds < 1 {
		log.Fatal("-rounds must be 1 or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Median is the middle value, or the higher of two.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Spread gives the median and the range, each in that format.
func Spread(format string, values []float64) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", Median(values), slices.Min(values), slices.Max(values))
}

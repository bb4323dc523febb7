// Command runtime measures the consumer against real Kafka:
//
//	go -C bench run ./runtime -brokers localhost:9092 [slow] [empty] [memory] [stuck]
//
// Each trial is a process of its own with a new group, and trials that are
// compared take turns. Topics are deleted at the end.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
)

var (
	brokers = flag.String("brokers", "localhost:9092", "comma-separated brokers")
	rounds  = flag.Int("rounds", 5, "trials of each kind")
	profile = flag.String("profile", "", "folder for a CPU profile of each kind of trial")
	child   = flag.String("trial", "", "run this one trial, given as JSON (for internal use)")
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *child != "" {
		return runTrial(ctx, *child)
	}
	benchmarks := map[string]func(context.Context) error{"slow": slowHandler, "empty": emptyHandler, "memory": backlogMemory, "stuck": stuckKey}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"slow", "empty", "memory", "stuck"}
	}
	for _, name := range names {
		benchmark, ok := benchmarks[name]
		if !ok {
			return fmt.Errorf("no benchmark is called %q", name)
		}
		fmt.Printf("\n== %s\n", name)
		if err := benchmark(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

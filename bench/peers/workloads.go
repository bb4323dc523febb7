package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spout/spout/bench/peers/internal/load"
	"github.com/spout/spout/bench/peers/internal/report"
)

// kind is a way to run a trial.
type kind struct {
	run      func(*trial, context.Context) error
	headline report.Metric
	// live records are produced during the trial, into a topic of its own.
	live bool
}

var (
	backlog = kind{run: (*trial).backlog, headline: report.Rate}
	cost    = kind{run: (*trial).backlog, headline: report.CPU}
	latency = kind{run: (*trial).latency, headline: report.P99, live: true}
	idle    = kind{run: (*trial).idle, headline: report.IdleCPU, live: true}
	restart = kind{run: (*trial).restart, headline: report.StayingPause, live: true}
)

type workload struct {
	name        string
	kind        kind
	shape       load.Shape
	concurrency int // 0 is each contender's default
	// box is how long a backlog is given, or how long a live trial is watched.
	box  time.Duration
	rate int // records a second if live, or halfLoad
	// always run in each round. To save time, once run only in the first, and rest only with -all.
	always, once, rest []string
}

const halfLoad = -1

var (
	loops      = []string{report.FranzGo, report.Sarama, report.KafkaGo, report.Watermill, report.Java}
	notFranzGo = report.Peers[1:]
)

func workloads() []workload {
	const ms, second = time.Millisecond, time.Second
	spout, withFranzGo := []string{report.Spout}, []string{report.Spout, report.FranzGo}
	withPeers := slices.Concat(spout, report.Peers)
	empty := func(records, keys, partitions, valueBytes int) load.Shape {
		return load.Shape{Records: records, Keys: keys, Partitions: partitions, ValueBytes: valueBytes, Spread: load.Random}
	}
	fixed := func(records, keys, partitions int, work time.Duration) load.Shape {
		return load.Shape{Records: records, Keys: keys, Partitions: partitions, ValueBytes: 100, LeastWork: work, MostWork: work}
	}
	all := []workload{{name: "empty", kind: backlog, shape: empty(5_000_000, 10_000, 8, 100), box: 3 * second, always: withPeers}}

	table := load.Shape{Records: 10_000, Partitions: 1, ValueBytes: 100, MostWork: 5 * ms}
	for _, keys := range report.KeyCounts {
		table.Keys = keys
		all = append(all, workload{name: report.KeysWorkload(keys), kind: backlog, shape: table, concurrency: 16, box: 2500 * ms, always: report.Contenders})
	}
	zipf := table
	zipf.Records, zipf.Spread = 8000, load.Zipf
	failures := fixed(400_000, 10_000, 8, 10*ms)
	failures.FailShare = 0.01

	return append(all, []workload{
		{name: "zipf", kind: backlog, shape: zipf, concurrency: 16, box: 4 * second, always: withPeers},
		{name: "partitions-1", kind: backlog, shape: empty(3_000_000, 10_000, 1, 100), box: 2 * second, always: withPeers},
		{name: "partitions-256", kind: backlog, shape: empty(3_000_000, 10_000, 256, 100), box: 2 * second, always: withPeers},

		{name: "scale-base", kind: cost, shape: empty(500_000, 10_000, 8, 100), box: 5 * second, always: withFranzGo, once: notFranzGo},
		{name: "scale-keys", kind: cost, shape: empty(500_000, 100_000, 8, 100), box: 5 * second, always: withFranzGo, once: notFranzGo},
		{name: "scale-partitions", kind: cost, shape: empty(500_000, 10_000, 80, 100), box: 5 * second, always: withFranzGo, once: notFranzGo},
		{name: "scale-backlog", kind: cost, shape: empty(5_000_000, 10_000, 8, 100), box: 5 * second, always: withFranzGo, once: notFranzGo},

		// Half of Spout's load is more than some peers can take.
		{name: "half-load", kind: latency, shape: fixed(0, 10_000, 8, 0), rate: halfLoad, box: 3 * second, always: withFranzGo, rest: notFranzGo},
		{name: "steady", kind: latency, shape: fixed(0, 10_000, 8, 0), rate: 2000, box: 2 * second, always: withPeers},
		{name: "idle", kind: idle, shape: fixed(0, 8, 8, 0), box: 4 * second, always: spout, once: report.Peers},
		{name: "restart", kind: restart, shape: fixed(0, 120, 12, ms), rate: 600, always: withFranzGo, once: notFranzGo},

		// These come last because a JVM keeps the memory that they make it take.
		{name: "values-100kb", kind: backlog, shape: empty(10_000, 10_000, 8, 100_000), box: 2 * second, always: withPeers},
		{name: "10ms", kind: backlog, shape: fixed(400_000, 10_000, 8, 10*ms), concurrency: 1000, box: 5 * second, always: report.Contenders},
		{name: "failures", kind: backlog, shape: failures, concurrency: 1000, box: 3 * second, always: report.Contenders},
		// This one runs to its end: a box would cut between waves of 10,000 records.
		{name: "100ms", kind: backlog, shape: fixed(500_000, 100_000, 8, 100*ms), concurrency: 10_000, box: 10 * second,
			always: []string{report.Spout, report.Goroutines}, once: report.Peers},
	}...)
}

func (w workload) scaled(by float64) workload {
	w.shape.Records = max(w.shape.Partitions, int(float64(w.shape.Records)*by))
	w.box = max(300*time.Millisecond, time.Duration(float64(w.box)*by))
	return w
}

// boxFor is short for a loop with a slow handler, whose rate is plain after a few records.
func (w workload) boxFor(contender string) time.Duration {
	if w.shape.MostWork > 0 && w.shape.Keys > 1 && w.shape.FailShare == 0 && slices.Contains(loops, contender) {
		return max(250*time.Millisecond, w.shape.MostWork*21/2)
	}
	return w.box
}

func (w workload) heading() report.Workload {
	s := w.shape
	about := fmt.Sprintf("%d records", s.Records)
	if w.kind.live {
		about = fmt.Sprintf("%d records a second", w.rate)
	}
	about += fmt.Sprintf(" of %d bytes; keys: %d, %s; partitions: %d; handler: ",
		s.ValueBytes, s.Keys, map[load.Spread]string{load.InTurn: "in turn", load.Random: "at random", load.Zipf: "by Zipf's law"}[s.Spread], s.Partitions)
	switch {
	case s.MostWork == 0:
		about += "empty"
	case s.LeastWork == s.MostWork:
		about += s.MostWork.String()
	default:
		about += fmt.Sprintf("%d to %v", s.LeastWork.Milliseconds(), s.MostWork)
	}
	if w.concurrency > 0 {
		about += fmt.Sprintf(", %d at once", w.concurrency)
	}
	if s.FailShare > 0 {
		about += fmt.Sprintf(", and %g%% fail once", 100*s.FailShare)
	}
	return report.Workload{Name: w.name, About: about + ".", Headline: w.kind.headline}
}

package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/topology"
)

// tally is how often each word came in one window.
type tally map[string]int

// newGraph counts the words of the text topic, and adds the counts to the counts topic.
func newGraph(client *kgo.Client, process string) *topology.Graph {
	g := new(topology.Graph)
	text := topology.Source(g, "text", topic("text"), topology.Options{}, read)
	words := topology.Step(g, "split", topology.Options{Parallelism: 2}, split).Shuffle(text)
	tallies := topology.Hold(g, "count", topology.Options{Parallelism: 2, Tick: 10 * time.Millisecond}, newCounter).
		Repartition(words, topic("words"), func(word string) string { return word })
	topology.Sink(g, "save", topology.Options{Parallelism: 2}, func(ctx context.Context, t tally) error {
		return save(ctx, client, process, t)
	}).Shuffle(tallies)
	return g
}

func read(_ context.Context, r *spout.Record, emit func(string)) error {
	emit(string(r.Value))
	return nil
}

func split(_ context.Context, text string, emit func(string)) error {
	for word := range strings.FieldsFuncSeq(text, isSpace) {
		emit(word)
	}
	return nil
}

// counter holds each word until its count is on its way, so a crash loses none.
type counter struct {
	out  *topology.Emitter[string, tally]
	held []*topology.Input[string]
}

func newCounter(_ int, out *topology.Emitter[string, tally]) topology.Holder[string] {
	return &counter{out: out}
}

func (c *counter) Receive(_ context.Context, word *topology.Input[string]) error {
	c.held = append(c.held, word)
	return nil
}

func (c *counter) Tick(context.Context) error {
	if len(c.held) == 0 {
		return nil
	}
	counts := tally{}
	for _, word := range c.held {
		counts[word.Value]++
	}
	c.out.Emit(counts, c.held...) // the words' records now wait for it to be saved
	for _, word := range c.held {
		word.Ack()
	}
	c.held = nil
	return nil
}

func save(ctx context.Context, client *kgo.Client, process string, t tally) error {
	records, by := make([]*kgo.Record, 0, len(t)), []kgo.RecordHeader{{Key: "counted-by", Value: []byte(process)}}
	for word, n := range t {
		records = append(records, &kgo.Record{Topic: topic("counts"), Key: []byte(word), Value: []byte(strconv.Itoa(n)), Headers: by})
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

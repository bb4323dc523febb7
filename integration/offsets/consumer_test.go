package offsets_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
)

func (k kafka) consumer(t *testing.T, group, topic string, untilEnd bool, handle spout.HandlerFunc) *spout.Consumer {
	t.Helper()
	c, err := spout.New(spout.Config{
		Brokers: k.Brokers, Group: group, Topics: []string{topic}, UntilEnd: untilEnd,
		CommitInterval: 100 * time.Millisecond, MaxBackoff: 200 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}, handle)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// finish runs a healthy consumer to the end, and returns the offsets that it was given.
func (k kafka) finish(t *testing.T, group, topic string) []int64 {
	t.Helper()
	var mu sync.Mutex
	var given []int64
	c := k.consumer(t, group, topic, true, func(_ context.Context, r *spout.Record) error {
		mu.Lock()
		defer mu.Unlock()
		given = append(given, r.Offset)
		return nil
	})
	if err := c.Run(harness.Context(t)); err != nil {
		t.Fatal(err)
	}
	slices.Sort(given)
	return given
}

func TestAStuckGroupIsExplainedAndSurvivesAResetAndItsUndo(t *testing.T) {
	k := newKafka(t)
	topic, group := k.Topic(t, 1), harness.Name(t)
	// Offset 13 fails, and the 18 later records of its key wait behind it.
	var records []*kgo.Record
	var open []int64
	for i := range int64(200) {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, "customer-%d", i%10), Value: fmt.Appendf(nil, "order %d", i)})
		if i >= 13 && i%10 == 3 {
			open = append(open, i)
		}
	}
	k.produce(t, records...)

	ctx, stop := context.WithCancel(harness.Context(t))
	defer stop()
	stuck, stopped := k.consumer(t, group, topic, false, func(_ context.Context, r *spout.Record) error {
		if r.Offset == 13 {
			return errors.New("card declined")
		}
		return nil
	}), make(chan error, 1)
	go func() { stopped <- stuck.Run(ctx) }()

	var why string
	harness.Eventually(t, "an explanation", func() error {
		p := k.StartSpout(t, "why", group)
		p.Wait(t)
		why = p.Stdout()
		for _, want := range []string{
			"Stable with 1 member and a lag of 187 records, of which 19 unfinished", "offset 13, key customer-3",
			"attempts, failing for", "error: card declined", "blocks: 18 later records", "value: order 13",
		} {
			if !strings.Contains(strings.Join(strings.Fields(why), " "), want) {
				return fmt.Errorf("no %q in:\n%s%s", want, why, p.Stderr())
			}
		}
		return nil
	})
	if stop(); <-stopped != nil {
		t.Fatal("the consumer did not stop cleanly")
	}

	clone := harness.Name(t)
	k.Spout(t, "groups", "copy", group, clone, "--execute")
	if given := k.finish(t, clone, topic); !slices.Equal(given, open) {
		t.Errorf("the copy was given %v, want %v", given, open)
	}

	// A reset does what its preview says, which also shows that a repeat would be seen.
	fixed := k.Spout(t, "groups", "reset", group, "--topic", topic, "--to-offset", "14", "--execute")
	if given := k.finish(t, group, topic); len(given) != 186 || !strings.Contains(fixed, "168 records to repeat and 1 to skip") {
		t.Errorf("the group was given %d records after:\n%s", len(given), fixed)
	}
	paste(t, undoCommand(t, fixed))

	paste(t, undoCommand(t, k.Spout(t, "groups", "reset", group, "--all-topics", "--to-earliest", "--execute")))
	runFix(t, why)
	if given := k.finish(t, group, topic); !slices.Equal(given, open[1:]) {
		t.Errorf("after a reset, its undo and the suggested skip the group was given %v, want %v", given, open[1:])
	}
}

// runFix executes the command that a report of "why" ends with.
func runFix(t *testing.T, report string) string {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(report), "\n")
	return paste(t, lines[len(lines)-1]+" --execute")
}

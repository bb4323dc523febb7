package topology_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/topology"
)

type arrival struct{ task, value int }

// tasks adds a step that notes which of its three tasks got what.
func (s *scene) tasks(name string, got *seen[arrival]) *topology.Node[int, nothing] {
	return topology.Hold(s.g, name, options{Parallelism: 3}, func(task int, _ *topology.Emitter[int, nothing]) topology.Holder[int] {
		return holder[int]{receive: func(in *topology.Input[int]) error {
			got.add(arrival{task, in.Value})
			in.Ack()
			return nil
		}}
	})
}

func TestGroupings(t *testing.T) {
	s := newScene(t)
	const values, tasks, keys = 600, 3, 100
	var shuffled, keyed, everywhere, first seen[arrival]
	numbers := s.numbers()
	s.tasks("shuffle", &shuffled).Shuffle(numbers)
	s.tasks("by key", &keyed).ByKey(numbers, func(n int) string { return strconv.Itoa(n % keys) })
	s.tasks("broadcast", &everywhere).Broadcast(numbers)
	s.tasks("global", &first).Global(numbers)
	s.count(values)
	s.finish()

	if len(shuffled.counts) != values || len(keyed.counts) != values || len(everywhere.counts) != tasks*values || len(first.counts) != values {
		t.Fatalf("got %d, %d, %d and %d values", len(shuffled.counts), len(keyed.counts), len(everywhere.counts), len(first.counts))
	}
	var load, keyLoad [tasks]int
	for a := range shuffled.counts {
		load[a.task]++
	}
	for a := range keyed.counts {
		if keyLoad[a.task]++; keyed.counts[arrival{a.task, a.value % keys}] != 1 {
			t.Errorf("%d went to another task than the first of its key", a.value)
		}
	}
	for task := range tasks {
		if load[task] != values/tasks || keyLoad[task] == 0 {
			t.Errorf("task %d got %d by shuffle and %d by key", task, load[task], keyLoad[task])
		}
	}
	for a := range first.counts {
		if a.task != 0 {
			t.Fatalf("global sent %d to task %d", a.value, a.task)
		}
	}
	if got := s.step("broadcast"); got.Acked != tasks*values || got.Latency.Count != tasks*values || got.Open != 0 || got.Queued != 0 {
		t.Errorf("status: %+v", got)
	}
	if got := s.step("numbers"); got.Acked != values || got.Emitted != values {
		t.Errorf("status: %+v", got)
	}
}

func TestBranchesAndMerges(t *testing.T) {
	s := newScene(t)
	label := func(name string, from topology.Stream[int]) topology.Stream[string] {
		return topology.Step(s.g, name, options{}, func(_ context.Context, n int, emit func(string)) error {
			emit(fmt.Sprint(name, n))
			return nil
		}).Shuffle(from)
	}
	numbers := s.numbers()
	even := topology.Where(numbers, func(n int) bool { return n%2 == 0 })
	other := topology.Source(s.g, "other", "other", options{}, func(_ context.Context, r *spout.Record, emit func(string)) error {
		emit(string(r.Value))
		return nil
	})
	var got seen[string]
	topology.Sink(s.g, "merge", options{Parallelism: 2}, func(_ context.Context, text string) error { got.add(text); return nil }).
		Shuffle(label("even", even)).Global(label("big", topology.Where(even, func(n int) bool { return n > 2 }))).Shuffle(other)
	s.count(5)
	s.Produce("other", "k", "text")
	s.finish()
	if want := "map[big4:1 even0:1 even2:1 even4:1 text:1]"; fmt.Sprint(got.counts) != want {
		t.Errorf("got %v, want %s", got.counts, want)
	}
}

func TestPendingRecordsAreCapped(t *testing.T) {
	s := newScene(t)
	s.cfg.Concurrency = 10
	next := handOver(s, s.numbers())
	s.count(200)
	s.start()
	var open []*topology.Input[int]
	for n := range 200 {
		if open = append(open, next()); len(open) == 10 {
			if taken := s.step("numbers").Emitted; taken > int64(n+1) {
				t.Fatalf("%d records were taken with %d finished", taken, n-9)
			}
			open[0].Ack()
			open = open[1:]
		}
	}
	for _, in := range open {
		in.Ack()
	}
	s.awaitCommit(200)
}

func TestFullQueueHoldsBackWhatFeedsIt(t *testing.T) {
	s := newScene(t)
	const values, queue, gathered = 20_000, 10, 2 * 256
	var emitted, handled atomic.Int64
	flood := topology.Step(s.g, "flood", options{}, func(_ context.Context, _ int, emit func(int)) error {
		for i := range values {
			if emit(i); emitted.Add(1)-handled.Load() > queue+gathered {
				return spout.Permanent(errors.New("too far ahead"))
			}
		}
		return nil
	}).Shuffle(s.numbers())
	gate := make(chan nothing)
	topology.Sink(s.g, "slow", options{Queue: queue}, func(context.Context, int) error {
		<-gate
		handled.Add(1)
		return nil
	}).Shuffle(flood)
	s.count(1)
	s.start()
	s.await("a full queue", func() bool { return s.step("slow").Queued == queue })
	close(gate)
	s.awaitCommit(1)
	if counts := s.Status().Counts; handled.Load() != values || counts.Failed != 0 {
		t.Errorf("handled %d, with %+v", handled.Load(), counts)
	}
}

func TestCallThatHangsHoldsUpNoOtherValue(t *testing.T) {
	s := newScene(t)
	const records, hangs = 3000, 2000 // by which time tasks take many at once
	gate := make(chan nothing)
	hang := topology.Step(s.g, "hang", options{Parallelism: 2}, func(_ context.Context, n int, emit func(int)) error {
		if emit(n); n == hangs {
			<-gate
		}
		return nil
	}).Shuffle(s.numbers())
	topology.Sink(s.g, "sink", options{}, func(context.Context, int) error { return nil }).Shuffle(hang)
	s.count(records)
	s.start()
	s.await("all the others", func() bool { return s.Status().Counts.Acked == records-1 && s.step("sink").Acked == records })
	s.awaitCommit(hangs)
	close(gate)
	s.awaitCommit(records)
}

func TestValuesOfAFailedRecordAreDropped(t *testing.T) {
	s := newScene(t)
	var calls int
	topology.Sink(s.g, "sink", options{}, func(context.Context, int) error {
		if calls++; calls == 1 {
			return errors.New("no")
		}
		return nil
	}).Shuffle(s.fanOut())
	s.Produce("in", "a", "100")
	s.start()
	s.await("the rest to be dropped", func() bool { return s.step("sink").Dropped == 99 && s.step("sink").Acked == 100 })
	s.awaitCommit(1)
}

// batches adds a step that acks what it holds at each tick.
func (s *scene) batches(tick time.Duration) {
	topology.Hold(s.g, "batch", options{Tick: tick}, func(int, *topology.Emitter[int, nothing]) topology.Holder[int] {
		var held []*topology.Input[int]
		return holder[int]{
			receive: func(in *topology.Input[int]) error { held = append(held, in); return nil },
			tick: func() error {
				for _, in := range held {
					in.Ack()
				}
				held = nil
				return nil
			},
		}
	}).Shuffle(s.numbers())
}

func TestTickFlushes(t *testing.T) {
	s := newScene(t)
	s.batches(5 * time.Millisecond)
	s.count(1000)
	if counts := s.finish(); counts.Acked != 1000 || counts.Failed != 0 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestStopFlushesWithoutWaitingForTheTick(t *testing.T) {
	s := newScene(t)
	s.cfg.Timeout = spout.Forever
	s.batches(time.Hour)
	s.count(7)
	stop := s.start()
	s.await("all to be held", func() bool { return s.step("batch").Open == 7 })
	if err := stop(); err != nil || s.Committed("group", "in")[0] != 7 {
		t.Errorf("got %v at offset %v", err, s.Committed("group", "in"))
	}
}

func TestRunNamesAStepThatIgnoresItsContext(t *testing.T) {
	s := newScene(t)
	s.cfg.Drain = spout.None
	gate := make(chan nothing)
	defer close(gate)
	topology.Sink(s.g, "deaf", options{}, func(context.Context, int) error { <-gate; return nil }).Shuffle(s.numbers())
	s.count(1)
	stop := s.start()
	s.await("the call", func() bool { return s.step("deaf").Open == 1 })
	if err := stop(); !errors.Is(err, spout.ErrUnfinished) || !strings.Contains(err.Error(), `"deaf"`) || s.Committed("group", "in")[0] != 0 {
		t.Errorf("got %v at offset %v", err, s.Committed("group", "in"))
	}
}

func TestOutputsOfATreeCommitExactlyOnce(t *testing.T) {
	s := newScene(t)
	s.cfg.ExactlyOnce = true
	s.CreateTopic("out", 1)
	var tries seen[int]
	topology.Sink(s.g, "out", options{}, func(ctx context.Context, n int) error {
		if n == 2 && tries.add(n) == 1 {
			return errors.New("not now")
		}
		return spout.Emit(ctx, spout.Output{Topic: "out", Value: fmt.Append(nil, n)})
	}).Shuffle(s.fanOut())
	s.ProduceRecords("in", spout.Record{Value: []byte("3")}, spout.Record{Value: []byte("2")})
	if counts := s.finish(); counts.Emitted != 5 || counts.Failed != 1 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestMembersThatComeAndGoRepeatNothing(t *testing.T) {
	s := newScene(t)
	s.CreateTopic("edge", 4)
	const records = 6000
	s.count(records)
	var got seen[int]
	var handled atomic.Int64
	var stops []func() error
	for member := range int64(3) {
		s.g = new(topology.Graph)
		topology.Sink(s.g, "sink", options{Parallelism: 8}, func(_ context.Context, n int) error {
			time.Sleep(time.Millisecond) // so that trees are open when partitions move
			got.add(n)
			handled.Add(1)
			return nil
		}).Repartition(s.numbers(), "edge", strconv.Itoa)
		stops = append(stops, s.start())
		s.await("progress", func() bool { return handled.Load() > (member+1)*records/5 })
	}
	err := errors.Join(stops[0](), stops[1]())
	s.await("every value", func() bool { return handled.Load() >= records })
	if err = errors.Join(err, stops[2]()); err != nil || len(got.counts) != records || handled.Load() != records {
		t.Errorf("%d values came in %d calls: %v", len(got.counts), handled.Load(), err)
	}
}

func TestFailureOfAValueWithNoAnchorRetriesNothing(t *testing.T) {
	s := newScene(t)
	loose := topology.Hold(s.g, "loose", options{}, func(_ int, out *topology.Emitter[int, int]) topology.Holder[int] {
		return holder[int]{receive: func(in *topology.Input[int]) error {
			go func() {
				out.Emit(in.Value)
				in.Ack()
			}()
			return nil
		}}
	}).Shuffle(s.numbers())
	next := handOver(s, loose)
	s.count(1)
	s.start()
	in := next()
	s.awaitCommit(1)
	if in.Fail(errors.New("no")); s.step("test").Failed != 1 || s.Status().Counts.Failed != 0 {
		t.Errorf("got %+v and %+v", s.step("test"), s.Status().Counts)
	}
}

// logLines counts the lines of a log that have a text.
type logLines struct {
	text  string
	count atomic.Int64
}

func (l *logLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.text) {
		l.count.Add(1)
	}
	return len(line), nil
}

func TestLossOfAValueWithNoAnchorIsLogged(t *testing.T) {
	for _, end := range []string{"timeout", "failure of a window"} {
		t.Run(end, func(t *testing.T) {
			s := newScene(t)
			log := &logLines{text: "no anchor"}
			s.cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
			loose := topology.Hold(s.g, "loose", options{}, func(_ int, out *topology.Emitter[int, int]) topology.Holder[int] {
				return holder[int]{receive: func(in *topology.Input[int]) error {
					out.Emit(in.Value)
					in.Ack()
					return nil
				}}
			}).Shuffle(s.numbers())
			next := handOver(s, s.window(loose, 2))
			if end == "timeout" {
				s.cfg.Timeout = 300 * time.Millisecond
			}
			s.count(2)
			s.start()
			if end != "timeout" {
				next().Fail(errors.New("no"))
			}
			s.await("a line in the log", func() bool { return log.count.Load() > 0 })
		})
	}
}

package topology_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/topology"
)

// fanOut adds a step that emits n values for the number n.
func (s *scene) fanOut() topology.Stream[int] {
	return topology.Step(s.g, "fan", options{Parallelism: 2}, func(_ context.Context, n int, emit func(int)) error {
		for i := range n {
			emit(i)
		}
		return nil
	}).Shuffle(s.numbers())
}

// awaitCheckpoint returns the committed offset of a checkpoint taken after the
// call, which it knows by a record of another topic having been committed.
func (s *scene) awaitCheckpoint() int64 {
	for range 2 {
		s.Produce("marks", "", "mark")
		marks := int64(len(s.Records("marks")))
		s.await("a checkpoint", func() bool { return s.Committed("group", "marks")[0] == marks })
	}
	return s.Committed("group", "in")[0]
}

func (s *scene) addMarks() {
	s.CreateTopic("marks", 1)
	topology.Source(s.g, "marks", "marks", options{}, func(context.Context, *spout.Record, func(nothing)) error { return nil })
}

func TestOneOpenValueOfAHundredKeepsItsRecordOpenAndFailingItReplays(t *testing.T) {
	s := newScene(t)
	next := handOver(s, s.fanOut())
	s.addMarks()
	s.Produce("in", "a", "100")
	s.start()
	for range 99 {
		next().Ack()
	}
	last := next()
	if offset := s.awaitCheckpoint(); offset != 0 {
		t.Fatalf("offset %d is committed while a value is open", offset)
	}

	last.Fail(errors.New("no"))
	for want := range 99 {
		in := next()
		if in.Ack(); in.Value != want {
			t.Fatalf("the replay has %d for %d", in.Value, want)
		}
	}
	last = next()
	if offset := s.awaitCheckpoint(); offset != 0 {
		t.Fatalf("offset %d is committed while a value of the replay is open", offset)
	}
	last.Ack()
	s.awaitCommit(1)
	if counts := s.Status().Counts; counts.Failed != 1 || counts.Retried != 1 || counts.Late != 0 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestRecordThatYieldsNothingIsFinishedAtOnce(t *testing.T) {
	s := newScene(t)
	s.cfg.Timeout = spout.Forever
	topology.Hold(s.g, "never", options{Tick: time.Hour}, func(int, *topology.Emitter[int, nothing]) topology.Holder[int] {
		return holder[int]{receive: func(*topology.Input[int]) error { return nil }}
	}).Shuffle(s.fanOut())
	s.Produce("in", "a", "0", "0")
	if counts := s.finish(); counts.Acked != 2 || counts.Failed != 0 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestLateAckDoesNotFinishTheNextAttempt(t *testing.T) {
	for _, end := range []string{"failure", "timeout"} {
		t.Run(end, func(t *testing.T) {
			s := newScene(t)
			next := handOver(s, s.fanOut())
			s.addMarks()
			if end == "timeout" {
				s.cfg.Timeout = time.Second
			}
			s.Produce("in", "a", "2")
			s.start()
			late := []*topology.Input[int]{next(), next()}
			if end == "failure" {
				late[0].Fail(errors.New("no"))
			}
			fresh := []*topology.Input[int]{next(), next()}
			fresh[0].Ack()
			for _, in := range late {
				if in.Context().Err() == nil {
					t.Error("the context of an attempt that is over has not ended")
				}
				in.Ack()
				in.Ack()
			}
			if offset := s.awaitCheckpoint(); offset != 0 {
				t.Fatalf("a late ack committed offset %d", offset)
			}
			if fresh[1].Ack(); end == "failure" { // on a slow machine the other may have timed out again
				s.awaitCommit(1)
			}
		})
	}
}

func TestValueAnchoredToSeveralHoldsAndFailsThemAll(t *testing.T) {
	s := newScene(t)
	s.cfg.DisableBreaker = true
	next := handOver(s, s.window(s.numbers(), 5))
	s.addMarks()
	s.count(5)
	s.start()
	sum := next()
	if offset := s.awaitCheckpoint(); offset != 0 || sum.Value != 10 {
		t.Fatalf("offset %d is committed while the sum, %d, is open", offset, sum.Value)
	}
	sum.Fail(errors.New("no"))
	if sum = next(); sum.Value != 10 || s.Status().Counts.Retried != 5 {
		t.Fatalf("got %d after %+v", sum.Value, s.Status().Counts)
	}
	sum.Ack()
	s.awaitCommit(5)
	if sum.Context().Err() == nil {
		t.Error("the context of a finished value has not ended")
	}
}

func TestContextOfAJoinedValueEndsWithItsRecords(t *testing.T) {
	s := newScene(t)
	s.cfg.Drain = spout.None
	began := make(chan nothing)
	topology.Sink(s.g, "wait", options{}, func(ctx context.Context, _ int) error {
		close(began)
		<-ctx.Done()
		return context.Cause(ctx)
	}).Shuffle(s.window(s.numbers(), 3))
	s.count(3)
	stop := s.start()
	<-began
	if err := stop(); err != nil || s.Status().Counts.Failed != 0 || s.Committed("group", "in")[0] != 0 {
		t.Errorf("a stop is no failure and finishes nothing, but got %v and %+v", err, s.Status().Counts)
	}
}

func TestEveryKindOfFailureReachesTheRecord(t *testing.T) {
	failures := map[string]func() error{
		"broken":         func() error { return errors.New("broken") },
		"for good":       func() error { return spout.Permanent(errors.New("for good")) },
		"panic: boom":    func() error { panic("boom") },
		"runtime.Goexit": func() error { runtime.Goexit(); return nil },
	}
	steps := map[string]func(s *scene, fail func() error){
		"step": func(s *scene, fail func() error) {
			topology.Sink(s.g, "bad", options{}, func(context.Context, int) error { return fail() }).Shuffle(s.numbers())
		},
		"receive": func(s *scene, fail func() error) {
			topology.Hold(s.g, "bad", options{}, func(int, *topology.Emitter[int, nothing]) topology.Holder[int] {
				return holder[int]{receive: func(*topology.Input[int]) error { return fail() }}
			}).Shuffle(s.numbers())
		},
		"receive with a deferred ack": func(s *scene, fail func() error) {
			topology.Hold(s.g, "bad", options{}, func(int, *topology.Emitter[int, nothing]) topology.Holder[int] {
				return holder[int]{receive: func(in *topology.Input[int]) error {
					defer in.Ack()
					return fail()
				}}
			}).Shuffle(s.numbers())
		},
		"tick": func(s *scene, fail func() error) {
			topology.Hold(s.g, "bad", options{Tick: 5 * time.Millisecond}, func(int, *topology.Emitter[int, nothing]) topology.Holder[int] {
				return holder[int]{receive: func(*topology.Input[int]) error { return nil }, tick: fail}
			}).Shuffle(s.numbers())
		},
	}
	for place, add := range steps {
		for text, fail := range failures {
			t.Run(place+"/"+text, func(t *testing.T) {
				s := newScene(t)
				s.CreateTopic("dead", 1)
				s.cfg.DeadLetterTopic, s.cfg.Attempts, s.cfg.DisableBreaker = "dead", 2, true
				add(s, fail)
				s.count(1)
				s.finish()
				want := map[bool]int{true: 1, false: 2}[text == "for good"]
				letters := s.DeadLetters("dead")
				if len(letters) != 1 || letters[0].Attempts != want || !strings.HasPrefix(letters[0].Error, "step bad: ") || !strings.Contains(letters[0].Error, text) {
					t.Errorf("letters: %+v", letters)
				}
				if bad := s.step("bad"); bad.Open != 0 || bad.Failed != int64(want) && !strings.HasSuffix(place, "ack") {
					t.Errorf("status: %+v", bad)
				}
			})
		}
	}
}

func TestFilteringOneValueLeavesTheRestOfItsTreeOpen(t *testing.T) {
	s := newScene(t)
	next := handOver(s, s.fanOut())
	s.addMarks()
	s.Produce("in", "a", "2")
	s.start()
	next().Fail(spout.ErrFiltered)
	last := next()
	if offset := s.awaitCheckpoint(); offset != 0 {
		t.Fatalf("offset %d is committed while a value is open", offset)
	}
	last.Ack()
	s.awaitCommit(1)
}

// An ack says that the downstream is up, which would make dead letters of the records that meet its outage.
func TestSourceFiltersARecordAsAHandlerDoes(t *testing.T) {
	s := newScene(t)
	source := topology.Source(s.g, "source", "in", options{}, func(_ context.Context, r *spout.Record, emit func(int)) error {
		if string(r.Value) == "emit" {
			emit(1)
		}
		return spout.ErrFiltered
	})
	topology.Sink(s.g, "sink", options{}, func(context.Context, int) error { return nil }).Shuffle(source)
	s.Produce("in", "a", "skip", "emit", "skip")
	if counts := s.finish(); counts.Filtered != 2 || counts.Acked != 1 || s.step("sink").Acked != 1 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestMisuseFailsTheRecordAndSaysWhy(t *testing.T) {
	for want, add := range map[string]func(*scene){
		"emit first": func(s *scene) {
			s.window(topology.Hold(s.g, "hasty", options{}, func(_ int, out *topology.Emitter[int, int]) topology.Holder[int] {
				var first *topology.Input[int]
				return holder[int]{receive: func(in *topology.Input[int]) error {
					if in.Value == 0 {
						first = in
						in.Ack()
					} else {
						out.Emit(1, first, in)
					}
					return nil
				}}
			}).Shuffle(s.numbers()), 1)
		},
		"had acked": func(s *scene) {
			topology.Hold(s.g, "hasty", options{}, func(_ int, out *topology.Emitter[int, int]) topology.Holder[int] {
				return holder[int]{receive: func(in *topology.Input[int]) error {
					if in.Ack(); in.Value == 1 {
						out.Emit(1, in)
					}
					return nil
				}}
			}).Shuffle(s.numbers())
		},
		"no key": func(s *scene) {
			topology.Sink(s.g, "sink", options{}, func(context.Context, int) error { return nil }).ByKey(s.numbers(), func(n int) string {
				if n == 1 {
					panic("no key")
				}
				return ""
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			s := newScene(t)
			s.CreateTopic("dead", 1)
			s.cfg.DeadLetterTopic, s.cfg.Attempts, s.cfg.DisableBreaker = "dead", 1, true
			add(s)
			s.count(2)
			s.finish()
			if letters := s.DeadLetters("dead"); len(letters) != 1 || !strings.Contains(letters[0].Error, want) {
				t.Errorf("letters: %+v", letters)
			}
		})
	}
}

func TestKeysStayInOrderThroughParallelStepsAndFailures(t *testing.T) {
	s := newScene(t)
	const keys, each = 20, 50
	var records []spout.Record
	for n := range keys * each {
		records = append(records, spout.Record{Key: fmt.Append(nil, n%keys), Value: fmt.Append(nil, n)})
	}
	s.ProduceRecords("in", records...)
	s.cfg.DisableBreaker = true
	var tries seen[int]
	flaky := topology.Step(s.g, "flaky", options{Parallelism: 8}, func(_ context.Context, n int, emit func(int)) error {
		if tries.add(n) == 1 && n%97 == 0 {
			return errors.New("not now")
		}
		emit(n)
		return nil
	}).Shuffle(s.numbers())
	var got [keys]int
	topology.Sink(s.g, "check", options{}, func(_ context.Context, n int) error {
		if got[n%keys]++; n/keys != got[n%keys]-1 {
			t.Errorf("%d came as number %d of its key", n, got[n%keys])
		}
		return nil
	}).Shuffle(flaky)
	if counts := s.finish(); counts.Acked != keys*each || counts.Failed != 11 {
		t.Errorf("counts: %+v", counts)
	}
}

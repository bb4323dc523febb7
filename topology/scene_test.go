package topology_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
	"github.com/spout/spout/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

type (
	options = topology.Options
	nothing = struct{}
)

// scene is a graph on an embedded broker, with the topic "in".
type scene struct {
	*spouttest.Broker
	*topology.Topology
	t   *testing.T
	g   *topology.Graph
	cfg spout.Config
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	b := spouttest.New(t)
	b.CreateTopic("in", 1)
	return &scene{Broker: b, t: t, g: new(topology.Graph), cfg: b.Config("group")}
}

// numbers adds a source that emits each record's value as a number.
func (s *scene) numbers() topology.Stream[int] {
	return topology.Source(s.g, "numbers", "in", options{}, func(_ context.Context, r *spout.Record, emit func(int)) error {
		n, err := strconv.Atoi(string(r.Value))
		emit(n)
		return err
	})
}

// count produces the numbers below n, with no key.
func (s *scene) count(n int) {
	records := make([]spout.Record, n)
	for i := range records {
		records[i].Value = []byte(strconv.Itoa(i))
	}
	s.ProduceRecords("in", records...)
}

// start runs the graph until stop, which returns the error of Run.
func (s *scene) start() (stop func() error) {
	s.t.Helper()
	built, err := topology.New(s.cfg, s.g)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Topology = built
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- built.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-result })
	s.t.Cleanup(func() { _ = stop() })
	return stop
}

// finish runs the graph to the end of its topics.
func (s *scene) finish() spout.Counts {
	s.t.Helper()
	s.cfg.UntilEnd, s.cfg.StallLimit = true, patience
	var err error
	if s.Topology, err = topology.New(s.cfg, s.g); err == nil {
		err = s.Topology.Run(s.t.Context())
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return s.Status().Counts
}

func (s *scene) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s: %+v", what, s.Status().Counts)
		}
	}
}

func (s *scene) awaitCommit(offset int64) {
	s.t.Helper()
	s.await("offset "+strconv.FormatInt(offset, 10), func() bool { return s.Committed("group", "in")[0] == offset })
}

func (s *scene) step(name string) topology.StepStatus {
	s.t.Helper()
	for _, step := range s.Steps() {
		if step.Name == name {
			return step
		}
	}
	s.t.Fatalf("no step is called %q", name)
	return topology.StepStatus{}
}

// holder is a Holder made of functions.
type holder[T any] struct {
	receive func(*topology.Input[T]) error
	tick    func() error
}

func (h holder[T]) Receive(_ context.Context, in *topology.Input[T]) error { return h.receive(in) }

func (h holder[T]) Tick(context.Context) error {
	if h.tick == nil {
		return nil
	}
	return h.tick()
}

// handOver adds a step that leaves its inputs to the test.
func handOver[T any](s *scene, from topology.Stream[T]) (next func() *topology.Input[T]) {
	inputs := make(chan *topology.Input[T], 10_000)
	topology.Hold(s.g, "test", options{}, func(int, *topology.Emitter[T, nothing]) topology.Holder[T] {
		return holder[T]{receive: func(in *topology.Input[T]) error { inputs <- in; return nil }}
	}).Shuffle(from)
	return func() *topology.Input[T] {
		s.t.Helper()
		select {
		case in := <-inputs:
			return in
		case <-time.After(patience):
			s.t.Fatalf("no input came: %+v", s.Status().Counts)
			return nil
		}
	}
}

// window adds a step that emits the sum of each size inputs, anchored to them all.
func (s *scene) window(from topology.Stream[int], size int) topology.Stream[int] {
	return topology.Hold(s.g, "window", options{}, func(_ int, out *topology.Emitter[int, int]) topology.Holder[int] {
		var held []*topology.Input[int]
		return holder[int]{receive: func(in *topology.Input[int]) error {
			if held = append(held, in); len(held) < size {
				return nil
			}
			sum := 0
			for _, in := range held {
				sum += in.Value
			}
			out.Emit(sum, held...)
			for _, in := range held {
				in.Ack()
			}
			held = nil
			return nil
		}}
	}).Shuffle(from)
}

// seen collects values from many goroutines.
type seen[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

// add returns how often the value has now been seen.
func (s *seen[K]) add(value K) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[K]int{}
	}
	s.counts[value]++
	return s.counts[value]
}

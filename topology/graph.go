package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spout/spout/internal/letter"
)

// Graph is the sources and steps of one topology. The zero value is empty.
// Mistakes in building it are returned by [New].
type Graph struct {
	vertices []*vertex
	problems []error
	// engine is set once a topology has the graph.
	engine *engine
}

// Options are the settings of a source or step. Every zero field is a default.
type Options struct {
	// Parallelism is how many tasks it has in each process. A task takes one value
	// at a time. The default is 1, the most 10,000.
	Parallelism int
	// Queue is how many values may wait for each task before the steps that feed
	// it wait too. The default is 1,024, the most 1,000,000.
	Queue int
	// Tick is the time between calls of [Holder.Tick], from 1 ms to half of
	// Config.Timeout. It is only for [Hold], and the default is 100 ms.
	Tick time.Duration
}

const (
	maxParallelism = 10_000
	maxQueue       = 1_000_000
	maxName        = 300
)

type role int

const (
	source role = iota
	step
	holder
	// A repartitioned edge is a writer that feeds, through its topic, a reader.
	writer
	reader
)

// vertex is what sources and steps have in common, whatever their types.
type vertex struct {
	graph  *Graph
	name   string
	role   role
	topic  string
	opts   Options
	inputs []edge
	stage  stage
	meter  meter
}

type edge struct {
	from     *vertex
	grouping grouping
	filtered bool
}

func (g *Graph) refuse(format string, args ...any) {
	g.problems = append(g.problems, fmt.Errorf("topology: "+format, args...))
}

func (g *Graph) mustBeOpen() {
	if g.engine != nil {
		panic("topology: the graph was changed after New")
	}
}

func (g *Graph) add(v *vertex) {
	g.mustBeOpen()
	o := &v.opts
	switch {
	case v.reads() && !letter.ValidTopic(v.topic):
		g.refuse("%q reads %q, which is not a topic name", v.name, v.topic)
	case v.reads() && slices.ContainsFunc(g.vertices, func(w *vertex) bool { return w.reads() && w.topic == v.topic }):
		g.refuse("topic %q is read twice; give each source and Repartition its own, and branch after it", v.topic)
	case v.name == "" || len(v.name) > maxName || !utf8.ValidString(v.name) || strings.ContainsFunc(v.name, unicode.IsControl):
		g.refuse("%q is not a name, which is 1 to %d bytes of printable UTF-8", v.name, maxName)
	case slices.ContainsFunc(g.vertices, func(w *vertex) bool { return w.name == v.name }):
		g.refuse("two steps are called %q", v.name)
	case o.Parallelism < 0 || o.Parallelism > maxParallelism:
		g.refuse("the Parallelism of %q, %d, is not between 1 and %d", v.name, o.Parallelism, maxParallelism)
	case o.Queue < 0 || o.Queue > maxQueue:
		g.refuse("the Queue of %q, %d, is not between 1 and %d", v.name, o.Queue, maxQueue)
	case o.Tick != 0 && v.role != holder:
		g.refuse("%q has a Tick, which only a step made by Hold gets", v.name)
	case o.Tick != 0 && o.Tick < time.Millisecond:
		g.refuse("the Tick of %q, %v, is under 1ms", v.name, o.Tick)
	}
	o.Parallelism, o.Queue = cmp.Or(o.Parallelism, 1), cmp.Or(o.Queue, 1024)
	g.vertices = append(g.vertices, v)
}

func (v *vertex) reads() bool { return v.role == source || v.role == reader }

// check returns all that is wrong with the graph, or else the most repartitioned edges on one path.
func (g *Graph) check() (depth int, err error) {
	problems := slices.Clone(g.problems)
	if !slices.ContainsFunc(g.vertices, func(v *vertex) bool { return v.role == source }) {
		problems = append(problems, errors.New("topology: the graph has no Source"))
	}
	depths := map[*vertex]int{}
	for _, v := range g.vertices {
		if v.role != source && len(v.inputs) == 0 {
			problems = append(problems, fmt.Errorf("topology: step %q has no input; give it one with Shuffle, ByKey, Broadcast, Global or Repartition", v.name))
		}
	}
	for _, v := range g.vertices {
		if err := measure(v, nil, depths); err != nil {
			return 0, errors.Join(append(problems, err)...)
		}
		depth = max(depth, depths[v])
	}
	return depth, errors.Join(problems...)
}

// measure fills in the depth of v and of all that feeds it. path has the steps that v feeds.
func measure(v *vertex, path []*vertex, depths map[*vertex]int) error {
	if _, known := depths[v]; known {
		return nil
	}
	if first := slices.Index(path, v); first >= 0 {
		names := []string{v.name}
		for _, w := range slices.Backward(path[first:]) {
			names = append(names, w.name)
		}
		return fmt.Errorf("topology: the graph has a cycle: %s", strings.Join(names, " → "))
	}
	depth := 0
	for _, e := range v.inputs {
		if err := measure(e.from, append(path, v), depths); err != nil {
			return err
		}
		depth = max(depth, depths[e.from])
	}
	if v.role == reader {
		depth++
	}
	depths[v] = depth
	return nil
}

package topology

import (
	"context"

	"github.com/spout/spout"
)

// Node is a step that takes values of type In and emits values of type Out.
// Each of its methods adds an input, and several inputs merge.
type Node[In, Out any] struct {
	vertex vertex
	// newWorker makes the part of a task that calls the user's code.
	newWorker func(*task[In, Out]) worker[In]
	routes    []route[Out]
	queues    []*queue[In]
}

func newNode[In, Out any](g *Graph, name string, role role, topic string, opts Options) *Node[In, Out] {
	n := &Node[In, Out]{vertex: vertex{graph: g, name: name, role: role, topic: topic, opts: opts}}
	n.vertex.stage = n
	g.add(&n.vertex)
	return n
}

// Source adds a source, which turns each record of a topic into any number of
// values. It is a [Step] whose inputs are records. If it emits nothing and returns
// [spout.ErrFiltered], the record is filtered as by a handler.
func Source[Out any](g *Graph, name, topic string, opts Options, read func(ctx context.Context, r *spout.Record, emit func(Out)) error) Stream[Out] {
	return calling(newNode[*spout.Record, Out](g, name, source, topic, opts), read)
}

// Step adds a step that calls do for each input, from as many goroutines as its
// Parallelism. What do emits, before it returns, is anchored to that input; emit
// waits while the next step's queue is full.
//
// Returning nil or [spout.ErrFiltered] acks the input. Any other error, or a
// panic, fails its records as a [spout.Handler]'s would. ctx ends when they have
// failed or timed out, or a drain is over.
func Step[In, Out any](g *Graph, name string, opts Options, do func(ctx context.Context, value In, emit func(Out)) error) *Node[In, Out] {
	return calling(newNode[In, Out](g, name, step, "", opts), do)
}

// Sink adds a [Step] that emits nothing.
func Sink[In any](g *Graph, name string, opts Options, do func(ctx context.Context, value In) error) *Node[In, struct{}] {
	if do == nil {
		return Step[In, struct{}](g, name, opts, nil)
	}
	return Step(g, name, opts, func(ctx context.Context, value In, _ func(struct{})) error { return do(ctx, value) })
}

func calling[In, Out any](n *Node[In, Out], do func(context.Context, In, func(Out)) error) *Node[In, Out] {
	if do == nil {
		n.vertex.graph.refuse("the function of %q is nil", n.vertex.name)
	}
	n.newWorker = func(t *task[In, Out]) worker[In] { return &caller[In, Out]{do, t.emitForCurrent} }
	return n
}

// caller is the worker of a step that is done with an input when its function returns.
type caller[In, Out any] struct {
	do   func(context.Context, In, func(Out)) error
	emit func(Out)
}

func (c *caller[In, Out]) Handle(it item[In]) (kept bool, err error) {
	return false, c.do(it.tree.ctx, it.value, c.emit)
}

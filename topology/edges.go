package topology

import "hash/maphash"

// Stream is the values that a source or step emits. Each step that takes a
// stream gets all of it, so values must not be changed once they are emitted.
type Stream[T any] interface {
	// attach adds a route, and returns where it starts.
	attach(route[T]) edge
}

type grouping int

const (
	shuffle grouping = iota
	byKey
	broadcast
	global
)

// route is an edge as its sender sees it.
type route[T any] struct {
	grouping grouping
	key      func(T) string
	keep     []func(T) bool
	// queues are the receiver's, once it has them.
	queues *[]*queue[T]
}

func (n *Node[In, Out]) attach(r route[Out]) edge { //nolint:unused // it is called through the generic Stream
	if n == nil {
		return edge{}
	}
	n.vertex.graph.mustBeOpen()
	n.routes = append(n.routes, r)
	return edge{from: &n.vertex, grouping: r.grouping, filtered: len(r.keep) > 0}
}

// Where is the values of a stream that keep returns true for, as for one branch.
// keep must be quick, and safe for concurrent use.
func Where[T any](from Stream[T], keep func(T) bool) Stream[T] { return filtered[T]{from, keep} }

type filtered[T any] struct {
	from Stream[T]
	keep func(T) bool
}

func (f filtered[T]) attach(r route[T]) edge { //nolint:unused // it is called through the generic Stream
	if f.from == nil || f.keep == nil {
		return edge{}
	}
	r.keep = append([]func(T) bool{f.keep}, r.keep...)
	return f.from.attach(r)
}

// Shuffle gives each value to any one of the step's tasks.
func (n *Node[In, Out]) Shuffle(from Stream[In]) *Node[In, Out] { return n.take(from, shuffle, nil) }

// ByKey gives the values of one key to the same task of this process. key must
// be quick, and safe for concurrent use.
func (n *Node[In, Out]) ByKey(from Stream[In], key func(In) string) *Node[In, Out] {
	return n.take(from, byKey, key)
}

// Broadcast gives each value to every task of this process.
func (n *Node[In, Out]) Broadcast(from Stream[In]) *Node[In, Out] {
	return n.take(from, broadcast, nil)
}

// Global gives each value to task 0 of this process.
func (n *Node[In, Out]) Global(from Stream[In]) *Node[In, Out] { return n.take(from, global, nil) }

func (n *Node[In, Out]) take(from Stream[In], grouping grouping, key func(In) string) *Node[In, Out] {
	v := &n.vertex
	v.graph.mustBeOpen()
	var e edge
	if from != nil {
		e = from.attach(route[In]{grouping: grouping, key: key, queues: &n.queues})
	}
	switch {
	case e.from == nil:
		v.graph.refuse("an input of %q is nil, or has a nil Where", v.name)
	case e.from.graph != v.graph:
		v.graph.refuse("%q takes from %q, which is in another graph", v.name, e.from.name)
		e.from.graph.refuse("%q feeds %q, which is in another graph", e.from.name, v.name)
	case grouping == byKey && key == nil:
		v.graph.refuse("the key function of %q is nil", v.name)
	default:
		v.inputs = append(v.inputs, e)
	}
	return n
}

// outlet is one task's end of a route. It gathers values, so that a queue's lock is taken once for many.
type outlet[T any] struct {
	route[T]
	to       []*queue[T]
	gathered [][]item[T] // for each queue
	dirty    []int       // the queues that have some
	turn     int
}

var keySeed = maphash.MakeSeed()

func newOutlet[T any](r route[T], turn int) outlet[T] {
	return outlet[T]{route: r, to: *r.queues, gathered: make([][]item[T], len(*r.queues)), turn: turn}
}

func (o *outlet[T]) send(it item[T]) {
	for _, keep := range o.keep {
		if !keep(it.value) {
			return
		}
	}
	switch o.grouping {
	case shuffle:
		if o.turn++; o.turn >= len(o.to) {
			o.turn = 0
		}
		o.gather(o.turn, it)
	case byKey:
		o.gather(int(maphash.String(keySeed, o.key(it.value))%uint64(len(o.to))), it)
	case broadcast:
		for i := range o.to {
			o.gather(i, it)
		}
	case global:
		o.gather(0, it)
	}
}

func (o *outlet[T]) gather(i int, it item[T]) {
	it.tree.open.Add(1)
	if len(o.gathered[i]) == 0 {
		o.dirty = append(o.dirty, i)
	}
	if o.gathered[i] = append(o.gathered[i], it); len(o.gathered[i]) >= longestBatch {
		o.flush()
	}
}

func (o *outlet[T]) flush() {
	for _, i := range o.dirty {
		o.to[i].put(o.gathered[i])
		o.gathered[i] = emptied(o.gathered[i])
	}
	o.dirty = o.dirty[:0]
}

// emptied keeps a slice's room, but not its contents alive.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

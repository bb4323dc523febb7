package topology

import (
	"slices"
	"time"
)

// stage is a [Node] as the engine sees it, whatever its types.
type stage interface {
	// makeQueues must be called on every stage before start is on any.
	makeQueues()
	start(*engine)
	queued() int
	closeQueues()
}

func (n *Node[In, Out]) makeQueues() {
	v := &n.vertex
	// Tasks share a queue if they can, so that nothing waits behind a slow call while a task is idle.
	if v.role != holder && (v.reads() || !slices.ContainsFunc(v.inputs, func(e edge) bool { return e.grouping != shuffle })) {
		n.queues = []*queue[In]{newQueue[In](v.opts.Queue, v.opts.Parallelism)}
		return
	}
	for range v.opts.Parallelism {
		n.queues = append(n.queues, newQueue[In](v.opts.Queue, 1))
	}
}

func (n *Node[In, Out]) start(e *engine) {
	for i := range n.vertex.opts.Parallelism {
		t := &task[In, Out]{engine: e, vertex: &n.vertex, index: i, queue: n.queues[i%len(n.queues)], stride: 1}
		for _, r := range n.routes {
			t.outlets = append(t.outlets, newOutlet(r, i))
		}
		t.watchdog = time.AfterFunc(time.Hour, t.interrupt)
		t.watchdog.Stop()
		t.worker = n.newWorker(t)
		t.clock, _ = t.worker.(ticking)
		e.spawn(&n.vertex, t.run)
	}
}

// intake is the one queue of a source.
func (n *Node[In, Out]) intake() *queue[In] { return n.queues[0] } //nolint:unused // it is called through an interface

func (n *Node[In, Out]) queued() (count int) {
	for _, q := range n.queues {
		count += q.length()
	}
	return count
}

func (n *Node[In, Out]) closeQueues() {
	for _, q := range n.queues {
		q.close()
	}
}

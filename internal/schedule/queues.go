package schedule

// laneHeap is a heap.Interface but for Less.
type laneHeap []*lane

func (h laneHeap) Len() int { return len(h) }

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapSlot, h[j].heapSlot = i, j
}

func (h *laneHeap) Push(x any) {
	l := x.(*lane)
	l.heapSlot = len(*h)
	*h = append(*h, l)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return l
}

// byOffset serves the oldest record first. That keeps the finished records
// close together, which keeps the checkpoint small, and it never lets a hot
// key wait its turn behind keys that have less to do.
type byOffset struct{ laneHeap }

func (h *byOffset) Less(i, j int) bool { return h.laneHeap[i].head.Offset < h.laneHeap[j].head.Offset }

type byWake struct{ laneHeap }

func (h *byWake) Less(i, j int) bool { return h.laneHeap[i].wake.Before(h.laneHeap[j].wake) }

// fifo is a queue on a ring, which allocates only to grow.
type fifo[T any] struct {
	ring       []T // its length is a power of two
	first, len int
}

func (q *fifo[T]) at(i int) *T { return &q.ring[(q.first+i)&(len(q.ring)-1)] }

func (q *fifo[T]) push(v T) {
	if q.len == len(q.ring) {
		grown := make([]T, max(4, 2*q.len))
		for i := range q.len {
			grown[i] = *q.at(i)
		}
		q.ring, q.first = grown, 0
	}
	q.len++
	*q.at(q.len - 1) = v
}

func (q *fifo[T]) pop() T {
	var v T
	v, *q.at(0) = *q.at(0), v
	q.first, q.len = (q.first+1)&(len(q.ring)-1), q.len-1
	return v
}

// spares recycles values, so that a record costs no allocation.
type spares[T any] []*T

const maxSpares = 8192

func (s *spares[T]) get() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	v := (*s)[last]
	*s = (*s)[:last]
	return v
}

func (s *spares[T]) put(v *T) {
	var zero T
	if *v = zero; len(*s) < maxSpares {
		*s = append(*s, v)
	}
}

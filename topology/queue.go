package topology

import (
	"slices"
	"sync"
)

// item is a value on its way. It counts as open in its tree.
type item[T any] struct {
	value T
	tree  *tree
}

// queue is a bounded channel that moves many items at a time.
type queue[T any] struct {
	limit   int
	readers int
	// filled has a token whenever a reader may find something.
	filled chan struct{}

	mu     sync.Mutex
	room   sync.Cond
	items  []item[T]
	first  int // items[:first] have been taken
	closed bool
}

func newQueue[T any](limit, readers int) *queue[T] {
	q := &queue[T]{limit: limit * readers, readers: readers, filled: make(chan struct{}, 1)}
	q.room.L = &q.mu
	return q
}

func (q *queue[T]) waiting() int { return len(q.items) - q.first }

func (q *queue[T]) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting()
}

// put waits for room. Once the queue is closed it drops items, whose records stay open.
func (q *queue[T]) put(items []item[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(items) > 0 && !q.closed {
		n := min(len(items), q.limit-q.waiting())
		if n <= 0 {
			q.room.Wait()
			continue
		}
		q.items, items = append(q.items, items[:n]...), items[n:]
		q.wakeReader()
	}
}

// putBack returns items that were taken. It does not wait, so the queue may go over its limit by them.
func (q *queue[T]) putBack(items []item[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = slices.Insert(q.items, q.first, items...)
	q.wakeReader()
}

// take appends up to most items, and no more than one reader's share. It does not wait.
func (q *queue[T]) take(to []item[T], most int) []item[T] {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.items[q.first:][:min(most, (q.waiting()+q.readers-1)/q.readers)]
	if len(taken) == 0 {
		return to
	}
	to = append(to, taken...)
	clear(taken)
	if q.first += len(taken); q.first >= q.waiting() {
		left := copy(q.items, q.items[q.first:])
		clear(q.items[q.first:])
		q.items, q.first = q.items[:left], 0
	}
	if q.waiting() > 0 {
		q.wakeReader()
	}
	q.room.Broadcast()
	return to
}

func (q *queue[T]) wakeReader() {
	select {
	case q.filled <- struct{}{}:
	default:
	}
}

func (q *queue[T]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.room.Broadcast()
}

package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spout/spout"
)

const (
	maxCached = 2000
	// failureLife keeps a backlog from becoming as many requests.
	failureLife = time.Second
)

// cache loads each key once, however many ask for it at a time.
type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	done  chan struct{}
	value V
	err   error
	// failed is guarded by cache.mu.
	failed time.Time
}

func (c *cache[K, V]) get(ctx context.Context, key K, load func() (V, error)) (V, error) {
	c.mu.Lock()
	e := c.entries[key]
	if e == nil || !e.failed.IsZero() && time.Since(e.failed) > failureLife {
		e = &entry[V]{done: make(chan struct{})}
		c.makeRoom()
		c.entries[key] = e
		// The load outlives the first caller, whose timeout must not fail the others.
		go c.fill(e, load)
	}
	c.mu.Unlock()
	select {
	case <-e.done:
		return e.value, e.err
	default:
		return e.await(ctx)
	}
}

func (c *cache[K, V]) fill(e *entry[V], load func() (V, error)) {
	defer func() {
		if cause := recover(); cause != nil {
			e.err = fmt.Errorf("panic while loading a schema: %v", cause)
		}
		if e.err != nil {
			c.mu.Lock()
			e.failed = time.Now()
			c.mu.Unlock()
		}
		close(e.done)
	}()
	e.value, e.err = load()
}

// makeRoom drops failures first, so that made-up ids do not push real schemas out.
func (c *cache[K, V]) makeRoom() {
	if c.entries == nil {
		c.entries = map[K]*entry[V]{}
	}
	if len(c.entries) < maxCached {
		return
	}
	for key, e := range c.entries {
		if !e.failed.IsZero() {
			delete(c.entries, key)
		}
	}
	for key := range c.entries {
		if len(c.entries) < maxCached {
			return
		}
		delete(c.entries, key)
	}
}

// await gives up ahead of the deadline: a timeout would spend the record's attempt on an outage.
func (e *entry[V]) await(ctx context.Context) (value V, _ error) {
	var late <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		late = time.After(time.Until(deadline) / 5 * 4)
	}
	select {
	case <-e.done:
		return e.value, e.err
	case <-late:
		return value, spout.Unavailable(errors.New("the registry has not answered yet"))
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

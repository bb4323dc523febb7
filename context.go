package spout

import (
	"context"
	"sync/atomic"
	"time"
)

// attemptContext is the context of one attempt. It becomes a real context, with
// its timer, only if the handler asks for Done: most fast handlers never do.
type attemptContext struct {
	*attemptScope
	real atomic.Pointer[cancelable]
}

// attemptScope is what the attempts of one run and partition have in common.
type attemptScope struct {
	parent   context.Context
	deadline time.Time // zero if there is none
}

func (j *job) scope(deadline time.Time) *attemptScope {
	if j.outputs != nil {
		return &attemptScope{context.WithValue(j.lease.handlers, emitterKey{}, j.outputs), deadline}
	}
	return &attemptScope{j.lease.handlers, deadline}
}

type cancelable struct {
	context.Context
	cancel context.CancelFunc
}

// ended stands in for the real context of an attempt that ended without one.
var ended = func() *cancelable {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return &cancelable{ctx, cancel}
}()

func withDeadline(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(parent)
	}
	return context.WithDeadlineCause(parent, deadline, ErrTimeout)
}

func (a *attemptContext) realize() *cancelable {
	if a.real.Load() == nil {
		ctx, cancel := withDeadline(a.parent, a.deadline)
		if !a.real.CompareAndSwap(nil, &cancelable{ctx, cancel}) {
			cancel()
		}
	}
	return a.real.Load()
}

func (a *attemptContext) end() {
	if !a.real.CompareAndSwap(nil, ended) {
		a.real.Load().cancel()
	}
}

func (a *attemptContext) Deadline() (time.Time, bool) { return a.deadline, !a.deadline.IsZero() }

func (a *attemptContext) Done() <-chan struct{} { return a.realize().Done() }

func (a *attemptContext) Err() error {
	if a.real.Load() == nil && a.parent.Err() == nil && (a.deadline.IsZero() || time.Until(a.deadline) > 0) {
		return nil
	}
	return a.realize().Err()
}

// Value goes through the real context, which is how the context package finds
// its cause and links children to it without a goroutine.
func (a *attemptContext) Value(key any) any {
	if ctx := a.real.Load(); ctx != nil && ctx != ended {
		return ctx.Value(key)
	}
	return a.parent.Value(key)
}

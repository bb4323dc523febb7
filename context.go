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
	halt     *halt
}

// halt cancels the call that a run has under way, when an operator skips its
// record. It costs a call nothing until that asks for Done.
type halt struct {
	pulled  atomic.Bool
	current atomic.Pointer[cancelable]
}

func (h *halt) watch(ctx *cancelable) {
	if h.current.Store(ctx); h.pulled.Load() {
		ctx.cancel()
	}
}

func (h *halt) pull() {
	h.pulled.Store(true)
	if ctx := h.current.Load(); ctx != nil {
		ctx.cancel()
	}
}

func (h *halt) reset() {
	if h.pulled.Load() {
		h.pulled.Store(false)
	}
}

func (j *job) scope(r *run) attemptScope {
	if j.outputs != nil {
		return attemptScope{context.WithValue(j.lease.handlers, emitterKey{}, j.outputs), r.deadline, &r.halt}
	}
	return attemptScope{j.lease.handlers, r.deadline, &r.halt}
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
		if made := (&cancelable{ctx, cancel}); a.real.CompareAndSwap(nil, made) {
			a.halt.watch(made)
		} else {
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

// undisturbed reports whether only the deadline could have ended a context that is not real yet.
func (a *attemptContext) undisturbed() bool {
	return a.real.Load() == nil && a.parent.Err() == nil && !a.halt.pulled.Load()
}

func (a *attemptContext) Err() error {
	if a.undisturbed() && (a.deadline.IsZero() || time.Until(a.deadline) > 0) {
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

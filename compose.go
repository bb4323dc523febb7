package spout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Middleware wraps a handler, and sees each attempt. It must return [ErrFiltered]
// as it is, since wrapped that is a failure; other errors it may wrap with %w.
type Middleware func(Handler) Handler

// Wrap applies middleware to a handler. The first is the outermost, and so the
// first to see a record. Like every function here that builds a handler, it
// returns nil if a part is nil, which [New] refuses.
func Wrap(handler Handler, middleware ...Middleware) Handler {
	for _, wrap := range slices.Backward(middleware) {
		if missing(handler) || wrap == nil {
			return nil
		}
		handler = wrap(handler)
	}
	return handler
}

// Filter passes on the records for which keep is true, and finishes the others
// with [ErrFiltered]. Package filter has tags and expressions.
func Filter(keep func(*Record) bool) Middleware {
	return func(next Handler) Handler {
		if keep == nil || missing(next) {
			return nil
		}
		return HandlerFunc(func(ctx context.Context, r *Record) error {
			if !keep(r) {
				return ErrFiltered
			}
			return next.Handle(ctx, r)
		})
	}
}

// Chain calls handlers one after another, within one attempt and its timeout.
// The first that does not return nil ends the chain with its result, be that
// [ErrFiltered]. A retry begins again at the first, so each must bear repeats.
func Chain(handlers ...Handler) Handler {
	if len(handlers) == 0 || slices.ContainsFunc(handlers, missing) {
		return nil
	}
	handlers = slices.Clone(handlers)
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		for i, handler := range handlers {
			// After a timeout or a lost partition, no more work may begin.
			if i > 0 && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := handler.Handle(ctx, r); err != nil {
				return err
			}
		}
		return nil
	})
}

// Routes are handlers by topic or by a header's value. Names match exactly.
type Routes map[string]Handler

// ErrNoRoute is wrapped by the [Permanent] error for a record that no route takes.
var ErrNoRoute = errors.New("no route")

// RouteByTopic gives each record to the handler of its topic, or else to
// otherwise. If that is nil the record fails with [ErrNoRoute].
func RouteByTopic(routes Routes, otherwise Handler) Handler {
	return route(routes, otherwise, "topic", func(r *Record) (string, bool) { return r.Topic, true })
}

// RouteByHeader gives each record to the handler for the value of its last
// header with that key. Those with another value, a null one or no such header
// go to otherwise. If that is nil they fail with [ErrNoRoute].
func RouteByHeader(key string, routes Routes, otherwise Handler) Handler {
	return route(routes, otherwise, "header "+key, func(r *Record) (string, bool) {
		value, _ := r.Header(key)
		return string(value), value != nil
	})
}

func route(routes Routes, otherwise Handler, by string, nameOf func(*Record) (string, bool)) Handler {
	if len(routes) == 0 && missing(otherwise) || slices.ContainsFunc(slices.Collect(maps.Values(routes)), missing) {
		return nil
	}
	routes = maps.Clone(routes)
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		name, named := nameOf(r)
		switch handler := routes[name]; {
		case named && handler != nil:
			return handler.Handle(ctx, r)
		case !missing(otherwise):
			return otherwise.Handle(ctx, r)
		case !named:
			return Permanent(fmt.Errorf("%w for a record without %s", ErrNoRoute, by))
		}
		return Permanent(fmt.Errorf("%w for %s %.100q", ErrNoRoute, by, name))
	})
}

func missing(handler Handler) bool {
	f, isFunc := handler.(HandlerFunc)
	return handler == nil || isFunc && f == nil
}

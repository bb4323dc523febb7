package saga

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spout/spout"
)

const maxNameBytes = 256

// Step is what a saga with state S does on one kind of message, or on a timeout.
// Its methods return a changed copy.
//
// A step's function runs in a transaction, while no other runs for that saga.
// If it returns an error nothing of it remains, and the error means what it does
// for any [spout.Handler], unless it is [ErrNotYet]. It may run more than once,
// and takes effect once.
type Step[S any] struct {
	topic string
	read  func(context.Context, *spout.Record) (id string, act action[S], err error)
	when  func(*spout.Record) bool

	ifMissing       missingPolicy
	onlyStarts      bool
	evenIfCompleted bool

	timeout string
	expire  action[S]

	// mistake is reported by New.
	mistake string
}

type action[S any] func(context.Context, *Instance[S]) error

type missingPolicy int

const (
	waitIfMissing missingPolicy = iota
	startIfMissing
	dropIfMissing
)

// Start is a step for the JSON messages of a topic that begin a saga, from the
// zero S. id says which saga; if it is nil, the record's key does. A message
// for a saga that has begun is dropped: see [Step.OrStart] for those that are not repeats.
func Start[S, M any](topic string, id func(M) string, handle func(context.Context, *Instance[S], M) error) Step[S] {
	step := On(topic, id, handle)
	step.ifMissing, step.onlyStarts = startIfMissing, true
	return step
}

// On is a step for the JSON messages of a topic that advance a saga. id says
// which saga; if it is nil, the record's key does. A message waits if its saga
// has not begun, and is dropped if that has completed.
func On[S, M any](topic string, id func(M) string, handle func(context.Context, *Instance[S], M) error) Step[S] {
	step := Step[S]{topic: topic}
	if handle == nil {
		step.mistake = "its function is nil"
	}
	step.read = func(ctx context.Context, r *spout.Record) (sagaID string, act action[S], err error) {
		err = spout.JSON(func(_ context.Context, r *spout.Record, m M) error {
			if sagaID = string(r.Key); id != nil {
				sagaID = id(m)
			}
			act = func(ctx context.Context, i *Instance[S]) error { return handle(ctx, i, m) }
			if err := checkName(sagaID); err != nil {
				return spout.Permanent(fmt.Errorf("saga: the message's saga id %w", err))
			}
			return nil
		}).Handle(ctx, r)
		return sagaID, act, err
	}
	return step
}

// OnTimeout is a step for the timeouts of that name: see [Instance.Schedule].
func OnTimeout[S any](name string, handle func(context.Context, *Instance[S]) error) Step[S] {
	step := Step[S]{timeout: name, expire: handle}
	if err := checkName(name); err != nil {
		step.mistake = "its timeout's name " + err.Error()
	} else if handle == nil {
		step.mistake = "its function is nil"
	}
	return step
}

// When limits a step to some records, for a topic with several kinds of message.
// The first step that matches takes a record, and one that none matches is filtered out.
func (s Step[S]) When(matches func(*spout.Record) bool) Step[S] {
	switch {
	case s.read == nil:
		s.mistake = "When is not for OnTimeout"
	case matches == nil || s.when != nil:
		s.mistake = "When takes one function, once"
	}
	s.when = matches
	return s
}

// OrStart makes a message of [On] begin its saga if nothing else has, for a
// saga that begins with whichever of several messages comes first.
func (s Step[S]) OrStart() Step[S] { return s.or(startIfMissing) }

// OrDrop makes a message of [On] be dropped if its saga has not begun.
func (s Step[S]) OrDrop() Step[S] { return s.or(dropIfMissing) }

func (s Step[S]) or(policy missingPolicy) Step[S] {
	if s.read == nil || s.ifMissing != waitIfMissing {
		s.mistake = "OrStart and OrDrop are for On, and exclude each other"
	}
	s.ifMissing = policy
	return s
}

// EvenIfCompleted makes a step of [On] run for a completed saga too, for as
// long as that is remembered: to refund a payment that came too late, say.
func (s Step[S]) EvenIfCompleted() Step[S] {
	if s.read == nil || s.onlyStarts {
		s.mistake = "EvenIfCompleted is for On"
	}
	s.evenIfCompleted = true
	return s
}

// checkName accepts what both databases can store and index as text.
func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("has %d bytes, and may have %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("is %q, and must be UTF-8 without NUL", name)
	}
	return nil
}

package spout

import (
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"time"

	"github.com/spout/spout/internal/schedule"
)

// Permanent marks an error that no retry can cure. The record becomes a dead
// letter at once or, with nowhere to send it, is retried at the longest back-off.
func Permanent(err error) error { return permanentError{mark("Permanent", err)} }

// RetryAfter marks an error whose retry should come after d instead of the
// back-off. It may wrap, or be wrapped by, [Unavailable].
func RetryAfter(d time.Duration, err error) error { return delayedError{mark("RetryAfter", err), d} }

// Unavailable marks an error that says the downstream is out, and nothing about
// the record. It spends no attempt, and a few in a row pause the topic until a
// probe succeeds. A failed dial needs no marking.
func Unavailable(err error) error { return unavailableError{mark("Unavailable", err)} }

type (
	marked           struct{ error }
	permanentError   struct{ marked }
	unavailableError struct{ marked }
	delayedError     struct {
		marked
		delay time.Duration
	}
)

func (m marked) Unwrap() error { return m.error }

// mark keeps a nil error a failure: taking it for an ack could lose the record.
func mark(with string, err error) marked {
	if err == nil {
		err = fmt.Errorf("spout.%s was given a nil error", with)
	}
	return marked{err}
}

// ErrFiltered finishes a record that a handler has no use for, if it is returned as it is.
// That is counted apart from acks, and says nothing of whether the downstream is up.
var ErrFiltered = errors.New("filtered out")

// ErrTimeout is the cause of a context that ended at Config.Timeout.
var ErrTimeout = errors.New("the handler timed out")

// ErrInterrupted is the cause of a context that ended because the consumer is
// stopping or has lost the partition. The attempt is not counted.
var ErrInterrupted = errors.New("the consumer is stopping or no longer has the partition")

// ErrUnfinished is wrapped by the error of a Run that left work behind: handlers
// that did not return, a checkpoint that could not be committed or, with
// Config.UntilEnd, records short of the end. Nothing is lost.
var ErrUnfinished = errors.New("unfinished")

// ErrOutOfRange is wrapped by the error of a Run that ended under [OutOfRangeFail].
var ErrOutOfRange = errors.New("offset out of range")

// ConfigError says which field of a [Config] or [Batching] is wrong, and why.
type ConfigError struct {
	Field   string
	Problem string
}

func (e *ConfigError) Error() string { return "spout: bad " + e.Field + ": " + e.Problem }

// panicError is a recovered panic.
type panicError struct {
	text  string
	stack []byte
}

func (p panicError) Error() string { return p.text }

// recovered turns what recover returned into an error. nil stands for runtime.Goexit.
func recovered(value any) error {
	if value == nil {
		return panicError{"the handler called runtime.Goexit", debug.Stack()}
	}
	return panicError{fmt.Sprint("panic: ", value), debug.Stack()}
}

// panicIn is guarded as outcomeOf is.
func panicIn(err error) (_ panicError, ok bool) {
	defer func() { _ = recover() }()
	return errors.AsType[panicError](err)
}

// outcomeOf reads a handler's error. The error's methods are the user's code,
// and those of a typed nil pointer tend to panic.
func outcomeOf(err error) (outcome schedule.Outcome) {
	// Only the bare sentinel counts: joined with a real failure it would hide that.
	if err == ErrFiltered { //nolint:errorlint // see above
		return schedule.Outcome{Verdict: schedule.Filtered}
	}
	outcome = schedule.Outcome{Verdict: schedule.Failed, Error: fmt.Sprint(err)}
	defer func() { _ = recover() }()
	if delayed, ok := errors.AsType[delayedError](err); ok {
		outcome.Delay = max(delayed.delay, time.Nanosecond)
	}
	_, permanent := errors.AsType[permanentError](err)
	_, unavailable := errors.AsType[unavailableError](err)
	dial, network := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, ErrFenced):
		outcome.Verdict = schedule.Returned
	case permanent:
		outcome.Verdict = schedule.Permanent
	case unavailable || network && (dial.Op == "dial" || dial.Op == "proxyconnect"):
		outcome.Verdict = schedule.Unavailable
	}
	return outcome
}

// Package storetest checks that a [spout.Store] keeps the promises that Spout relies on:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, storetest.Subject{
//			Open: func(ctx context.Context) (spout.Store, error) { return mystore.Open(ctx, url) },
//		})
//	}
//
// The checks use groups with random names, and leave them in the store.
package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/spout/spout"
)

// Subject is the store to check. Only Open is required; each hook adds checks.
type Subject struct {
	// Open returns another client of one and the same store, as another process
	// would have. It is closed after the check if it is an [io.Closer].
	Open func(ctx context.Context) (spout.Store, error)
	// Damage makes one saved checkpoint unreadable, behind the store's back.
	Damage func(ctx context.Context, group, topic string, partition int32) error
	// Stop takes down what the store keeps its state in, and Start brings it
	// back. The closer Stop is to a crash, the more it proves.
	Stop, Start func(ctx context.Context) error
	// OneTopic says that the store may refuse a group's second topic.
	OneTopic bool
}

// Run runs the checks as subtests, one at a time.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	if subject.Open == nil || (subject.Stop == nil) != (subject.Start == nil) {
		t.Fatal("storetest: a Subject needs Open, and both Stop and Start or neither")
	}
	for _, c := range checksFor(subject) {
		t.Run(c.name, func(t *testing.T) {
			if err := c.on(t.Context(), subject); err != nil {
				t.Error(err)
			}
		})
	}
}

// patience bounds one check, and is generous so that a loaded machine passes.
const patience = 2 * time.Minute

type check struct {
	name string
	run  func(*trial)
}

func checksFor(subject Subject) []check {
	checks := []check{
		{"RoundTrip", roundTrip},
		{"Replace", replace},
		{"GroupNames", groupNames},
		{"Topics", topics},
		{"ManyPartitions", manyPartitions},
		{"AtomicSave", atomicSave},
		{"Fencing", fencing},
		{"ClaimScope", claimScope},
		{"RivalClaims", rivalClaims},
		{"ClaimDuringSaves", claimDuringSaves},
	}
	if subject.Damage != nil {
		checks = append(checks, check{"Damage", damage})
	}
	if subject.Stop != nil {
		checks = append(checks, check{"Outage", outage})
	}
	return checks
}

// trial is one run of a check, with two clients and a fresh group.
type trial struct {
	Subject
	ctx   context.Context
	a, b  spout.Store
	group string
	// opened is closed at the end.
	opened []spout.Store
}

// failure unwinds a check. Only the check's own goroutine may raise it.
type failure struct{ error }

func (c check) on(ctx context.Context, subject Subject) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	t := &trial{Subject: subject, ctx: ctx, group: "storetest-" + rand.Text()[:12]}
	defer func() {
		cancel()
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = f.error
		}
		for _, s := range t.opened {
			if closer, ok := s.(io.Closer); ok {
				err = errors.Join(err, closer.Close())
			}
		}
	}()
	t.a, t.b = t.open(), t.open()
	c.run(t)
	return nil
}

func (t *trial) failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func (t *trial) must(what string, err error) {
	if err != nil {
		t.failf("%s: %w", what, err)
	}
}

func (t *trial) open() spout.Store {
	s, err := t.Open(t.ctx)
	t.must("Open", err)
	t.opened = append(t.opened, s)
	return s
}

package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/spout/spout"
)

const (
	// callTimeout is the deadline of a call during an outage, and overrun how far past it the call may go.
	callTimeout = 500 * time.Millisecond
	overrun     = 20 * time.Second
)

func damage(t *trial) {
	former := t.put(t.a, sample(1, 20))
	t.put(t.a, sample(0, 10))
	t.put(t.a, sample(2, 30))
	t.must("the Damage hook", t.Damage(t.ctx, t.group, topic, 1))

	reported := func(when string) {
		got, err := t.b.Load(t.ctx, t.group)
		if !errors.Is(err, spout.ErrDamaged) {
			t.failf("%s, Load returned the error %v, want spout.ErrDamaged", when, err)
		}
		t.same(when, got, []spout.Checkpoint{sample(0, 10), sample(2, 30)})
	}
	reported("with one checkpoint damaged")
	claim := t.claim(t.b, topic, 1)
	reported("after a damaged checkpoint was claimed")
	t.refused("with the checkpoint damaged", former)
	t.must("Reset of a damaged checkpoint", t.b.Reset(t.ctx, claim, sample(1, 21)))
	t.expect("after Reset of a damaged checkpoint", sample(0, 10), sample(1, 21), sample(2, 30))
}

func outage(t *trial) {
	former := t.claim(t.b, topic, 0)
	claim := t.put(t.a, sample(0, 10))
	t.expect("before the outage", sample(0, 10))
	spare := t.claim(t.a, topic, 1)

	func() {
		t.must("the Stop hook", t.Stop(t.ctx))
		defer func() { t.must("the Start hook", t.Start(t.ctx)) }()
		t.failsWhileDown("Load", func(ctx context.Context) error {
			_, err := t.b.Load(ctx, t.group)
			return err
		})
		t.failsWhileDown("Claim", func(ctx context.Context) error {
			_, err := t.b.Claim(ctx, t.group, topic, 2)
			return err
		})
		for _, write := range writes {
			t.failsWhileDown(write.name, func(ctx context.Context) error { return write.call(t.a, ctx, spare, sample(1, 7)) })
		}
	}()

	// A write that failed may still land, so partition 1 gets the same either way.
	t.recovers("Save", func() error { return t.a.Save(t.ctx, spare, sample(1, 7)) })
	t.recovers("Load", func() error {
		_, err := t.b.Load(t.ctx, t.group)
		return err
	})
	t.expect("after the outage", sample(0, 10), sample(1, 7))
	t.refused("after the outage", former)
	t.must("Save under a claim from before the outage", t.a.Save(t.ctx, claim, sample(0, 11)))
}

func (t *trial) failsWhileDown(name string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(t.ctx, callTimeout)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	select {
	case err := <-result:
		if err == nil || errors.Is(err, spout.ErrFenced) || errors.Is(err, spout.ErrDamaged) {
			t.failf("while the store is down, %s returned %v, want an error that is neither ErrFenced nor ErrDamaged", name, err)
		}
	case <-time.After(callTimeout + overrun):
		t.failf("while the store is down, %s has not returned %v after its context ended", name, overrun)
	}
}

func (t *trial) recovers(name string, call func() error) {
	for err := call(); err != nil; err = call() {
		if errors.Is(err, spout.ErrFenced) {
			t.failf("after the outage, %s has lost its claim: %w", name, err)
		}
		select {
		case <-t.ctx.Done():
			t.failf("after the outage, %s still fails: %w", name, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

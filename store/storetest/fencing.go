package storetest

import (
	"context"
	"errors"
	"sync"

	"github.com/spout/spout"
)

func fencing(t *trial) {
	unsaved := t.claim(t.a, topic, 0)
	first := t.claim(t.b, topic, 0)
	t.refused("before any checkpoint", unsaved)
	t.expect("after refused writes")

	t.must("Save", t.b.Save(t.ctx, first, sample(0, 5)))
	second := t.claim(t.a, topic, 0)
	t.refused("before the new owner has saved", first)
	t.expect("after refused writes", sample(0, 5))

	t.must("Reset", t.a.Reset(t.ctx, second, sample(0, 10)))
	third := t.claim(t.a, topic, 0)
	t.must("Save", t.a.Save(t.ctx, third, sample(0, 11)))
	for _, earlier := range []spout.Claim{unsaved, first, second} {
		t.refused("after the same client has claimed again", earlier)
	}
	t.expect("after refused writes", sample(0, 11))
}

func claimScope(t *trial) {
	claim := t.claim(t.a, topic, 1)
	t.claim(t.b, topic, 10)
	if !t.OneTopic {
		t.claim(t.b, topic+"1", 1)
	}
	_, err := t.b.Claim(t.ctx, t.group+"1", topic, 1)
	t.must("Claim", err)
	t.must("Save after claims of other partitions, topics and groups", t.a.Save(t.ctx, claim, sample(1, 3)))
}

func rivalClaims(t *trial) {
	tokens := map[spout.Claim]bool{}
	for round := range int32(8) {
		partition := round / 2 // first without an earlier claim, then with one
		claims, errs := make([]spout.Claim, 6), make([]error, 6)
		var all sync.WaitGroup
		for i := range claims {
			all.Go(func() { claims[i], errs[i] = []spout.Store{t.a, t.b}[i%2].Claim(t.ctx, t.group, topic, partition) })
		}
		all.Wait()
		t.must("claiming one partition from several goroutines", errors.Join(errs...))
		owners := 0
		for _, claim := range claims {
			if tokens[claim] {
				t.failf("two claims of one partition have the token %d", claim.Token)
			}
			tokens[claim] = true
			if err := t.a.Save(t.ctx, claim, sample(partition, 3)); !errors.Is(err, spout.ErrFenced) {
				t.must("Save", err)
				owners++
			}
		}
		if owners != 1 {
			t.failf("after %d claims at once, %d could save, want 1", len(claims), owners)
		}
	}
}

// claimDuringSaves looks for a write that passes the check of its claim before a new claim, and lands after it.
func claimDuringSaves(t *trial) {
	for round := range 20 {
		write := writes[round%2]
		former := t.claim(t.a, topic, 0)
		var latest spout.Checkpoint // the last write that succeeded
		var err error
		ctx, cancel := context.WithCancel(t.ctx)
		going, ended := make(chan struct{}), make(chan struct{})
		claimed := make(chan struct{})
		go func() {
			defer close(ended)
			for offset, late := int64(1), false; err == nil && !late; offset++ {
				select {
				case <-claimed:
					late = true
				default:
				}
				if err = write.call(t.a, ctx, former, sample(0, offset)); err == nil {
					latest = sample(0, offset)
				}
				if offset == 1 {
					close(going)
				}
			}
		}()
		func() {
			defer func() { cancel(); <-ended }()
			<-going
			t.claim(t.b, topic, 0)
			close(claimed)
			atClaim := t.load(t.b)
			<-ended
			if !errors.Is(err, spout.ErrFenced) {
				t.failf("a former owner's last %s returned %v, want spout.ErrFenced", write.name, err)
			}
			t.same("after a "+write.name+" that was under way during a Claim", t.load(t.b), atClaim)
			t.same("after the former owner's last "+write.name+" that succeeded", atClaim, []spout.Checkpoint{latest})
		}()
	}
}

package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spout/spout"
)

const topic = "orders"

// sample is a checkpoint in which every field follows from the offset, so that a mixture of two shows.
func sample(partition int32, offset int64) spout.Checkpoint {
	return spout.Checkpoint{
		Topic: topic, Partition: partition, Offset: offset, LeaderEpoch: int32(offset % 1000),
		TopicID:     "000102030405060708090a0b0c0d0e0f",
		Metadata:    strings.Repeat(fmt.Sprintf("%d,", offset), 1+int(offset%3)*2000),
		StartedOver: fmt.Sprint("label ", offset),
	}
}

// writes are the two methods that store a checkpoint.
var writes = []struct {
	name string
	call func(spout.Store, context.Context, spout.Claim, spout.Checkpoint) error
}{{"Save", spout.Store.Save}, {"Reset", spout.Store.Reset}}

func (t *trial) claim(s spout.Store, topic string, partition int32) spout.Claim {
	claim, err := s.Claim(t.ctx, t.group, topic, partition)
	t.must(fmt.Sprintf("Claim(%q, %q, %d)", t.group, topic, partition), err)
	if want := (spout.Claim{Group: t.group, Topic: topic, Partition: partition, Token: claim.Token}); claim != want {
		t.failf("Claim returned %+v, want %+v", claim, want)
	}
	return claim
}

// put claims a checkpoint's partition and saves it.
func (t *trial) put(s spout.Store, c spout.Checkpoint) spout.Claim {
	claim := t.claim(s, c.Topic, c.Partition)
	t.must("Save under the latest claim", s.Save(t.ctx, claim, c))
	return claim
}

func (t *trial) load(s spout.Store) []spout.Checkpoint {
	got, err := s.Load(t.ctx, t.group)
	t.must(fmt.Sprintf("Load(%q)", t.group), err)
	return got
}

// expect loads the group through both clients.
func (t *trial) expect(when string, want ...spout.Checkpoint) {
	t.same(when, t.load(t.a), want)
	t.same(when, t.load(t.b), want)
}

func (t *trial) same(when string, got, want []spout.Checkpoint) {
	order := func(a, b spout.Checkpoint) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}
	got, want = slices.SortedFunc(slices.Values(got), order), slices.SortedFunc(slices.Values(want), order)
	if len(got) != len(want) {
		t.failf("%s, Load(%q) returned %d checkpoints, want %d", when, t.group, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.failf("%s, Load(%q) returned\n\t%s, want\n\t%s", when, t.group, describe(got[i]), describe(want[i]))
		}
	}
}

func describe(c spout.Checkpoint) string {
	c.Metadata = fmt.Sprintf("%.40q (%d bytes)", c.Metadata, len(c.Metadata))
	return fmt.Sprintf("%+v", c)
}

// refused tries both writes through both clients under a claim that is no longer the latest.
func (t *trial) refused(when string, claim spout.Claim) {
	for _, write := range writes {
		for _, s := range []spout.Store{t.a, t.b} {
			if err := write.call(s, t.ctx, claim, sample(claim.Partition, 666)); !errors.Is(err, spout.ErrFenced) {
				t.failf("%s, %s under the earlier claim returned %v, want spout.ErrFenced", when, write.name, err)
			}
		}
	}
}

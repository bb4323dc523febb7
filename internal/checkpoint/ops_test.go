package checkpoint

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSkipFinishesOneRecordAndNoOther(t *testing.T) {
	key := []byte("key")
	rapid.Check(t, func(t *rapid.T) {
		c := checkpoints.Draw(t, "checkpoint")
		offsets := []int64{c.Offset}
		for _, failure := range c.Failures {
			offsets = append(offsets, failure.Offset)
		}
		offset := rapid.SampledFrom(offsets).Draw(t, "offset")
		if i := slices.IndexFunc(c.Held, func(h Held) bool { return h.From == offset }); i >= 0 {
			c.Held[i].Hash = KeyHash(key)
		}
		skipped, err := c.Skip(offset, 0, key)
		if err != nil {
			t.Fatal(err)
		}
		encoded := Encode(skipped, someScope, MaxLimit)
		got, err := Decode(encoded.Metadata, someScope, encoded.Offset)
		if _, failed := got.Failure(offset); err != nil || failed || isOpen(got, offset, KeyHash(key)) {
			t.Fatalf("got %+v, error %v", got, err)
		}
		compare(c, got, func(other int64, was, is bool) {
			if other != offset && was != is {
				t.Fatalf("offset %d was open: %t, is open: %t", other, was, is)
			}
		})
	})
}

func TestSkipRefusesARecordThatMayNotBeNext(t *testing.T) {
	c := Checkpoint{Offset: 3, Frontier: 20, Open: []Run{{3, 6}}, Held: []Held{{Hash: KeyHash([]byte("held")), From: 8}}}
	for offset, want := range map[int64]error{2: ErrFinished, 4: ErrNotNext, 7: ErrFinished, 9: ErrNotNext, 25: ErrNotNext} {
		if _, err := c.Skip(offset, 0, []byte("held")); !errors.Is(err, want) {
			t.Errorf("offset %d gave %v, want %v", offset, err, want)
		}
	}
}

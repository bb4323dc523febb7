package storetest

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"

	"github.com/spout/spout"
)

func roundTrip(t *trial) {
	t.expect("in a new group")
	t.claim(t.a, topic, 0)
	t.expect("after a claim alone")

	var ascii strings.Builder
	for c := byte(1); c < 0x80; c++ {
		ascii.WriteByte(c)
	}
	want := []spout.Checkpoint{
		{Topic: topic, Partition: 0, Offset: 0, LeaderEpoch: -1},
		sample(1, 42),
		{Topic: topic, Partition: math.MaxInt32, Offset: math.MaxInt64, LeaderEpoch: math.MaxInt32},
		{Topic: topic, Partition: 3, Offset: 1<<53 + 1, Metadata: " " + ascii.String() + " ", StartedOver: `l'été "25" \`},
		{Topic: topic, Partition: 4, Offset: 7, Metadata: strings.Repeat(`<"a\`, spout.MaxStoredMetadata/4)},
	}
	for _, c := range want {
		t.put(t.a, c)
	}
	t.expect("after saving", want...)
	t.same("through a client opened later", t.load(t.open()), want)
	for _, c := range want {
		t.claim(t.b, c.Topic, c.Partition)
	}
	t.expect("after new claims", want...)
}

func replace(t *trial) {
	for partition, write := range writes {
		t.group += "+"
		claim := t.claim(t.a, topic, int32(partition))
		for _, c := range []spout.Checkpoint{
			sample(claim.Partition, 101), sample(claim.Partition, 200), sample(claim.Partition, 200), sample(claim.Partition, 30),
			{Topic: topic, Partition: claim.Partition, LeaderEpoch: -1},
		} {
			t.must(write.name, write.call(t.a, t.ctx, claim, c))
			t.expect("after "+write.name, c)
		}
	}
}

// groupNames has names that a path, a URL, a pattern, a collation or a narrow column would confuse.
func groupNames(t *trial) {
	base, long := t.group, strings.Repeat("x", 300)
	var names []string
	for _, end := range []string{
		"", "a", "A", "a ", "a.", "_", "%", "*", "/a", "%2Fa", "_a", `\a`, "/", "/../b", "/partition_0", "/" + topic, ":0",
		"'; --", `"`, "?a=b#c", "\n", "\u00e9", "e\u0301", "e", "\U0001F600", "\U0001F601", long + "1", long + "2",
	} {
		names = append(names, base+end)
	}
	names = append(names, "../"+base, "."+base, "~"+base, "/"+base)
	for i, name := range names {
		t.group = name
		t.same("before the group's first save", t.load(t.b), nil)
		t.put(t.a, sample(0, int64(3*i)))
	}
	for i, name := range names {
		t.group = name
		t.same("after saving groups with like names", t.load(t.b), []spout.Checkpoint{sample(0, int64(3*i))})
	}
}

func topics(t *trial) {
	var want []spout.Checkpoint
	for i, name := range []string{topic, "Orders", "orders.1", "orders_1", "orders-1", strings.Repeat("t", 249)} {
		c := sample(1, int64(3*i))
		c.Topic = name
		claim, err := t.a.Claim(t.ctx, t.group, name, c.Partition)
		if err != nil && i > 0 && t.OneTopic {
			continue
		}
		t.must("Claim of topic "+name, err)
		t.must("Save to topic "+name, t.a.Save(t.ctx, claim, c))
		want = append(want, c)
	}
	t.expect("with one partition number in several topics", want...)
}

func manyPartitions(t *trial) {
	want := make([]spout.Checkpoint, 120)
	errs := make([]error, len(want))
	var all sync.WaitGroup
	for i := range want {
		want[i] = sample(int32(i), int64(3*i))
		all.Go(func() {
			claim, err := t.a.Claim(t.ctx, t.group, topic, int32(i))
			if errs[i] = err; err == nil {
				errs[i] = t.a.Save(t.ctx, claim, want[i])
			}
		})
	}
	all.Wait()
	t.must("claiming and saving many partitions at once", errors.Join(errs...))
	t.expect("after saving many partitions at once", want...)
}

func atomicSave(t *trial) {
	const last = 60
	claim := t.put(t.a, sample(0, 0))
	var writer sync.WaitGroup
	defer writer.Wait()
	ctx, failed := context.WithCancelCause(t.ctx)
	defer failed(nil)
	writer.Go(func() {
		for offset := int64(1); offset <= last && ctx.Err() == nil; offset++ {
			if err := t.a.Save(ctx, claim, sample(0, offset)); err != nil {
				failed(err)
			}
		}
	})
	for seen := int64(0); seen < last; {
		t.must("Save during Loads", context.Cause(ctx))
		got := t.load(t.b)
		if len(got) == 1 {
			seen = max(seen, got[0].Offset)
		}
		t.same("during Saves", got, []spout.Checkpoint{sample(0, seen)})
	}
}

package records

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/reader"
)

// batchLog notes each batch that a client writes.
type batchLog chan kgo.ProduceBatchMetrics

func (b batchLog) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	b <- m
}

func TestReadStartsInsideACompressedBatch(t *testing.T) {
	c := harness.Shared(t)
	start := time.Now().Truncate(time.Hour).UTC()
	for name, codec := range map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			topic, batches := c.Topic(t, 1), make(batchLog, 100)
			client := c.Client(t, kgo.ProducerBatchCompression(codec), kgo.ManualFlushing(), kgo.WithHooks(batches))
			for i := range 100 {
				value := strconv.Itoa(i) + strings.Repeat(" ", 100)
				client.Produce(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value), Timestamp: start.Add(time.Duration(i) * time.Millisecond)}, nil)
			}
			check(t, client.Flush(harness.Context(t)))
			harness.Wait(t, "the batch", func() bool { return len(batches) > 0 })
			if batch := <-batches; batch.NumRecords != 100 || batch.CompressionType == 0 {
				t.Fatalf("not one compressed batch: %+v", batch)
			}
			for flags, want := range map[string]string{
				"--from 57 --max 3": "57 58 59",
				"--from 57 --to 59": "57 58",
				"--last 2":          "98 99",
				"--max 1 --from " + start.Add(57*time.Millisecond).Format(time.RFC3339Nano): "57",
			} {
				if got := raw(t, c, topic, strings.Fields(flags)...); got != want {
					t.Errorf("%s: %q, want %q", flags, got, want)
				}
			}
		})
	}
}

func TestReadEndsOnEmptyTransactionalAndTrimmedTopics(t *testing.T) {
	c, ctx := harness.Shared(t), harness.Context(t)
	topic := c.Topic(t, 1)
	expect := func(want string, flags ...string) {
		t.Helper()
		if got := raw(t, c, topic, flags...); got != want {
			t.Errorf("%q: %q, want %q", flags, got, want)
		}
	}
	expect("", "--until-end")

	client := c.Client(t, kgo.TransactionalID(harness.Name(t)), kgo.DefaultProduceTopic(topic))
	for i, values := range []string{"a b", "x x x", "c", "y y", "open"} {
		check(t, client.BeginTransaction())
		for value := range strings.FieldsSeq(values) {
			check(t, client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
		}
		if values != "open" {
			check(t, client.EndTransaction(ctx, i%2 == 0))
		}
	}
	expect("a b c", "--until-end")
	expect("b c", "--last", "2")
	expect("c", "--from", "4", "--until-end")
	expect("a b x x x c y y open", "--until-end", "--uncommitted")
	check(t, client.EndTransaction(ctx, kgo.TryAbort))

	var trim kadm.Offsets
	trim.AddOffset(topic, 0, 1, -1)
	deleted, err := c.Admin(t).DeleteRecords(ctx, trim)
	check(t, err)
	check(t, deleted.Error())
	expect("b c", "--until-end")
	fails(t, c, "records before offset 1 have been deleted", "read", topic, "--from", "0")
}

func TestReadCountsRecordsAndNotOffsetsInACompactedTopic(t *testing.T) {
	c := harness.Shared(t)
	topic := c.Topic(t, 1, "cleanup.policy=compact", "segment.ms=1000", "min.cleanable.dirty.ratio=0")
	var records []*kgo.Record
	for i, key := range "abccccc" {
		records = append(records, &kgo.Record{Key: []byte{byte(key)}, Value: fmt.Appendf(nil, "%c%d", key, i), Timestamp: time.Now().Add(-time.Hour)})
	}
	c.Produce(t, topic, records...)
	// Its later timestamp closes the first segment, which the cleaner may then compact.
	c.Produce(t, topic, kgo.KeyStringRecord("d", "d7"))
	harness.Wait(t, "compaction", func() bool { return consume(t, c, topic, 4)[2].Offset == 6 })
	for flags, want := range map[string]string{
		"--until-end":          "a0 b1 c6 d7",
		"--last 3":             "b1 c6 d7",
		"--to 4":               "a0 b1",
		"--from 3 --until-end": "c6 d7",
	} {
		if got := raw(t, c, topic, strings.Fields(flags)...); got != want {
			t.Errorf("%s: %q, want %q", flags, got, want)
		}
	}
}

func TestKillingTheLeaderMidwayLosesAndRepeatsNothing(t *testing.T) {
	c := harness.Start(t, harness.Options{Brokers: 3})
	topic, ctx := c.Topic(t, 1), harness.Context(t)
	const total = 20_000
	var input strings.Builder
	for i := range total {
		fmt.Fprintf(&input, "%0200d\n", i)
	}
	pipe(t, c, input.String(), "produce", topic, "--compression", "none").Output(t)
	following := c.StartSpout(t, "read", topic, "--format", "raw")

	// The log is four full batches, and the reader is never more than one ahead.
	r, err := reader.Open(ctx, c.Client(t), reader.Config{Topic: topic, To: reader.Latest(), FetchBytes: 1})
	check(t, err)
	defer r.Close()
	next := 0
	for record, err := range r.All(ctx) {
		check(t, err)
		if got, _ := strconv.Atoi(string(record.Value)); got != next {
			t.Fatalf("record %d came in place of %d", got, next)
		}
		if next++; next == 100 {
			harness.Wait(t, "read to catch up", func() bool { return len(following.Stdout()) >= input.Len() })
			topics, err := c.Admin(t).ListTopics(ctx, topic)
			check(t, err)
			c.Kill(t, topics[topic].Partitions[0].Leader)
		}
	}
	if next != total {
		t.Errorf("read %d records of %d", next, total)
	}

	pipe(t, c, "after\n", "produce", topic).Output(t)
	harness.Wait(t, "read to follow the new leader", func() bool { return strings.HasSuffix(following.Stdout(), "after\n") })
	if got := following.Stdout(); got != input.String()+"after\n" {
		t.Errorf("read printed %d lines of %d", strings.Count(got, "\n"), total+1)
	}
}

package spouttest

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/deadletter"
	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/reader"
)

// CreateTopic creates a topic. Producing to one that is missing creates it with one partition.
func (b *Broker) CreateTopic(topic string, partitions int) {
	b.t.Helper()
	b.must("create topic "+topic, b.create(topic, partitions))
}

func (b *Broker) create(topic string, partitions int) error {
	const mostPartitions = 10_000
	if !letter.ValidTopic(topic) {
		return errors.New("a topic's name has 1 to 249 letters, digits, dots, dashes and underscores")
	}
	if partitions < 1 || partitions > mostPartitions {
		return errors.New("it needs from 1 to 10,000 partitions")
	}
	return b.broker.Cluster().CreateTopic(topic, int32(partitions), nil)
}

func (b *Broker) ensureTopic(topic string) {
	b.t.Helper()
	if err := b.create(topic, 1); !errors.Is(err, kerr.TopicAlreadyExists) {
		b.must("create topic "+topic, err)
	}
}

// Produce writes a record for each value, in order, all with the same key.
func (b *Broker) Produce(topic, key string, values ...string) {
	b.t.Helper()
	records := make([]spout.Record, len(values))
	for i, value := range values {
		records[i] = spout.Record{Key: []byte(key), Value: []byte(value)}
	}
	b.ProduceRecords(topic, records...)
}

// ProduceJSON is [Broker.Produce] for values that it encodes as JSON.
func (b *Broker) ProduceJSON(topic, key string, values ...any) {
	b.t.Helper()
	texts := make([]string, len(values))
	for i, value := range values {
		text, err := json.Marshal(value)
		b.must("encode a value for "+topic, err)
		texts[i] = string(text)
	}
	b.Produce(topic, key, texts...)
}

// ProduceRecords writes the Key, Value, Headers and Timestamp of each record. A
// nil Key is no key and a nil Value is a tombstone. The key picks the partition.
func (b *Broker) ProduceRecords(topic string, records ...spout.Record) {
	b.t.Helper()
	b.ensureTopic(topic)
	batch := make([]*kgo.Record, len(records))
	for i, r := range records {
		batch[i] = &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
	}
	ctx, cancel := requestContext()
	defer cancel()
	b.must("produce to "+topic, b.client.ProduceSync(ctx, batch...).FirstErr())
}

// Records returns all that a topic holds now, by partition and then by offset.
func (b *Broker) Records(topic string) []spout.Record {
	b.t.Helper()
	var records []spout.Record
	for _, r := range b.read(topic) {
		records = append(records, spout.Record{
			Topic: topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
		})
	}
	return records
}

// DeadLetters returns the letters in a dead-letter topic, in the order of the
// records that they came from.
func (b *Broker) DeadLetters(topic string) []*deadletter.Letter {
	b.t.Helper()
	var letters []*deadletter.Letter
	for _, r := range b.read(topic) {
		letters = append(letters, deadletter.Parse(r))
	}
	slices.SortStableFunc(letters, func(x, y *deadletter.Letter) int {
		return cmp.Or(cmp.Compare(x.Origin.Topic, y.Origin.Topic),
			cmp.Compare(x.Origin.Partition, y.Origin.Partition), cmp.Compare(x.Origin.Offset, y.Origin.Offset))
	})
	return letters
}

func (b *Broker) read(topic string) []*kgo.Record {
	b.t.Helper()
	ctx, cancel := requestContext()
	defer cancel()
	r, err := reader.Open(ctx, b.client, reader.Config{Topic: topic, To: reader.Latest(), Logger: slog.New(slog.NewTextHandler(b.log, nil))})
	b.must("read "+topic, err)
	defer r.Close()
	var records []*kgo.Record
	for record, err := range r.All(ctx) {
		b.must("read "+topic, err)
		records = append(records, record)
	}
	slices.SortStableFunc(records, func(x, y *kgo.Record) int { return cmp.Compare(x.Partition, y.Partition) })
	return records
}

// Committed returns a group's offset in each partition of a topic where it has
// one. That is the offset of the first record that is not finished.
func (b *Broker) Committed(group, topic string) map[int32]int64 {
	b.t.Helper()
	ctx, cancel := requestContext()
	defer cancel()
	commits, err := b.admin.FetchOffsets(ctx, group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		b.must("read the offsets of group "+group, cmp.Or(err, commits.Error()))
	}
	offsets := map[int32]int64{}
	for partition, commit := range commits[topic] {
		if commit.At >= 0 {
			offsets[partition] = commit.At
		}
	}
	return offsets
}

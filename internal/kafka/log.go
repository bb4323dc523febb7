package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The queries here answer for as many partitions as they can, and return the
// first error beside that: one partition without a leader must not hold up the rest.

// Starts returns the first offset of each log.
func (c *Cluster) Starts(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
	return c.listOffsets(ctx, partitions, -2, false)
}

// Ends returns each log's high watermark.
func (c *Cluster) Ends(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
	return c.listOffsets(ctx, partitions, -1, false)
}

// ReadableEnds returns how far each log can be read now: short of any open
// transaction, unless reading uncommitted.
func (c *Cluster) ReadableEnds(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
	return c.listOffsets(ctx, partitions, -1, !c.dialer.ReadUncommitted)
}

// OffsetsAt returns the first offset at or after a time, or -1 if there is none.
func (c *Cluster) OffsetsAt(ctx context.Context, partitions []Partition, t time.Time) (map[Partition]int64, error) {
	return c.listOffsets(ctx, partitions, max(0, t.UnixMilli()), !c.dialer.ReadUncommitted)
}

func (c *Cluster) listOffsets(ctx context.Context, partitions []Partition, timestamp int64, committed bool) (map[Partition]int64, error) {
	offsets := map[Partition]int64{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if committed {
		req.IsolationLevel = 1
	}
	for topic, ids := range byTopic(partitions) {
		t := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, id := range ids {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = id, timestamp
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	var first error
	for _, shard := range c.client.RequestSharded(ctx, req) {
		if first = cmp.Or(first, shard.Err); shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				partition := Partition{t.Topic, p.Partition}
				if first = cmp.Or(first, codeError(partition, p.ErrorCode)); p.ErrorCode == 0 {
					offsets[partition] = p.Offset
				}
			}
		}
	}
	return offsets, first
}

// EpochEnd is the highest epoch of a log that is not above the one asked for, and where it ends.
type EpochEnd struct {
	Epoch int32
	End   int64
}

// EpochEnds asks where the given leader epochs end, which shows whether a log was cut.
func (c *Cluster) EpochEnds(ctx context.Context, epochs map[Partition]int32) (map[Partition]EpochEnd, error) {
	ends := map[Partition]EpochEnd{}
	if len(epochs) == 0 {
		return ends, nil
	}
	topics := map[string][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
	for partition, epoch := range epochs {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition, p.LeaderEpoch = partition.ID, epoch
		topics[partition.Topic] = append(topics[partition.Topic], p)
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: partitions})
	}
	var first error
	for _, shard := range c.client.RequestSharded(ctx, req) {
		if first = cmp.Or(first, shard.Err); shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.OffsetForLeaderEpochResponse).Topics {
			for _, p := range t.Partitions {
				partition := Partition{t.Topic, p.Partition}
				if first = cmp.Or(first, codeError(partition, p.ErrorCode)); p.ErrorCode == 0 {
					ends[partition] = EpochEnd{p.LeaderEpoch, p.EndOffset}
				}
			}
		}
	}
	return ends, first
}

// EmptyUntil returns the end of the stretch that begins at offset and has no
// record to read, which is offset itself if there is none. A reader moves over
// such a stretch without a word, so at the end of a log (compacted away, or
// aborted just before an open transaction) only asking shows that it is done.
func (c *Cluster) EmptyUntil(ctx context.Context, partition Partition, topic Topic, offset int64) (int64, error) {
	leader := topic.Leaders[partition.ID]
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = partition.ID, offset, leader.Epoch, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes = p.PartitionMaxBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: partition.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	if !c.dialer.ReadUncommitted {
		req.IsolationLevel = 1
	}
	resp, err := req.RequestWith(ctx, c.client.Broker(int(leader.Broker)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return offset, err
	}
	decompressor, _ := c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: offset, IsolationLevel: c.dialer.isolation(), Topic: partition.Topic, Partition: partition.ID,
	}, &resp.Topics[0].Partitions[0], cmp.Or(decompressor, kgo.DefaultDecompressor()), nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return offset, fetched.Err
	}
	return next, nil
}

func codeError(partition Partition, code int16) error {
	if err := kerr.ErrorForCode(code); err != nil {
		return fmt.Errorf("%s: %w", partition, err)
	}
	return nil
}

package reader

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxWaitMillis  = 500
	partitionBytes = 1 << 20
)

var decompressor = kgo.DefaultDecompressor()

type response struct {
	broker     int32
	partitions []fetched
}

// fetched is one partition's share of a response.
type fetched struct {
	cursor *cursor
	data   *kmsg.FetchResponseTopicPartition
	err    error
}

func (t *topic) fetchRequest(cursors []*cursor) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopic{Topic: t.cfg.Topic, TopicID: t.id}
	for _, c := range cursors {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset = c.partition, c.next
		p.PartitionMaxBytes = min(partitionBytes, t.cfg.FetchBytes)
		p.LastFetchedEpoch = c.epoch // so that the leader can tell us if our logs have parted
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = maxWaitMillis, 1, t.cfg.FetchBytes
	req.IsolationLevel, req.Topics = t.isolation(), []kmsg.FetchRequestTopic{asked}
	return req
}

// fetch answers for every cursor. It runs in its own goroutine, and so changes nothing.
func (t *topic) fetch(ctx context.Context, broker int32, req *kmsg.FetchRequest, cursors []*cursor) response {
	answers := map[int32]*kmsg.FetchResponseTopicPartition{}
	resp, err := req.RequestWith(ctx, t.client.Broker(int(broker)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, answered := range resp.Topics {
			for i := range answered.Partitions {
				answers[answered.Partitions[i].Partition] = &answered.Partitions[i]
			}
		}
	}
	partitions := make([]fetched, len(cursors))
	for i, c := range cursors {
		f := fetched{cursor: c, data: answers[c.partition], err: err}
		switch {
		case err != nil:
		case f.data == nil:
			// A broker that is throttling the client answers with no partitions.
			empty := kmsg.NewFetchResponseTopicPartition()
			f.data = &empty
		default:
			f.err = kerr.ErrorForCode(f.data.ErrorCode)
		}
		partitions[i] = f
	}
	return response{broker: broker, partitions: partitions}
}

// decode returns the records at or after from, and the offset to fetch next.
func (t *topic) decode(data *kmsg.FetchResponseTopicPartition, from int64) ([]*kgo.Record, int64, error) {
	opts := kgo.ProcessFetchPartitionOpts{Topic: t.cfg.Topic, Partition: data.Partition, Offset: from, IsolationLevel: kgo.ReadCommitted()}
	if t.cfg.Uncommitted {
		opts.IsolationLevel = kgo.ReadUncommitted()
	}
	decoded, next := kgo.ProcessFetchPartition(opts, data, decompressor, nil)
	return decoded.Records, next, decoded.Err
}

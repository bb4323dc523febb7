package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Most probes want one record, so the first fetch is small.
	firstProbeBytes = 32 << 10
	laterProbeBytes = 1 << 20
	fetchBytes      = 16 << 20
	// mostBarrenFetches ends a probe in a long stretch of aborted records.
	mostBarrenFetches = 32
)

// A probe reads a few scattered records of a partition. A consumer would cost a
// session and a seek for each; probes share one fetch per leader.
type probe struct {
	TopicPartition
	// next is the lowest offset still wanted, or None when the probe is done.
	next int64
	// visit gets the first committed record at or after next, and returns the new next.
	visit func(*kgo.Record) int64

	fetches, barren int
	err             error
}

// runProbes runs at most one probe per partition to its end, and returns the first error of any.
func (a *Admin) runProbes(ctx context.Context, probes []*probe) error {
	slices.SortFunc(probes, func(x, y *probe) int { return x.compare(y.TopicPartition) })
	topics := make([]string, len(probes))
	for i, p := range probes {
		topics[i] = p.Topic
	}
	l, err := a.loadLayout(ctx, topics)
	if err != nil {
		return err
	}
	byLeader := map[int32][]*probe{}
	for _, p := range probes {
		var leader int32
		if leader, p.err = l.leader(p.TopicPartition); p.err == nil {
			byLeader[leader] = append(byLeader[leader], p)
		}
	}
	var wg sync.WaitGroup
	for leader, pending := range byLeader {
		wg.Go(func() {
			for len(pending) > 0 {
				a.fetchProbes(ctx, l, leader, pending)
				pending = slices.DeleteFunc(pending, func(p *probe) bool { return p.next == None || p.err != nil })
			}
		})
	}
	wg.Wait()
	for _, p := range probes {
		if p.err != nil {
			return fmt.Errorf("read records of %s: %w", p.Label(), p.err)
		}
	}
	return nil
}

// fetchProbes advances or fails the first probe at least, since Kafka returns
// the first batch of a fetch whatever its size.
func (a *Admin) fetchProbes(ctx context.Context, l layout, leader int32, pending []*probe) {
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.IsolationLevel, request.SessionEpoch = fetchBytes, readCommitted, None
	byName := make(map[TopicPartition]*probe, len(pending))
	names := map[[16]byte]string{}
	for i, p := range pending {
		if i == 0 || pending[i-1].Topic != p.Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: l[p.Topic].id})
			names[l[p.Topic].id] = p.Topic
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Partition, p.next, laterProbeBytes
		if p.fetches++; p.fetches == 1 {
			partition.PartitionMaxBytes = firstProbeBytes
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, partition)
		byName[p.TopicPartition] = p
	}

	response, err := request.RequestWith(ctx, retrying{a.client.Broker(int(leader))})
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		for _, p := range pending {
			p.err = err
		}
		return
	}
	first, wanted := pending[0], pending[0].next
	for _, t := range response.Topics {
		for i, partition := range t.Partitions {
			if p := byName[TopicPartition{cmp.Or(t.Topic, names[t.TopicID]), partition.Partition}]; p != nil {
				p.advance(&t.Partitions[i])
			}
		}
	}
	if first.next == wanted && first.err == nil && response.ThrottleMillis == 0 {
		// The broker has nothing to give: compaction took the rest of the log.
		first.next = None
	}
}

var errNoCommittedRecord = errors.New("found only aborted records")

func (p *probe) advance(response *kmsg.FetchResponseTopicPartition) {
	fetched, reached := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: p.next, IsolationLevel: kgo.ReadCommitted(), Topic: p.Topic, Partition: p.Partition,
	}, response, kgo.DefaultDecompressor(), nil)
	if p.err = fetched.Err; p.err != nil {
		return
	}
	if reached > p.next {
		p.barren++
	}
	for _, r := range fetched.Records {
		if r.Offset >= p.next {
			p.barren = 0
			if p.next = p.visit(r); p.next == None {
				return
			}
		}
	}
	p.next = max(p.next, reached)
	stableEnd := fetched.LastStableOffset
	if stableEnd < 0 {
		stableEnd = fetched.HighWatermark
	}
	switch {
	case p.next >= stableEnd:
		p.next = None
	case p.barren >= mostBarrenFetches:
		p.err = errNoCommittedRecord
	}
}

// retrying sends requests to one broker, again if the connection fails.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, request)
}

// timestampOf is zero for a record without a timestamp, which Kafka stores as -1.
func timestampOf(r *kgo.Record) time.Time {
	if r.Timestamp.UnixMilli() < 0 {
		return time.Time{}
	}
	return r.Timestamp
}

package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errNoAnswer = errors.New("the broker's answer left it out")

func isUnknownTopic(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// coordinatorWait covers a new cluster creating __consumer_offsets, and a coordinator that is moving.
const coordinatorWait = 15 * time.Second

// awaitCoordinators repeats try while it reports a coordinator that is not
// ready. The client gives up on those at once when a request names many groups.
func awaitCoordinators(ctx context.Context, try func() (again bool)) {
	deadline := time.Now().Add(coordinatorWait)
	for pause := 50 * time.Millisecond; try() && time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func isCoordinatorNotReady(err error) bool {
	return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.NotCoordinator)
}

// topicLayout is a topic's id and the leader of each of its partitions.
type topicLayout struct {
	id      [16]byte
	leaders map[int32]int32
	err     error
}

type layout map[string]topicLayout

// loadLayout bypasses the client's cache: a reset must see a partition that was just added.
func (a *Admin) loadLayout(ctx context.Context, topics []string) (layout, error) {
	loaded := layout{}
	if len(topics) == 0 {
		return loaded, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		topic := kmsg.NewMetadataRequestTopic()
		topic.Topic = &name
		request.Topics = append(request.Topics, topic)
		loaded[name] = topicLayout{err: errNoAnswer}
	}
	response, err := request.RequestWith(ctx, a.client)
	if err != nil {
		return nil, fmt.Errorf("read topic metadata: %w", err)
	}
	for _, t := range response.Topics {
		topic := topicLayout{id: t.TopicID, leaders: map[int32]int32{}, err: kerr.ErrorForCode(t.ErrorCode)}
		for _, p := range t.Partitions {
			topic.leaders[p.Partition] = p.Leader
		}
		loaded[orEmpty(t.Topic)] = topic
	}
	return loaded, nil
}

// loadTopicNames maps ids to names, and is empty if the cluster cannot be asked.
func (a *Admin) loadTopicNames(ctx context.Context) map[[16]byte]string {
	names := map[[16]byte]string{}
	if response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, a.client); err == nil {
		for _, t := range response.Topics {
			names[t.TopicID] = orEmpty(t.Topic)
		}
	}
	return names
}

func (l layout) checkTopic(name string) error {
	switch err := l[name].err; {
	case isUnknownTopic(err):
		return fmt.Errorf("topic %q does not exist", name)
	case err != nil:
		return fmt.Errorf("topic %q: %w", name, err)
	}
	return nil
}

func (l layout) checkPartition(tp TopicPartition) error {
	if err := l.checkTopic(tp.Topic); err != nil {
		return err
	}
	leaders := l[tp.Topic].leaders
	if _, exists := leaders[tp.Partition]; !exists {
		return fmt.Errorf("topic %q has no partition %d: its last is %d", tp.Topic, tp.Partition, len(leaders)-1)
	}
	return nil
}

func (l layout) leader(tp TopicPartition) (int32, error) {
	if err := l.checkPartition(tp); err != nil {
		return None, err
	}
	leader := l[tp.Topic].leaders[tp.Partition]
	if leader < 0 {
		return None, fmt.Errorf("%s has no leader: its brokers are down", tp.Label())
	}
	return leader, nil
}

func (l layout) partitions(topic string) []int32 {
	return slices.Sorted(maps.Keys(l[topic].leaders))
}

// The timestamps with which ListOffsets asks for the two ends of a log.
const (
	timestampLatest   = -1
	timestampEarliest = -2
)

const (
	readUncommitted int8 = iota
	readCommitted
)

type listedOffset struct {
	offset int64
	err    error
}

// listOffsets asks each leader once, and has an entry for every partition.
func (a *Admin) listOffsets(ctx context.Context, l layout, partitions []TopicPartition, timestamp int64, isolation int8) map[TopicPartition]listedOffset {
	listed := make(map[TopicPartition]listedOffset, len(partitions))
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, tp := range partitions {
		if _, seen := listed[tp]; seen {
			continue
		}
		// The client would retry a leaderless partition until it timed out.
		if _, err := l.leader(tp); err != nil {
			listed[tp] = listedOffset{None, err}
			continue
		}
		listed[tp] = listedOffset{None, errNoAnswer}
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = tp.Partition, timestamp
		byTopic[tp.Topic] = append(byTopic[tp.Topic], p)
	}
	if len(byTopic) == 0 {
		return listed
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for topic, ps := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: ps})
	}
	note := func(tp TopicPartition, offset int64, err error) {
		if err != nil {
			offset, err = None, fmt.Errorf("list the offsets of %s: %w", tp.Label(), err)
		}
		listed[tp] = listedOffset{offset, err}
	}
	for _, shard := range a.client.RequestSharded(ctx, request) {
		if response, ok := shard.Resp.(*kmsg.ListOffsetsResponse); ok && shard.Err == nil {
			for _, t := range response.Topics {
				for _, p := range t.Partitions {
					note(TopicPartition{t.Topic, p.Partition}, p.Offset, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		} else if failed, ok := shard.Req.(*kmsg.ListOffsetsRequest); ok {
			for _, t := range failed.Topics {
				for _, p := range t.Partitions {
					note(TopicPartition{t.Topic, p.Partition}, None, shard.Err)
				}
			}
		}
	}
	return listed
}

// bounds is the extent of a partition's log. With an error, all three are None.
type bounds struct {
	start, stableEnd, end int64
	err                   error
}

func (a *Admin) loadBounds(ctx context.Context, l layout, partitions []TopicPartition) map[TopicPartition]bounds {
	var starts map[TopicPartition]listedOffset
	var wg sync.WaitGroup
	wg.Go(func() { starts = a.listOffsets(ctx, l, partitions, timestampEarliest, readUncommitted) })
	// The stable end is read last. Read first, any record produced in between
	// would look like an open transaction.
	ends := a.listOffsets(ctx, l, partitions, timestampLatest, readUncommitted)
	stableEnds := a.listOffsets(ctx, l, partitions, timestampLatest, readCommitted)
	wg.Wait()

	loaded := make(map[TopicPartition]bounds, len(ends))
	for tp, end := range ends {
		if err := cmp.Or(end.err, starts[tp].err, stableEnds[tp].err); err != nil {
			loaded[tp] = bounds{None, None, None, err}
			continue
		}
		start := starts[tp].offset
		last := max(start, end.offset)
		loaded[tp] = bounds{start: start, stableEnd: min(stableEnds[tp].offset, last), end: last}
	}
	return loaded
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

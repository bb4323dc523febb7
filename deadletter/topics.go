package deadletter

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/reader"
)

// defaultBatchBytes is just under Kafka's default max.message.bytes.
const defaultBatchBytes = 1_000_012

type topicInfo struct {
	id         [16]byte
	partitions int
}

// describe asks the cluster, never the client's cache, and creates nothing.
func (q *Queue) describe(ctx context.Context, topic string) (topicInfo, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, q.client)
	if err == nil && len(response.Topics) != 1 {
		err = errors.New("the broker's answer leaves it out")
	}
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return topicInfo{}, fmt.Errorf("%w: %q", reader.ErrNoTopic, topic)
	}
	if err != nil {
		return topicInfo{}, fmt.Errorf("topic %q: %w", topic, err)
	}
	return topicInfo{response.Topics[0].TopicID, len(response.Topics[0].Partitions)}, nil
}

// setting returns a topic's setting, or "" for a client that may not see it.
func (q *Queue) setting(ctx context.Context, topic, key string) string {
	described, _ := kadm.NewClient(q.client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Key == key {
				return config.MaybeValue()
			}
		}
	}
	return ""
}

// learnBatchLimit lets the client send all that topic accepts, and refuse a
// letter that is too large alone rather than have its whole batch refused.
func (q *Queue) learnBatchLimit(ctx context.Context, topic string) {
	if limit, err := strconv.ParseInt(q.setting(ctx, topic, "max.message.bytes"), 10, 32); err == nil {
		q.batchLimits.Store(topic, int32(min(max(limit, 512), 1<<30))) // the client's bounds
	}
}

func (q *Queue) batchLimit(topic string) int32 {
	stored, _ := q.batchLimits.Load(topic)
	if limit, ok := stored.(int32); ok {
		return limit
	}
	return defaultBatchBytes
}

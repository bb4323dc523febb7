package spout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/spout/spout/internal/kafka"
)

const (
	startTimeout = 14 * time.Second
	leaveTimeout = time.Second
)

// start checks what can be checked and joins the group. With UntilEnd it returns the finish line.
func (c *Consumer) start(ctx context.Context) (end *finishLine, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	dialer := c.cfg.dialer()
	if c.cluster, err = dialer.Connect(ctx); err != nil {
		return nil, err
	}
	if c.cfg.Protocol == ProtocolConsumer {
		if ok, err := c.cluster.HasConsumerProtocol(ctx); err != nil {
			return nil, fmt.Errorf("ask Kafka for its versions: %w", err)
		} else if !ok {
			return nil, errors.New("the brokers do not have the consumer group protocol, which needs Kafka 4.0; use the classic one")
		}
	}
	topics, err := c.findTopics(ctx)
	if err != nil {
		return nil, err
	}
	c.watcher.first, c.watcher.latest = topics, maps.Clone(topics)
	if err := c.cfg.Sharing.checkListed(topics); err != nil {
		return nil, err
	}
	if c.cfg.Store != nil {
		if _, err := ask(ctx, c.storedCheckpoints); err != nil {
			return nil, err
		}
	}
	if err := c.findCoordinator(ctx, topics); err != nil {
		return nil, err
	}
	if c.cfg.ExactlyOnce {
		c.transactor = dialer.Transactor(c.cfg.transactionalID())
	}
	if c.cfg.UntilEnd {
		if end, err = newFinishLine(ctx, c, topics); err != nil {
			return nil, err
		}
	}
	if c.cfg.DeadLetterTopic != "" {
		if c.letters, err = dialer.LetterWriter(c.cfg.DeadLetterTopic); err != nil {
			return nil, err
		}
	}
	if c.cfg.OpsTopic != "" {
		if err := c.openOps(ctx); err != nil {
			return nil, err
		}
	}
	if c.cfg.Sharing.solo() {
		c.assignOwn(topics)
		return end, nil
	}
	group, err := dialer.Join(kafka.GroupOptions{
		Name: c.cfg.Group, Topics: c.cfg.Topics, Pattern: c.cfg.pattern,
		ConsumerProtocol: c.cfg.Protocol == ProtocolConsumer, Balancers: c.cfg.Balancers, InstanceID: c.cfg.InstanceID,
		SessionTimeout: c.cfg.SessionTimeout, RebalanceTimeout: c.cfg.RebalanceTimeout, HeartbeatInterval: c.cfg.HeartbeatInterval,
		Assigned: c.assigned, Revoked: c.revoked, Lost: c.lost, Failed: c.groupFailed,
	})
	if err != nil {
		return nil, err
	}
	c.group.Store(group)
	c.log.Info("joining the group", "topics", slices.Sorted(maps.Keys(topics)))
	return end, nil
}

// findCoordinator waits for the group's coordinator, which a new cluster has to set up first.
func (c *Consumer) findCoordinator(ctx context.Context, topics map[string]kafka.Topic) error {
	if c.cfg.Sharing.solo() && c.cfg.DisableMirror {
		return nil
	}
	for {
		_, err := c.cluster.Commits(ctx, c.cfg.Group, topics, false)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return fmt.Errorf("cannot be in group %q: this user needs the Read permission on it (%w)", c.cfg.Group, err)
		case !sleep(ctx, retryPause, nil):
			return fmt.Errorf("no broker coordinates group %q; if the cluster is new, check that offsets.topic.replication.factor is no more than its number of brokers (%w)", c.cfg.Group, err)
		}
	}
}

// findTopics returns the topics to consume, once those that are named exist.
func (c *Consumer) findTopics(ctx context.Context) (map[string]kafka.Topic, error) {
	named := slices.Clone(c.cfg.Topics)
	if c.cfg.DeadLetterTopic != "" {
		named = append(named, c.cfg.DeadLetterTopic)
	}
	// A topic that was created a moment ago may not have reached every broker.
	const tries, pause = 5, 200 * time.Millisecond
	topics, err := c.describe(ctx, named)
	for try := 1; err != nil && try < tries && sleep(ctx, pause, nil); try++ {
		topics, err = c.describe(ctx, named)
	}
	if err != nil {
		return nil, err
	}
	if c.cfg.pattern != nil {
		if topics, err = c.cluster.Topics(ctx, nil); err != nil {
			return nil, fmt.Errorf("list topics: %w", err)
		}
	}
	c.keepConsumed(topics)
	if len(topics) == 0 && c.cfg.UntilEnd {
		return nil, fmt.Errorf("no topic matches the pattern %q, which must match a whole name", c.cfg.TopicPattern)
	} else if len(topics) == 0 {
		c.log.Warn("no topic matches the pattern yet; it must match a whole name", "pattern", c.cfg.TopicPattern)
	}
	return topics, nil
}

func (c *Consumer) keepConsumed(topics map[string]kafka.Topic) {
	maps.DeleteFunc(topics, func(name string, topic kafka.Topic) bool {
		return !c.cfg.consumes(name) || topic.Internal && c.cfg.pattern != nil
	})
}

func (c *Consumer) describe(ctx context.Context, names []string) (map[string]kafka.Topic, error) {
	topics, err := c.cluster.Topics(ctx, append([]string{}, names...))
	if err != nil {
		return nil, fmt.Errorf("look up topics: %w", err)
	}
	for _, name := range names {
		kind := "topic"
		if name == c.cfg.DeadLetterTopic {
			kind = "dead-letter topic"
		}
		if topic := topics[name]; topic.Missing() {
			return nil, fmt.Errorf("%s %q does not exist; check its name, or create it with: spout topics create %s", kind, name, name)
		} else if topic.Err != nil {
			return nil, fmt.Errorf("%s %q cannot be used: %w", kind, name, topic.Err)
		}
	}
	return topics, nil
}

func (c *Consumer) groupFailed(err error, fatal bool) {
	if fatal {
		c.abort(err)
	} else {
		c.log.Warn("out of the group; joining again", "error", err)
	}
}

// disconnect closes whatever start opened.
func (c *Consumer) disconnect() {
	if group := c.group.Load(); group != nil {
		ctx, cancel := context.WithTimeout(c.values, leaveTimeout)
		defer cancel()
		group.Leave(ctx)
	}
	if c.letters != nil {
		c.letters.Close()
	}
	if c.ops != nil {
		c.ops.close()
	}
	if c.transactor != nil {
		c.transactor.Close()
	}
	if c.cluster != nil {
		c.cluster.Close()
	}
}

package connect

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Consumer holds the usual consumer keys. A field is zero exactly when its key
// was not set: no key accepts its field's zero as a value.
type Consumer struct {
	Group             string              // group.id
	InstanceID        string              // group.instance.id
	OffsetReset       OffsetReset         // auto.offset.reset
	Isolation         Isolation           // isolation.level
	FetchMaxBytes     int32               // fetch.max.bytes
	MaxPollRecords    int                 // max.poll.records
	SessionTimeout    time.Duration       // session.timeout.ms
	HeartbeatInterval time.Duration       // heartbeat.interval.ms
	Balancers         []kgo.GroupBalancer // partition.assignment.strategy, preferred first

	// Keys names those of the keys above that were set, so that a program that
	// does not consume can say that they have no effect.
	Keys []string
}

// OffsetReset is where a consumer starts without a usable committed offset.
type OffsetReset string

// The values of auto.offset.reset. librdkafka's aliases map onto them.
const (
	ResetEarliest OffsetReset = "earliest"
	ResetLatest   OffsetReset = "latest"
	ResetNone     OffsetReset = "none" // fail instead
)

// Isolation says whether records of open and aborted transactions are read.
type Isolation string

// The values of isolation.level.
const (
	ReadCommitted   Isolation = "read_committed"
	ReadUncommitted Isolation = "read_uncommitted"
)

func readConsumer(c *config) Consumer {
	var keys []string
	take := func(key string) entry {
		e := c.take(key)
		if e.value != "" {
			keys = append(keys, key)
		}
		return e
	}
	consumer := Consumer{
		Group:             take("group.id").value,
		InstanceID:        take("group.instance.id").value,
		OffsetReset:       readOffsetReset(c, take("auto.offset.reset")),
		Isolation:         Isolation(c.oneOf(take("isolation.level"), string(ReadCommitted), string(ReadUncommitted))),
		FetchMaxBytes:     c.positive(take("fetch.max.bytes")),
		MaxPollRecords:    int(c.positive(take("max.poll.records"))),
		SessionTimeout:    time.Duration(c.positive(take("session.timeout.ms"))) * time.Millisecond,
		HeartbeatInterval: time.Duration(c.positive(take("heartbeat.interval.ms"))) * time.Millisecond,
		Balancers:         readBalancers(c, take("partition.assignment.strategy")),
	}
	consumer.Keys = keys
	return consumer
}

func readOffsetReset(c *config, e entry) OffsetReset {
	switch strings.ToLower(e.value) {
	case "smallest", "beginning":
		return ResetEarliest
	case "largest", "end":
		return ResetLatest
	case "error":
		return ResetNone
	}
	return OffsetReset(c.oneOf(e, string(ResetEarliest), string(ResetLatest), string(ResetNone)))
}

func readBalancers(c *config, e entry) []kgo.GroupBalancer {
	var balancers []kgo.GroupBalancer
	for _, name := range splitList(e.value) {
		switch strings.TrimPrefix(strings.ToLower(name), "org.apache.kafka.clients.consumer.") {
		case "range", "rangeassignor":
			balancers = append(balancers, kgo.RangeBalancer())
		case "roundrobin", "roundrobinassignor":
			balancers = append(balancers, kgo.RoundRobinBalancer())
		case "sticky", "stickyassignor":
			balancers = append(balancers, kgo.StickyBalancer())
		case "cooperative-sticky", "cooperativestickyassignor":
			balancers = append(balancers, kgo.CooperativeStickyBalancer())
		default:
			c.failf(e, "must list range, roundrobin, sticky or cooperative-sticky, or Kafka's classes for them")
		}
	}
	return balancers
}

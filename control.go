package spout

import (
	"fmt"
	"maps"

	"github.com/spout/spout/internal/kafka"
)

// SetConcurrency changes Config.Concurrency. Handlers that are running are not interrupted.
func (c *Consumer) SetConcurrency(n int) error {
	if err := checkConcurrency(n); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.unlock()
	c.core.SetConcurrency(n)
	return nil
}

// SetRate changes Config.Rate; 0 is no limit.
func (c *Consumer) SetRate(perSecond float64) error {
	if err := checkRate(perSecond); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.unlock()
	c.core.SetRate(perSecond)
	return nil
}

// Pause stops new attempts on some partitions of a topic, or on all of them if
// none is named. It holds for this member only, also for partitions that it gets later.
func (c *Consumer) Pause(topic string, partitions ...int32) error {
	return c.setPaused(true, topic, partitions)
}

// Resume undoes Pause for some partitions of a topic, or for all if none is named.
func (c *Consumer) Resume(topic string, partitions ...int32) error {
	return c.setPaused(false, topic, partitions)
}

func (c *Consumer) setPaused(paused bool, topic string, partitions []int32) error {
	if !c.cfg.consumes(topic) {
		return fmt.Errorf("spout: topic %q is not one that this consumer reads", topic)
	}
	for _, id := range partitions {
		if id < 0 {
			return fmt.Errorf("spout: %d is not a partition", id)
		}
	}
	c.mu.Lock()
	defer c.unlock()
	if len(partitions) == 0 {
		maps.DeleteFunc(c.paused, func(p kafka.Partition, _ bool) bool { return p.Topic == topic })
		partitions = []int32{everyPartition}
	}
	for _, id := range partitions {
		c.paused[kafka.Partition{Topic: topic, ID: id}] = paused
	}
	for _, l := range c.leases {
		c.applyPause(l)
	}
	if p, ok := c.driver.(*pool); ok && paused {
		p.takeBack()
	}
	return nil
}

// pauses has the user's word on partitions, and on everyPartition of a topic for the rest.
type pauses map[kafka.Partition]bool

const everyPartition = -1

func (p pauses) has(partition kafka.Partition) bool {
	if paused, named := p[partition]; named {
		return paused
	}
	return p[kafka.Partition{Topic: partition.Topic, ID: everyPartition}]
}

package spout

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// stuckAfter is well over the longest that any of the runtime's loops waits for Kafka or a store.
const stuckAfter = 2 * time.Minute

// pulse notes since when one of the runtime's loops has been in its current round.
type pulse struct{ since atomic.Pointer[time.Time] }

// during marks a round, and returns what ends it.
func (p *pulse) during() (end func()) {
	now := time.Now()
	p.since.Store(&now)
	return func() { p.since.Store(nil) }
}

// Alive returns an error if the consumer has stopped, or if the runtime itself
// has been stuck for two minutes: deadlocked, or in a key function, logger or
// store that does not return. A downstream or Kafka that is out is no reason,
// since a restart would not help. It never waits.
func (c *Consumer) Alive() error {
	select {
	case <-c.done:
		return ErrStopped
	default:
	}
	for name, p := range map[string]*pulse{
		"watching the partitions": &c.pulses.watcher, "committing": &c.pulses.committer,
		"taking in records": &c.pulses.live, "taking in records again": &c.pulses.catchUp,
	} {
		if since := p.since.Load(); since != nil && time.Since(*since) > stuckAfter {
			return fmt.Errorf("spout: stuck %s for %v", name, time.Since(*since).Round(time.Second))
		}
	}
	return nil
}

// Ready returns an error unless the consumer is in its group, has loaded its
// partitions (it may have none), reaches Kafka and is not stopping.
func (c *Consumer) Ready() error {
	if err := c.Alive(); err != nil {
		return err
	}
	if trouble := c.watcher.trouble.Load(); trouble != nil {
		return fmt.Errorf("spout: waiting: %w", *trouble)
	}
	joined := c.started.Load() && c.membership().Joined()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopping:
		return errors.New("spout: stopping")
	case !joined:
		return errors.New("spout: not in the group yet")
	case len(c.leases) < len(c.owned):
		return errors.New("spout: loading partitions")
	}
	return nil
}

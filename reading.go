package spout

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

// newReader connects the live reader, or the catch-up reader, to the core.
func (c *Consumer) newReader(catchUp bool) *kafka.Reader {
	pulse := &c.pulses.live
	if catchUp {
		pulse = &c.pulses.catchUp
	}
	return c.cfg.dialer().Reader(kafka.ReaderOptions{
		Memory: c.cfg.MaxMemory,
		Plan:   func(wants map[kafka.Partition]kafka.Want) kafka.Round { return c.plan(wants, catchUp) },
		Deliver: func(fetched kafka.Fetched) {
			defer pulse.during()()
			c.deliver(fetched, catchUp)
		},
		Fetched: func(took time.Duration) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.fetchTimes.Add(took, 1)
		},
	})
}

func (c *Consumer) plan(wants map[kafka.Partition]kafka.Want, catchUp bool) kafka.Round {
	c.mu.Lock()
	defer c.mu.Unlock() // nothing changes, so there is nothing to set in motion
	for _, l := range c.leases {
		if l.trouble != nil {
			continue
		}
		read, again := l.core.Reads()
		_, leaderEpoch := l.core.Position()
		if catchUp {
			read, leaderEpoch = again, -1
		}
		wants[l.Partition] = kafka.Want{TopicID: l.topicID, Generation: l.generationOf(catchUp), From: read.From, LeaderEpoch: leaderEpoch, Paused: !read.Wanted}
	}
	round, again := c.core.Rounds()
	if catchUp {
		return kafka.Round{Memory: again}
	}
	return kafka.Round{Memory: round, Deep: c.core.Brisk()}
}

func (c *Consumer) deliver(fetched kafka.Fetched, catchUp bool) {
	batch := c.batchOf(fetched)
	c.mu.Lock()
	defer c.unlock()
	a := c.owned[fetched.Partition]
	if a == nil || a.lease == nil || a.lease.generationOf(catchUp) != fetched.Generation || a.lease.trouble != nil {
		return
	}
	l := a.lease
	if len(fetched.Records) > 0 {
		l.core.SetEnd(fetched.End)
		if catchUp {
			l.core.Refill(batch)
		} else {
			_, before := l.core.Position()
			l.core.Feed(batch)
			if _, after := l.core.Position(); after != before {
				// What the catch-up reader has fetched ahead may be from before a cut.
				c.serial++
				l.catchUpGeneration = c.serial
				c.catchUp.Nudge()
			}
		}
	}
	if fetched.Err != nil {
		c.readFailed(l, fetched)
	}
}

func (l *lease) generationOf(catchUp bool) uint64 {
	if catchUp {
		return l.catchUpGeneration
	}
	return l.generation
}

func (c *Consumer) readFailed(l *lease, fetched kafka.Fetched) {
	l.trouble = fetched.Err
	c.nudgeReaders()
	if kafka.LogChanged(fetched.Err) {
		signal(c.watcher.wake)
		return
	}
	message := "cannot read the partition; trying again"
	if unreadable(fetched.Err) {
		message = "a batch unpacks to more than the memory bound, so the partition waits here; raise the bound and restart"
	}
	c.afterUnlock(func() { c.log.Error(message, at(l.Partition, fetched.Next, "error", fetched.Err)...) })
}

// unreadable reports whether reading again would only fail again.
func unreadable(err error) bool {
	_, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	return tooLarge
}

func (c *Consumer) restartReading(l *lease) {
	c.serial++
	l.generation, l.catchUpGeneration, l.trouble = c.serial, c.serial, nil
	c.nudgeReaders()
}

// nudgeReaders is for changes that the core's plan does not show. The readers
// cannot plan before the lock is released, so they will see all of the change.
func (c *Consumer) nudgeReaders() {
	c.live.Nudge()
	c.catchUp.Nudge()
}

// batchOf does a record's share of the work that needs no lock.
func (c *Consumer) batchOf(fetched kafka.Fetched) schedule.Batch {
	batch := schedule.Batch{From: fetched.From, Next: fetched.Next, LeaderEpoch: -1, Items: make([]schedule.Item, 0, len(fetched.Records))}
	for _, record := range fetched.Records {
		batch.LeaderEpoch = record.LeaderEpoch
		if record.Attrs.IsControl() {
			continue
		}
		p := (*payload)(record)
		item := schedule.Item{Offset: p.Offset, Time: p.Timestamp.UnixMilli(), Payload: p, Size: p.size()}
		switch c.cfg.Order {
		case OrderByKey:
			key := p.Key
			if c.cfg.Key != nil {
				key = c.userKey(p, fetched.TopicID)
			}
			item.Hash, item.Unordered = checkpoint.KeyHash(key), key == nil
		case Unordered:
			item.Unordered = true
		case OrderByPartition: // one lane, of hash 0
		}
		batch.Items = append(batch.Items, item)
	}
	return batch
}

// userKey calls the key function. One bad record must not end the process each time it is read.
func (c *Consumer) userKey(p *payload, topicID [16]byte) (key []byte) {
	defer func() {
		if value := recover(); value != nil {
			key = p.Key
			c.log.Error("the key function panicked; ordering the record by its Kafka key",
				at(kafka.Partition{Topic: p.Topic, ID: p.Partition}, p.Offset, "error", fmt.Sprint(value))...)
		}
	}()
	var r Record
	r.fill(p, topicID, 0)
	return c.cfg.Key(&r)
}

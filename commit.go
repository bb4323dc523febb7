package spout

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/ledger"
)

const (
	requestTimeout = 5 * time.Second
	retryPause     = 100 * time.Millisecond
	// recommitEvery keeps an unchanged commit from expiring on brokers that count from the last one.
	recommitEvery = time.Minute
)

// stored is what the group is known to have for a lease. Offset is -1 if that is nothing.
type stored struct {
	kafka.Commit
	// at is zero if a commit has failed since, because that may have landed.
	at   time.Time
	loss checkpoint.Loss
}

// committer writes checkpoints.
type committer struct {
	c    *Consumer
	wake chan struct{}
	// turn is held from snapshot to answer, so that commits land in the order they were taken.
	turn sync.Mutex
	size metadataLimit // guarded by Consumer.mu
}

// metadataLimit finds the broker's limit by bisection: nothing tells a client what it is.
type metadataLimit struct{ ceiling, accepted, refused int }

func (m *metadataLimit) next() int {
	if m.refused == 0 {
		return m.ceiling
	}
	return (m.accepted + m.refused) / 2
}

func (m *metadataLimit) accept(size int) {
	if m.accepted = max(m.accepted, size); m.accepted >= m.refused {
		m.refused = 0
	}
}

func (m *metadataLimit) refuse(size int) {
	if m.refused = min(size, cmp.Or(m.refused, size)); m.accepted >= m.refused {
		m.accepted = 0
	}
}

func newCommitter(c *Consumer) *committer {
	return &committer{c: c, wake: make(chan struct{}, 1), size: metadataLimit{ceiling: c.cfg.MaxCheckpointBytes}}
}

func (k *committer) run(ctx context.Context) {
	c := k.c
	for wait := c.cfg.CommitInterval; sleep(ctx, wait, k.wake); {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		failed := k.commit(attempt, func(*lease) bool { return true })
		cancel()
		wait = c.cfg.CommitInterval
		for partition, err := range failed {
			if kafka.Rebalancing(err) {
				wait = min(wait, retryPause)
			} else if kafka.TopicGone(err) {
				signal(c.watcher.wake)
			} else if ctx.Err() == nil {
				c.noticeLog.log(c.log, slog.LevelWarn, "cannot commit; trying again", "topic", partition.Topic, "partition", partition.ID, "error", err)
				wait = min(wait, time.Second)
				break
			}
		}
	}
}

// flush commits until it has worked, cannot work any more, or ctx ends.
func (k *committer) flush(ctx context.Context, chosen func(*lease) bool) error {
	for {
		var first error
		hopeful := false
		for partition, err := range k.commit(ctx, chosen) {
			if !kafka.TopicGone(err) {
				first, hopeful = fmt.Errorf("%s: %w", partition, err), hopeful || !kafka.Evicted(err)
			}
		}
		if !hopeful || !sleep(ctx, retryPause, nil) {
			return first
		}
	}
}

// pending is a checkpoint on its way to Kafka.
type pending struct {
	lease    *lease
	snapshot ledger.Snapshot
	before   stored
	encoded  checkpoint.Encoded
}

func (p *pending) commit() kafka.Commit {
	return kafka.Commit{Offset: p.encoded.Offset, LeaderEpoch: p.encoded.LeaderEpoch, Metadata: p.encoded.Metadata}
}

// commit writes the checkpoints of the chosen leases, and returns the errors.
func (k *committer) commit(ctx context.Context, chosen func(*lease) bool) map[kafka.Partition]error {
	c := k.c
	k.turn.Lock()
	defer k.turn.Unlock()
	membership := c.group.Load().Membership()
	var todo []*pending
	c.mu.Lock()
	for _, l := range c.leases {
		if chosen(l) {
			todo = append(todo, &pending{lease: l, snapshot: l.core.Snapshot(), before: l.stored})
		}
	}
	c.unlock()
	failed := map[kafka.Partition]error{}
	for len(todo) > 0 {
		todo = k.send(ctx, membership, todo, failed)
	}
	return failed
}

func (k *committer) limit() int {
	k.c.mu.Lock()
	defer k.c.mu.Unlock()
	return k.size.next()
}

// send makes one request, adds to failed, and returns the checkpoints to send again in another size.
func (k *committer) send(ctx context.Context, as kafka.Membership, todo []*pending, failed map[kafka.Partition]error) (again []*pending) {
	c, limit := k.c, k.limit()
	topics, commits := map[string]kafka.Topic{}, map[kafka.Partition]kafka.Commit{}
	for _, p := range todo {
		p.encoded = p.snapshot.Encode(p.lease.scope(), limit)
		if p.commit() != p.before.Commit || time.Since(p.before.at) >= recommitEvery {
			topics[p.lease.Topic], commits[p.lease.Partition] = kafka.Topic{ID: p.lease.topicID}, p.commit()
			k.warnOfLoss(p, limit)
		}
	}
	if len(commits) == 0 {
		return nil
	}
	errs := c.cluster.Commit(ctx, as, topics, commits)
	c.mu.Lock()
	defer c.unlock()
	for _, p := range todo {
		l, size := p.lease, len(p.encoded.Metadata)
		_, sent := commits[l.Partition]
		switch err := errs[l.Partition]; {
		case !sent:
		case kafka.TooLarge(err) && size > 0:
			k.size.refuse(size)
			again = append(again, p)
		case err != nil:
			failed[l.Partition], l.stored.at = err, time.Time{}
			c.counts.FailedCommits++
		default:
			k.size.accept(size)
			k.landed(p)
			// The search may have settled for less than the broker takes.
			if p.encoded.Loss != checkpoint.LostNothing && k.size.next() > limit {
				again = append(again, p)
			}
		}
	}
	return again
}

func (k *committer) landed(p *pending) {
	c, l := k.c, p.lease
	l.stored = stored{Commit: p.commit(), at: time.Now(), loss: p.encoded.Loss}
	p.before = l.stored
	if p.encoded.Loss != checkpoint.LostNothing {
		c.counts.DegradedCheckpoints++
	}
	if !l.anchored {
		l.anchored = true
		c.applyPause(l)
	}
}

// warnOfLoss speaks before the commit is sent, since a crash may follow it.
func (k *committer) warnOfLoss(p *pending, limit int) {
	c, l := k.c, p.lease
	switch forgot := p.encoded.Forgot; {
	case p.encoded.Loss == checkpoint.LostFinished:
		c.log.Warn("checkpoint degraded: it does not fit, so a restart would repeat the finished records in this range",
			between(l.Partition, forgot.From, forgot.To, "limit", limit)...)
	case p.encoded.Loss != checkpoint.LostNothing && p.encoded.Loss != p.before.loss:
		c.log.Warn("checkpoint degraded: it does not fit, so it leaves out "+p.encoded.Loss.String(), at(l.Partition, p.encoded.Offset, "limit", limit)...)
	}
}

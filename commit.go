package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/ledger"
	"github.com/spout/spout/internal/schedule"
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
		wait = c.cfg.CommitInterval
		for partition, err := range k.commit(ctx, func(*lease) bool { return true }) {
			if _, bad := errors.AsType[*ConfigError](err); bad {
				c.abort(err) // a store that can never take this
			} else if kafka.Rebalancing(err) || errors.Is(err, errAborted) {
				wait = min(wait, retryPause)
			} else if kafka.TopicGone(err) {
				signal(c.watcher.wake)
			} else if kafka.Evicted(err) && c.cfg.Sharing.solo() {
				c.abort(fmt.Errorf("group %q has members, so a process with fixed partitions cannot commit for it; stop them or use another group", c.cfg.Group))
			} else if ctx.Err() == nil && !errors.Is(err, ErrFenced) {
				c.noticeLog.log(c.log, slog.LevelWarn, "cannot commit; trying again", "topic", partition.Topic, "partition", partition.ID, "error", err)
				wait = min(wait, time.Second)
				break
			}
		}
	}
}

// flush commits until it has worked, cannot work any more, or ctx ends.
func (k *committer) flush(ctx context.Context, chosen func(*lease) bool) error {
	// A rebalance that waits for this commit cannot bring the generation that it lacks.
	for began := time.Now(); ; {
		var first error
		hopeful := false
		for partition, err := range k.commit(ctx, chosen) {
			if !kafka.TopicGone(err) {
				first = fmt.Errorf("%s: %w", partition, err)
				_, bad := errors.AsType[*ConfigError](err)
				hopeless := bad || kafka.Evicted(err) || errors.Is(err, ErrFenced) || kafka.Rebalancing(err) && time.Since(began) > 2*requestTimeout
				hopeful = hopeful || !hopeless
			}
		}
		if !hopeful || !sleep(ctx, retryPause, nil) {
			return first
		}
	}
}

// pending is a checkpoint on its way, with what its lease knew when it was taken.
type pending struct {
	lease    *lease
	snapshot ledger.Snapshot
	encoded  checkpoint.Encoded
	// before is what the destination has, and copied says that it is Kafka's copy of the truth.
	before, mirrored stored
	copied           bool
	anchored         bool
	// answer may be given once it is stored.
	answer *schedule.Answer

	outputs     []emitted
	committedTo int64
}

func (l *lease) pending() *pending {
	p := &pending{
		lease: l, snapshot: l.core.Snapshot(), before: l.stored, mirrored: l.mirrored, anchored: l.anchored,
		outputs: slices.Clip(l.outbox.entries), committedTo: l.outbox.committedTo, answer: l.unreplied(),
	}
	p.snapshot.Base.Mirror = false // whatever it was loaded from
	if p.snapshot.Base.StartedOver = labelHash(l.startedOver); l.outbox.overtakable || p.answer != nil {
		p.before.at = time.Time{}
	}
	return p
}

func (p *pending) commit() kafka.Commit {
	return kafka.Commit{Offset: p.encoded.Offset, LeaderEpoch: p.encoded.LeaderEpoch, Metadata: p.encoded.Metadata}
}

func (p *pending) due() bool {
	return p.commit() != p.before.Commit || time.Since(p.before.at) >= recommitEvery
}

func (p *pending) destination() *stored {
	if p.copied {
		return &p.lease.mirrored
	}
	return &p.lease.stored
}

// commit writes the checkpoints of the chosen leases, and returns the errors.
func (k *committer) commit(ctx context.Context, chosen func(*lease) bool) map[kafka.Partition]error {
	c := k.c
	if c.restored != nil {
		return nil // the caller says when
	}
	k.turn.Lock()
	defer k.turn.Unlock()
	defer c.pulses.committer.during()()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	membership := c.membership()
	var todo []*pending
	c.mu.Lock()
	for _, l := range c.leases {
		if chosen(l) {
			todo = append(todo, l.pending())
		}
	}
	c.unlock()
	failed := map[kafka.Partition]error{}
	if c.cfg.Store != nil {
		k.mirror(ctx, membership, k.save(ctx, todo, failed))
		return failed
	}
	for len(todo) > 0 {
		todo = k.send(ctx, membership, todo, failed)
	}
	return failed
}

// mirror copies to Kafka what is safe elsewhere, so that lag monitors work. It may fail.
func (k *committer) mirror(ctx context.Context, as kafka.Membership, todo []*pending) {
	c := k.c
	if c.cfg.DisableMirror {
		return
	}
	for _, p := range todo {
		p.before, p.copied, p.snapshot.Base.Mirror = p.mirrored, true, true
	}
	failed := map[kafka.Partition]error{}
	for len(todo) > 0 {
		todo = k.send(ctx, as, todo, failed)
	}
	for partition, err := range failed {
		if !kafka.Rebalancing(err) && !errors.Is(err, context.Canceled) {
			c.noticeLog.log(c.log, slog.LevelWarn, "cannot copy the checkpoint to Kafka, so lag monitors are behind", "topic", partition.Topic, "partition", partition.ID, "error", err)
			return
		}
	}
}

// limit is the size that a checkpoint must fit to be kept whole. It runs under the lock.
func (k *committer) limit() int {
	if k.c.cfg.keepsElsewhere() {
		return MaxStoredMetadata
	}
	return k.size.next()
}

// send makes one request to Kafka, adds to failed, and returns the checkpoints to send again in another size.
func (k *committer) send(ctx context.Context, as kafka.Membership, todo []*pending, failed map[kafka.Partition]error) (again []*pending) {
	c := k.c
	c.mu.Lock()
	limit := k.size.next()
	c.mu.Unlock()
	for _, p := range todo {
		p.encoded = p.snapshot.Encode(p.lease.scope(), limit)
	}
	if c.cfg.ExactlyOnce {
		todo = k.checkOutputsFit(todo, failed)
	}
	todo = slices.DeleteFunc(todo, func(p *pending) bool { return !p.due() })
	if len(todo) == 0 {
		return nil
	}
	topics, commits := map[string]kafka.Topic{}, map[kafka.Partition]kafka.Commit{}
	for _, p := range todo {
		topics[p.lease.Topic], commits[p.lease.Partition] = kafka.Topic{ID: p.lease.topicID}, p.commit()
		k.warnOfLoss(p, limit)
	}
	var errs map[kafka.Partition]error
	if c.cfg.ExactlyOnce {
		errs = k.transact(ctx, as, topics, todo)
	} else {
		errs = c.cluster.Commit(ctx, as, topics, commits)
	}
	c.mu.Lock()
	defer c.unlock()
	for _, p := range todo {
		switch size, err := len(p.encoded.Metadata), errs[p.lease.Partition]; {
		case kafka.TooLarge(err) && size > 0:
			k.size.refuse(size)
			again = append(again, p)
		case err != nil:
			failed[p.lease.Partition], p.destination().at = err, time.Time{}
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

// landed notes that a checkpoint was stored. It runs under the lock.
func (k *committer) landed(p *pending) {
	c, l := k.c, p.lease
	p.before = stored{Commit: p.commit(), at: time.Now(), loss: p.encoded.Loss}
	if *p.destination() = p.before; p.copied {
		return
	}
	c.confirm(p)
	p.answer = nil // p may land again in another size, after the next command has begun
	if p.encoded.Loss != checkpoint.LostNothing {
		c.counts.DegradedCheckpoints++
	}
	if l.outbox.braking {
		c.brake(l)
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
	case p.copied:
	case p.encoded.Loss == checkpoint.LostFinished && c.cfg.ExactlyOnce:
		c.noticeLog.log(c.log, slog.LevelWarn, "checkpoint degraded: the outputs of the records in this range wait until it has room for them",
			between(l.Partition, forgot.From, forgot.To, "limit", limit)...)
	case p.encoded.Loss == checkpoint.LostFinished:
		c.log.Warn("checkpoint degraded: it does not fit, so a restart would repeat the finished records in this range",
			between(l.Partition, forgot.From, forgot.To, "limit", limit)...)
	case p.encoded.Loss != checkpoint.LostNothing && p.encoded.Loss != p.before.loss:
		c.log.Warn("checkpoint degraded: it does not fit, so it leaves out "+p.encoded.Loss.String(), at(l.Partition, p.encoded.Offset, "limit", limit)...)
	}
}

package spout

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
)

// storeCalls is how many calls a Store gets at once.
const storeCalls = 8

// claimTimeout is long, since a store may have to end what a frozen owner has under way.
const claimTimeout = 15 * time.Second

// position is a group's progress in a partition, from wherever that is kept.
type position struct {
	kafka.Commit
	// recreated says that there is progress, but in an earlier topic of this name.
	recreated   bool
	startedOver string
	claim       Claim
}

var errStore = errors.New("cannot use the store")

var nowhere = kafka.Commit{Offset: -1, LeaderEpoch: -1}

func topicIDText(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return hex.EncodeToString(id[:])
}

// positions reads the group's progress in every partition of some topics. With
// stable, a commit that a transaction is about to change is marked as such.
func (c *Consumer) positions(ctx context.Context, topics map[string]kafka.Topic, stable bool) (map[kafka.Partition]position, error) {
	positions := map[kafka.Partition]position{}
	if !c.cfg.keepsElsewhere() {
		commits, err := c.cluster.Commits(ctx, c.cfg.Group, topics, stable)
		for partition, commit := range commits {
			positions[partition] = position{Commit: commit}
		}
		return positions, err
	}
	stored, err := c.storedCheckpoints(ctx)
	if err != nil {
		return nil, err
	}
	for name, topic := range topics {
		for id := range int32(len(topic.Leaders)) {
			positions[kafka.Partition{Topic: name, ID: id}] = position{Commit: nowhere}
		}
	}
	for _, s := range stored {
		partition, id := kafka.Partition{Topic: s.Topic, ID: s.Partition}, topicIDText(topics[s.Topic].ID)
		switch _, asked := positions[partition]; {
		case !asked || c.cfg.StartOver != "" && s.StartedOver != c.cfg.StartOver:
		case s.Offset < 0:
			return nil, fmt.Errorf("%w: %s has offset %d", ErrDamaged, partition, s.Offset)
		case s.TopicID != "" && id != "" && s.TopicID != id:
			positions[partition] = position{Commit: nowhere, recreated: true, startedOver: s.StartedOver}
		default:
			positions[partition] = position{Commit: kafka.Commit{Offset: s.Offset, LeaderEpoch: s.LeaderEpoch, Metadata: s.Metadata}, startedOver: s.StartedOver}
		}
	}
	return positions, nil
}

func (c *Consumer) storedCheckpoints(ctx context.Context) ([]Checkpoint, error) {
	if c.cfg.Store == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.restored.list(), nil
	}
	stored, err := c.cfg.Store.Load(ctx, c.cfg.Group)
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("%w; restore it, or choose a new position with: spout groups reset --store", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errStore, err)
	}
	return stored, nil
}

// takeOver returns the positions to load partitions from, after fencing their former owners.
func (c *Consumer) takeOver(ctx context.Context, fresh []*assignment, topics map[string]kafka.Topic) (map[kafka.Partition]position, error) {
	claims := make([]Claim, len(fresh))
	if c.cfg.Store != nil {
		calls, ctx := errgroup.WithContext(ctx)
		calls.SetLimit(storeCalls)
		for i, a := range fresh {
			calls.Go(func() (err error) {
				ctx, cancel := context.WithTimeout(ctx, claimTimeout)
				defer cancel()
				claims[i], err = c.cfg.Store.Claim(ctx, c.cfg.Group, a.Topic, a.ID)
				return err
			})
		}
		if err := calls.Wait(); err != nil {
			return nil, fmt.Errorf("%w: %w", errStore, err)
		}
	}
	positions, err := ask(ctx, func(ctx context.Context) (map[kafka.Partition]position, error) { return c.positions(ctx, topics, true) })
	if err != nil {
		return nil, err
	}
	var unknown []kafka.Partition
	for i, a := range fresh {
		p := positions[a.Partition]
		p.claim = claims[i]
		if positions[a.Partition] = p; p.Offset < 0 && !p.recreated {
			unknown = append(unknown, a.Partition)
		}
	}
	return positions, c.checkNothingIsForgotten(ctx, unknown, topics)
}

// errForgotten is the error of a store that has no checkpoint where the group is known to have been.
var errForgotten = errors.New("the store has no checkpoint")

// checkNothingIsForgotten tells a new group from a store that is new, or has lost what it had.
func (c *Consumer) checkNothingIsForgotten(ctx context.Context, unknown []kafka.Partition, topics map[string]kafka.Topic) error {
	if len(unknown) == 0 || c.cfg.Store == nil || c.cfg.DisableMirror {
		return nil
	}
	commits, err := ask(ctx, func(ctx context.Context) (map[kafka.Partition]kafka.Commit, error) {
		return c.cluster.Commits(ctx, c.cfg.Group, topics, false)
	})
	for _, partition := range unknown {
		commit := commits[partition]
		if err != nil || commit.Offset < 0 {
			continue
		}
		// Kafka's copy shows whether this StartOver has had its turn.
		mirrored, _ := checkpoint.Decode(commit.Metadata, checkpoint.Scope{TopicID: topics[partition.Topic].ID, Partition: partition.ID}, commit.Offset)
		if c.cfg.StartOver == "" || mirrored.StartedOver == labelHash(c.cfg.StartOver) {
			return fmt.Errorf("%w for %s, but Kafka has offset %d for this group; bring that over with: spout offsets copy --from kafka --to STORE, or start over with a new label",
				errForgotten, partition, commit.Offset)
		}
		c.log.Warn("starting over, as asked, and disregarding this offset", at(partition, commit.Offset, "label", c.cfg.StartOver)...)
	}
	return err
}

// labelHash is never 0 for a label.
func labelHash(label string) uint32 {
	if label == "" {
		return 0
	}
	return uint32(checkpoint.KeyHash([]byte(label))) | 1
}

// save writes checkpoints to the store, adds to failed, and returns those that it has.
func (k *committer) save(ctx context.Context, todo []*pending, failed map[kafka.Partition]error) (saved []*pending) {
	c := k.c
	var calls errgroup.Group
	var results sync.Mutex
	calls.SetLimit(storeCalls)
	for _, p := range todo {
		calls.Go(func() error {
			err := k.saveOne(ctx, p)
			results.Lock()
			defer results.Unlock()
			if err != nil {
				failed[p.lease.Partition] = err
			} else {
				saved = append(saved, p)
			}
			return nil
		})
	}
	_ = calls.Wait() // the errors are in failed
	c.mu.Lock()
	defer c.unlock()
	for _, p := range todo {
		if err := failed[p.lease.Partition]; err != nil {
			p.lease.stored.at = time.Time{}
			c.counts.FailedCommits++
			if errors.Is(err, ErrFenced) {
				c.fenced(p.lease)
			}
		}
	}
	return saved
}

func (k *committer) saveOne(ctx context.Context, p *pending) error {
	c, l := k.c, p.lease
	if p.encoded = p.snapshot.Encode(l.scope(), MaxStoredMetadata); !p.due() {
		return nil
	}
	k.warnOfLoss(p, MaxStoredMetadata)
	write := c.cfg.Store.Save
	if !p.anchored {
		write = c.cfg.Store.Reset
	}
	if err := write(ctx, l.claim, l.checkpoint(p.encoded)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.unlock()
	k.landed(p)
	return nil
}

// fenced acts on the news that someone else has claimed a lease's partition. It runs under the lock.
func (c *Consumer) fenced(l *lease) {
	if l.lease != l {
		return
	}
	c.endLease(l.assignment)
	if c.cfg.Sharing.solo() {
		c.abort(fmt.Errorf("%s: %w; is another process running as the same task or instance?", l.Partition, ErrFenced))
		return
	}
	// Either this member is the former owner, which a heartbeat will show, or a former owner claimed late.
	l.loadAfter = time.Now().Add(2 * c.cfg.HeartbeatInterval)
	c.afterUnlock(func() {
		c.log.Warn("another owner has claimed the partition in the store; it is loaded again if it is still this member's", "topic", l.Topic, "partition", l.ID)
	})
}

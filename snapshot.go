package spout

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
)

// Snapshot is a consumer's position, for a caller that keeps it together with
// its own state. It is stored as JSON. The zero Snapshot is a fresh start.
type Snapshot struct {
	// Version is that of the format, and 1 in those that Spout makes.
	Version     int          `json:"version"`
	Checkpoints []Checkpoint `json:"checkpoints"`
}

const snapshotVersion = 1

// restored is the position of a consumer with Config.Restore, for partitions that have no lease.
type restored map[kafka.Partition]Checkpoint

func newRestored(from *Snapshot) restored {
	if from == nil {
		return nil
	}
	r := restored{}
	for _, c := range from.Checkpoints {
		r[kafka.Partition{Topic: c.Topic, ID: c.Partition}] = c
	}
	return r
}

func (r restored) list() []Checkpoint {
	list := make([]Checkpoint, 0, len(r))
	for _, partition := range slices.SortedFunc(maps.Keys(r), comparePartitions) {
		list = append(list, r[partition])
	}
	return list
}

// remember notes exactly where a lease is, however much room that takes.
func (r restored) remember(l *lease) {
	r[l.Partition] = l.checkpoint(l.core.Snapshot().Encode(l.scope(), math.MaxInt))
}

func (l *lease) checkpoint(encoded checkpoint.Encoded) Checkpoint {
	return Checkpoint{
		Topic: l.Topic, Partition: l.ID, Offset: encoded.Offset, LeaderEpoch: encoded.LeaderEpoch,
		TopicID: topicIDText(l.topicID), Metadata: encoded.Metadata, StartedOver: l.startedOver,
	}
}

// Snapshot waits for running handlers and calls save with the exact position,
// while no handler runs: state that save stores with it holds the effect of every
// finished record, and of no other unless a handler had an effect and then
// failed or timed out. It needs Config.Restore, which takes the
// position back. It works before and after Run too, but not from a handler.
//
// Once save has returned nil the position is committed to Kafka, for lag
// monitors only. Snapshot returns the error of save or of ctx.
func (c *Consumer) Snapshot(ctx context.Context, save func(Snapshot) error) error {
	if c.restored == nil {
		return errors.New("spout: Snapshot needs Config.Restore; for a first run, set it to an empty Snapshot")
	}
	c.committer.turn.Lock()
	defer c.committer.turn.Unlock()
	todo, err := c.whileQuiet(ctx, save)
	if err == nil && len(todo) > 0 {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		c.committer.mirror(ctx, c.membership(), todo)
	}
	return err
}

func (c *Consumer) whileQuiet(ctx context.Context, save func(Snapshot) error) (todo []*pending, err error) {
	c.setQuiet(true)
	defer c.setQuiet(false)
	for c.mu.Lock(); len(c.runs) > 0; c.mu.Lock() {
		if c.mu.Unlock(); !sleep(ctx, time.Millisecond, nil) {
			return nil, ctx.Err()
		}
	}
	for _, l := range c.leases {
		c.restored.remember(l)
		todo = append(todo, l.pending())
	}
	snapshot := Snapshot{Version: snapshotVersion, Checkpoints: c.restored.list()}
	c.unlock()
	return todo, save(snapshot)
}

func (c *Consumer) setQuiet(quiet bool) {
	c.mu.Lock()
	defer c.unlock()
	c.quiet = quiet
	for _, l := range c.leases {
		c.applyPause(l)
	}
}

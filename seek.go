package spout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/internal/schedule"
)

// sought is the answer to a seek, which the lease after it gives.
type sought struct {
	to     *command
	result opslog.Result
}

// seek ends a lease, and has the watcher begin the next at another position.
func (c *Consumer) seek(l *lease, m *command, order schedule.Command) {
	to, err := c.seekTarget(l, m.To)
	if err != nil {
		order.Refusal = err.Error()
	}
	c.mu.Lock()
	c.beginCommand(l, order)
	seeking := l.current() && l.core.Seeking()
	c.unlock()
	if !seeking {
		return
	}
	idle := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return !l.core.Busy()
	}
	until(time.Now().Add(grace), idle)
	l.interrupt(ErrInterrupted)
	until(time.Now().Add(grace), idle)
	// This makes the undo exact. If it fails, the undo is the commit before, which only repeats more.
	ctx, cancel := context.WithTimeout(l.alive, requestTimeout)
	defer cancel()
	_ = c.committer.flush(ctx, func(other *lease) bool { return other == l })

	c.mu.Lock()
	defer c.unlock()
	if !l.current() {
		return
	}
	from := opslog.Position{Offset: l.stored.Offset, LeaderEpoch: l.stored.LeaderEpoch, Metadata: l.stored.Metadata}
	to = l.core.Sought(to)
	l.carried = &to
	l.sought = &sought{m, opslog.Result{Command: m.sequence, From: &from, Detail: fmt.Sprintf("moved from offset %d to %d", from.Offset, to.Offset)}}
	c.endLease(l.assignment)
	signal(c.watcher.wake)
}

// seekTarget checks a position against the log as it is now.
func (c *Consumer) seekTarget(l *lease, position *opslog.Position) (checkpoint.Checkpoint, error) {
	partitions := []kafka.Partition{l.Partition}
	starts, startErr := ask(l.alive, func(ctx context.Context) (offsets, error) { return c.cluster.Starts(ctx, partitions) })
	ends, endErr := ask(l.alive, func(ctx context.Context) (offsets, error) { return c.cluster.Ends(ctx, partitions) })
	if err := cmp.Or(startErr, endErr); err != nil {
		return checkpoint.Checkpoint{}, fmt.Errorf("the log's bounds cannot be read: %w", err)
	}
	to, err := checkpoint.Decode(position.Metadata, l.scope(), position.Offset)
	if err != nil { // as on loading, the plain offset stands
		to.LeaderEpoch = position.LeaderEpoch
	}
	if start, end := starts[l.Partition], ends[l.Partition]; to.Frontier < start || to.Frontier > end {
		return to, fmt.Errorf("offset %d is outside the log, which starts at %d and ends at %d", to.Frontier, start, end)
	}
	return to, nil
}

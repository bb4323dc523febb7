package spout

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

// assignment is a partition that the group has given to this member.
type assignment struct {
	kafka.Partition
	// lease is nil until the checkpoint has been loaded.
	lease *lease
	// released is set when letting go begins, and closed when it is done.
	released chan struct{}
}

// lease is work on a partition from one checkpoint on. An assignment gets a new
// one if its log is cut or its topic recreated.
type lease struct {
	*assignment
	core    *schedule.Partition
	topicID [16]byte

	// handlers ends when the drain time is over, and alive when the lease does.
	handlers, alive        context.Context
	interrupt, cancelAlive context.CancelCauseFunc

	// generation tells the readers when to start afresh. They wait while there is trouble.
	generation uint64
	trouble    error
	// anchored says that the group has a commit to fall back on. Until then
	// nothing is dispatched: a crash would choose the start anew, and could skip records.
	anchored bool

	stored stored
}

func (l *lease) scope() checkpoint.Scope {
	return checkpoint.Scope{TopicID: l.topicID, Partition: l.ID}
}

// interrupted reports whether the lease's handlers have been told to give up.
func (l *lease) interrupted() bool { return l.handlers.Err() != nil }

func (c *Consumer) assigned(partitions []kafka.Partition) {
	c.mu.Lock()
	for _, partition := range partitions {
		if c.owned[partition] == nil && !c.stopping {
			c.owned[partition] = &assignment{Partition: partition}
		}
	}
	c.unlock()
	c.log.Info("partitions assigned", "partitions", names(partitions))
	signal(c.watcher.wake)
}

func (c *Consumer) lost(partitions []kafka.Partition) {
	c.mu.Lock()
	for _, partition := range partitions {
		if a := c.owned[partition]; a != nil {
			c.disown(a)
		}
	}
	c.unlock()
	c.log.Warn("partitions lost; what finished since their last checkpoint will be repeated", "partitions", names(partitions))
}

func (c *Consumer) disown(a *assignment) {
	c.endLease(a)
	if c.owned[a.Partition] == a {
		delete(c.owned, a.Partition)
	}
}

// beginLease starts work on a partition, in place of any that was under way.
func (c *Consumer) beginLease(a *assignment, topicID [16]byte, from checkpoint.Checkpoint, anchored bool) *lease {
	c.endLease(a)
	l := &lease{assignment: a, core: c.core.Assign(a.Topic, a.ID, from), topicID: topicID, anchored: anchored}
	l.alive, l.cancelAlive = context.WithCancelCause(c.values)
	l.handlers, l.interrupt = context.WithCancelCause(l.alive)
	l.stored.Offset = -1
	a.lease, c.leases[l.core] = l, l
	c.restartReading(l)
	c.applyPause(l)
	return l
}

func (c *Consumer) endLease(a *assignment) {
	if l := a.lease; l != nil {
		l.core.Drop()
		l.cancelAlive(ErrInterrupted)
		delete(c.leases, l.core)
		a.lease = nil
		c.nudgeReaders()
	}
}

// current reports whether l is still being worked on, and not being let go.
func (l *lease) current() bool { return l.lease == l && l.released == nil }

func (c *Consumer) applyPause(l *lease) {
	if l.released == nil {
		l.core.Pause(!l.anchored || c.paused.has(l.Partition))
	}
}

func (c *Consumer) assignments() []*assignment {
	return slices.SortedFunc(maps.Values(c.owned), func(a, b *assignment) int { return comparePartitions(a.Partition, b.Partition) })
}

func comparePartitions(a, b kafka.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
}

func names(partitions []kafka.Partition) (out []string) {
	for _, partition := range slices.SortedFunc(slices.Values(partitions), comparePartitions) {
		out = append(out, partition.String())
	}
	return out
}

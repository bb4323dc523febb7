package spout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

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
	// unclean is why the handover was not clean, and is set before that.
	unclean error
	// carried is what the last lease knew when it found that the log had changed, or where a seek goes.
	carried *checkpoint.Checkpoint
	// sought is the last seek that this member made.
	sought *sought
	// loadAfter delays loading.
	loadAfter time.Time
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

	// The generations tell the readers when to start afresh. They wait while there is trouble.
	generation, catchUpGeneration uint64
	trouble                       error
	// anchored says that the group has a commit to fall back on. Until then
	// nothing is dispatched: a crash would choose the start anew, and could skip records.
	anchored bool

	// stored is the truth, and mirrored is Kafka's copy if that is kept elsewhere.
	stored, mirrored stored
	claim            Claim
	startedOver      string
	outbox           outbox
	logStart         int64
	duty             *duty
}

func (l *lease) scope() checkpoint.Scope {
	return checkpoint.Scope{TopicID: l.topicID, Partition: l.ID}
}

// interrupted reports whether the lease's handlers have been told to give up.
func (l *lease) interrupted() bool { return l.handlers.Err() != nil }

func (c *Consumer) assigned(partitions []kafka.Partition) {
	c.mu.Lock()
	c.counts.Rebalances++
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
	c.counts.Rebalances++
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
func (c *Consumer) beginLease(a *assignment, topicID [16]byte, found position, from checkpoint.Checkpoint, anchored bool) *lease {
	c.endLease(a)
	l := &lease{
		assignment: a, core: c.core.Assign(a.Topic, a.ID, from), topicID: topicID, anchored: anchored || c.restored != nil,
		stored: stored{Commit: found.Commit}, mirrored: stored{Commit: nowhere}, claim: found.claim,
		startedOver: cmp.Or(c.cfg.StartOver, found.startedOver), outbox: outbox{committedTo: from.Frontier},
	}
	values := c.values
	if c.cfg.Store != nil {
		values = context.WithValue(values, claimKey{}, l.claim)
	}
	l.alive, l.cancelAlive = context.WithCancelCause(values)
	l.handlers, l.interrupt = context.WithCancelCause(l.alive)
	a.lease, c.leases[l.core] = l, l
	c.restartReading(l)
	c.applyPause(l)
	if from.Ops.Paused {
		c.afterUnlock(func() {
			c.log.Warn("an operator has paused the partition; to go on, use: spout resume", at(a.Partition, from.Offset)...)
		})
	}
	if c.ops != nil {
		c.obey(l)
		signal(c.ops.wake)
	}
	return l
}

func (c *Consumer) endLease(a *assignment) {
	if l := a.lease; l != nil {
		c.landSprints(l)
		if c.restored != nil {
			c.restored.remember(l)
		}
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
		l.core.Pause(!l.anchored || c.quiet || c.paused.has(l.Partition))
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

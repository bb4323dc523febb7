package spout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/ledger"
	"github.com/spout/spout/internal/parallelconsumer"
)

type offsets = map[kafka.Partition]int64

// load starts work on newly assigned partitions. One that cannot be loaded yet is left for the next round.
func (w *watcher) load(ctx context.Context, fresh []*assignment, topics map[string]kafka.Topic) error {
	if len(fresh) == 0 {
		return nil
	}
	c := w.c
	theirs := map[string]kafka.Topic{}
	for _, a := range fresh {
		theirs[a.Topic] = topics[a.Topic]
	}
	commits, err := c.takeOver(ctx, fresh, theirs)
	if err != nil {
		return err
	}
	var unstable error
	w.dropStale(commits, topics)
	epochs := map[kafka.Partition]int32{}
	for _, a := range fresh {
		if commit := commits[a.Partition]; commit.Unstable {
			unstable = fmt.Errorf("the last owner of %s left a transaction open, which has to time out; if it never does, see kafka-transactions find-hanging", a.Partition)
		} else if a.carried != nil {
			epochs[a.Partition] = a.carried.LeaderEpoch
		} else {
			epochs[a.Partition] = commit.LeaderEpoch
		}
	}
	logs, err := w.inspect(ctx, epochs, topics)
	starts, startErr := w.starts(ctx, logs, commits, topics)

	c.mu.Lock()
	defer c.unlock()
	for _, a := range fresh {
		log, inspected := logs[a.Partition]
		commit, topic := commits[a.Partition], topics[a.Topic]
		from, isNew := starts[a.Partition]
		if !inspected || commit.Offset < 0 && !isNew || c.owned[a.Partition] != a || a.released != nil {
			continue
		}
		if a.carried != nil {
			from, isNew, a.carried = *a.carried, true, nil
		} else if !isNew {
			from = w.decode(a.Partition, topic, commit.Commit)
		}
		if trusted, moved, ok := w.trust(a.Partition, from, log); ok {
			c.beginLease(a, topic.ID, commit, trusted, !isNew && !moved).logStart = log.Start
		}
	}
	signal(c.committer.wake)
	return cmp.Or(err, startErr, unstable)
}

// decode reads a commit's checkpoint, or falls back on its plain offset.
func (w *watcher) decode(partition kafka.Partition, topic kafka.Topic, commit kafka.Commit) checkpoint.Checkpoint {
	from, err := checkpoint.Decode(commit.Metadata, checkpoint.Scope{TopicID: topic.ID, Partition: partition.ID}, commit.Offset)
	if err == nil {
		return from
	}
	if theirs, ok := parallelconsumer.Decode(commit.Metadata, commit.Offset); ok {
		from = theirs
		w.c.afterUnlock(func() {
			w.c.log.Info("taking over from Parallel Consumer, with what it has finished in this range", between(partition, theirs.Offset, theirs.Frontier)...)
		})
	} else if commit.Metadata != "" {
		w.ignore(partition, commit.Offset, err.Error())
	}
	from.LeaderEpoch = commit.LeaderEpoch
	return from
}

func (w *watcher) ignore(partition kafka.Partition, offset int64, why string) {
	c := w.c
	c.counts.IgnoredCheckpoints++
	c.afterUnlock(func() {
		c.log.Warn("ignoring the commit's metadata: everything from the committed offset on will be delivered", at(partition, offset, "reason", why)...)
	})
}

// inspect asks about the logs of partitions that were last read in the given leader epochs.
func (w *watcher) inspect(ctx context.Context, epochs map[kafka.Partition]int32, topics map[string]kafka.Topic) (map[kafka.Partition]ledger.Log, error) {
	cluster, partitions := w.c.cluster, slices.Collect(maps.Keys(epochs))
	older := maps.Clone(epochs)
	maps.DeleteFunc(older, func(p kafka.Partition, epoch int32) bool {
		return epoch < 0 || epoch >= topics[p.Topic].Leaders[p.ID].Epoch
	})
	starts, startErr := ask(ctx, func(ctx context.Context) (offsets, error) { return cluster.Starts(ctx, partitions) })
	shared, sharedErr := ask(ctx, func(ctx context.Context) (map[kafka.Partition]kafka.EpochEnd, error) {
		return cluster.EpochEnds(ctx, older)
	})
	previous := map[kafka.Partition]int32{}
	for _, p := range partitions {
		if current := topics[p.Topic].Leaders[p.ID].Epoch; current > 0 {
			previous[p] = current - 1
		}
	}
	earlier, earlierErr := ask(ctx, func(ctx context.Context) (map[kafka.Partition]kafka.EpochEnd, error) {
		return cluster.EpochEnds(ctx, previous)
	})
	ends, endErr := ask(ctx, func(ctx context.Context) (offsets, error) { return cluster.Ends(ctx, partitions) })
	logs := map[kafka.Partition]ledger.Log{}
	for p, end := range ends {
		start, hasStart := starts[p]
		log := ledger.Log{Start: start, End: end, LeaderEpoch: topics[p.Topic].Leaders[p.ID].Epoch, SharedEpoch: -1, SharedEnd: -1}
		before, hasEarlier := earlier[p]
		if log.WrittenEpoch = log.LeaderEpoch; hasEarlier && before.Epoch >= 0 && before.End >= end {
			log.WrittenEpoch = before.Epoch
		}
		epochEnd, answered := shared[p]
		if answered {
			log.SharedEpoch, log.SharedEnd = epochEnd.Epoch, epochEnd.End
		}
		if _, asked := older[p]; hasStart && asked == answered && hasEarlier == (log.LeaderEpoch > 0) {
			logs[p] = log
		}
	}
	return logs, cmp.Or(startErr, sharedErr, earlierErr, endErr)
}

// trust returns what a checkpoint may be taken to say of the log as it is now,
// and whether the log has changed under it. It is not ok if the policy is to
// fail. It runs under the lock.
func (w *watcher) trust(partition kafka.Partition, stored checkpoint.Checkpoint, log ledger.Log) (from checkpoint.Checkpoint, moved, ok bool) {
	c := w.c
	from, doubt := ledger.Resume(stored, c.cfg.storedOrder(), log)
	if doubt&ledger.OrderChanged != 0 {
		w.ignore(partition, stored.Offset, "it holds keys, and the ordering has changed")
	}
	if doubt&ledger.FrontierPastEnd != 0 {
		w.ignore(partition, stored.Offset, fmt.Sprintf("it reaches to offset %d, but the log ends at %d", stored.Frontier, log.End))
	}
	switch {
	case doubt&ledger.OffsetPastEnd != 0:
		resume := log.Start
		if c.cfg.OutOfRange == OutOfRangeLatest {
			resume = log.End
		}
		from.Offset, from.Frontier, from.Open, from.Held, from.Failures = resume, resume, nil, nil, nil
		return from, true, w.outOfRange(partition, "the group's offset is past the end of the log, which has lost records", log.End, stored.Offset, resume, log)
	case doubt&ledger.LogCut != 0:
		return from, true, w.outOfRange(partition, "the log was cut back after a change of leader, and has lost records", from.Frontier, stored.Frontier, from.Frontier, log)
	}
	return from, doubt&ledger.FrontierPastEnd != 0, true
}

// outOfRange reports that the offsets [from, to) are not what they were, and
// returns whether to go on at resume. It runs under the lock.
func (w *watcher) outOfRange(partition kafka.Partition, what string, from, to, resume int64, log ledger.Log) bool {
	c := w.c
	c.counts.Resets++
	if c.cfg.OutOfRange == OutOfRangeFail {
		c.abort(fmt.Errorf("%w: %s, offsets %d to %d: %s (it now starts at %d and ends at %d); reset the group or choose another out-of-range policy",
			ErrOutOfRange, partition, from, to-1, what, log.Start, log.End))
		return false
	}
	c.afterUnlock(func() {
		c.log.Error("offset out of range: "+what, between(partition, from, to, "log_start", log.Start, "log_end", log.End, "resume_at", resume)...)
	})
	return true
}

// repair deals with partitions whose readers have failed.
func (w *watcher) repair(ctx context.Context, troubled []*lease, topics map[string]kafka.Topic) error {
	if len(troubled) == 0 {
		return nil
	}
	c := w.c
	epochs := map[kafka.Partition]int32{}
	c.mu.Lock()
	for _, l := range troubled {
		_, epochs[l.Partition] = l.core.Position()
	}
	c.mu.Unlock()
	// An error that comes straight back must not make this a busy loop.
	sleep(ctx, retryPause/2, nil)
	logs, err := w.inspect(ctx, epochs, topics)
	c.mu.Lock()
	defer c.unlock()
	for _, l := range troubled {
		if log, ok := logs[l.Partition]; ok && l.current() {
			w.mend(l, log)
		}
	}
	return err
}

func (w *watcher) mend(l *lease, log ledger.Log) {
	c := w.c
	reached, leaderEpoch := l.core.Position()
	read := checkpoint.At(reached)
	read.LeaderEpoch = leaderEpoch
	if _, doubt := ledger.Resume(read, c.cfg.storedOrder(), log); doubt != 0 {
		// What is in memory may be records that the log no longer has.
		c.afterUnlock(func() {
			c.log.Error("the log no longer reaches to where it was read; reloading", at(l.Partition, reached, "log_end", log.End)...)
		})
		// With outputs, records that are finished but not committed must run again: theirs go with the lease.
		if known := l.core.Snapshot().Checkpoint(); !c.cfg.ExactlyOnce {
			l.carried = &known
		}
		c.endLease(l.assignment)
		signal(w.wake)
		return
	}
	resume := log.Start
	if c.cfg.OutOfRange == OutOfRangeLatest {
		resume = log.End
	}
	if reached < log.Start && !w.outOfRange(l.Partition, "records were deleted before they were read", reached, log.Start, resume, log) {
		return
	}
	jumped := l.core.Expire(log.Start, resume, log.WrittenEpoch)
	c.counts.Vanished += jumped.To - jumped.From
	c.restartReading(l)
}

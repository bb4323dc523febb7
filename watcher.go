package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

const (
	watchEvery = 2 * time.Second
	// How long trouble with Kafka lasts before the first warning, and between warnings.
	quietFor, warnEvery = 2 * time.Second, 30 * time.Second
)

// watcher does all that needs a question to Kafka: it loads new partitions,
// repairs those whose log has changed, and keeps the ends of logs current. Its
// fields belong to its goroutine.
type watcher struct {
	c    *Consumer
	wake chan struct{}
	// first has the topics as Run found them, and latest as they were last seen.
	first, latest map[string]kafka.Topic
	// positions has where each lease was reading in the last round.
	positions map[*lease][2]schedule.Read

	troubleSince, warnedAt time.Time
	// trouble is set, for anyone to read, while there is cause to warn.
	trouble atomic.Pointer[error]
}

func newWatcher(c *Consumer) *watcher { return &watcher{c: c, wake: make(chan struct{}, 1)} }

func (w *watcher) run(ctx context.Context) {
	for wait := watchEvery; sleep(ctx, wait, w.wake); {
		began := time.Now()
		err := w.round(ctx)
		if ctx.Err() != nil {
			return
		}
		if _, bad := errors.AsType[*ConfigError](err); bad || errors.Is(err, ErrDamaged) || errors.Is(err, errForgotten) {
			w.c.abort(err)
			return
		}
		w.report(ctx, err, began)
		if wait = watchEvery; err != nil {
			wait = min(watchEvery, retryPause+time.Since(w.troubleSince)/4)
		}
	}
}

func (w *watcher) report(ctx context.Context, err error, began time.Time) {
	if err == nil {
		if !w.warnedAt.IsZero() {
			w.c.log.Info("the wait is over", "after", time.Since(w.troubleSince).Round(time.Second))
		}
		w.troubleSince, w.warnedAt = time.Time{}, time.Time{}
		w.trouble.Store(nil)
		return
	}
	if w.troubleSince.IsZero() {
		w.troubleSince = began
	}
	if time.Since(w.troubleSince) >= quietFor && time.Since(w.warnedAt) >= warnEvery {
		message := "waiting for Kafka"
		if errors.Is(err, errStore) {
			message = "waiting for the store"
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = cmp.Or(w.c.cluster.Diagnose(ctx), err) // retries hide the cause
		}
		w.trouble.Store(&err)
		w.c.log.Warn(message, "error", err, "for", time.Since(w.troubleSince).Round(time.Second))
		w.warnedAt = time.Now()
	}
}

// ask gives each question its own deadline, so that a partition with no leader
// cannot use up the time of the next.
func ask[T any](ctx context.Context, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return question(ctx)
}

func (w *watcher) round(ctx context.Context) error {
	c := w.c
	defer c.pulses.watcher.during()()
	topics, err := ask(ctx, w.topics)
	if err != nil {
		return err
	}
	for name, topic := range topics {
		if topic.Err != nil {
			err = cmp.Or(err, fmt.Errorf("topic %q: %w", name, topic.Err))
			delete(topics, name)
		} else {
			w.notice(name, topic)
		}
	}
	if c.cfg.Sharing.solo() {
		c.assignOwn(topics)
	}

	var fresh []*assignment
	var troubled, reading []*lease
	c.mu.Lock()
	for _, a := range c.owned {
		switch topic, exists := topics[a.Topic]; {
		case a.released != nil || !exists || time.Until(a.loadAfter) > 0:
		case int(a.ID) >= len(topic.Leaders) || topic.Leaders[a.ID].Broker < 0:
			err = cmp.Or(err, fmt.Errorf("%s has no leader", a.Partition))
		case a.lease == nil:
			fresh = append(fresh, a)
		case a.lease.trouble == nil:
			reading = append(reading, a.lease)
		case !unreadable(a.lease.trouble):
			troubled = append(troubled, a.lease)
		}
	}
	c.mu.Unlock()
	return cmp.Or(err, w.load(ctx, fresh, topics), w.repair(ctx, troubled, topics), w.follow(ctx, reading, topics))
}

// topics describes those that are named or assigned. Without a group to match a pattern, it does that too.
func (w *watcher) topics(ctx context.Context) (map[string]kafka.Topic, error) {
	c := w.c
	if c.cfg.pattern != nil && c.cfg.Sharing.solo() {
		topics, err := c.cluster.Topics(ctx, nil)
		c.keepConsumed(topics)
		return topics, err
	}
	wanted := append([]string{}, c.cfg.Topics...)
	c.mu.Lock()
	for partition := range c.owned {
		wanted = append(wanted, partition.Topic)
	}
	c.mu.Unlock()
	slices.Sort(wanted)
	return c.cluster.Topics(ctx, slices.Compact(wanted))
}

// notice acts on a topic that has grown or been created again.
func (w *watcher) notice(name string, topic kafka.Topic) {
	c := w.c
	before, known := w.latest[name]
	group := c.group.Load()
	w.latest[name] = topic
	if !known || before.ID == topic.ID {
		if len(topic.Leaders) != len(before.Leaders) && known && group != nil {
			group.Refresh()
		}
		return
	}
	c.mu.Lock()
	for _, a := range c.owned {
		if a.Topic == name {
			a.carried = nil
		}
		if a.Topic == name && a.lease != nil {
			snapshot, end := a.lease.core.Snapshot(), a.lease.core.Status(0, time.Time{}).End
			c.afterUnlock(func() {
				if open := snapshot.Checkpoint(); open.Offset < end {
					c.log.Error("unfinished records went with their deleted topic", between(a.Partition, open.Offset, end, "count", open.Unfinished(end))...)
				}
			})
			c.endLease(a)
		}
	}
	c.unlock()
	c.log.Error("the topic was deleted and created again", "topic", name)
	if group != nil {
		group.Resubscribe(name)
	}
}

// follow keeps the ends of logs current, and moves a reader that has stopped
// short of one over a stretch with no records.
func (w *watcher) follow(ctx context.Context, leases []*lease, topics map[string]kafka.Topic) error {
	c := w.c
	ends, err := ask(ctx, func(ctx context.Context) (map[kafka.Partition]int64, error) {
		return c.cluster.ReadableEnds(ctx, partitionsOf(leases))
	})
	starts, startErr := ask(ctx, func(ctx context.Context) (offsets, error) { return c.cluster.Starts(ctx, partitionsOf(leases)) })
	positions := map[*lease][2]schedule.Read{}
	c.mu.Lock()
	for _, l := range leases {
		if end, ok := ends[l.Partition]; ok && l.current() {
			l.core.SetEnd(end)
			l.logStart = max(l.logStart, starts[l.Partition])
			live, catchUp := l.core.Reads()
			positions[l] = [2]schedule.Read{live, catchUp}
		}
	}
	c.unlock()
	for l, reads := range positions {
		for i, read := range reads {
			if read.Wanted && read == w.positions[l][i] && read.From < ends[l.Partition] {
				w.crossGap(ctx, l, topics[l.Topic], read.From, i == 1)
			}
		}
	}
	w.positions = positions
	return cmp.Or(err, startErr)
}

func (w *watcher) crossGap(ctx context.Context, l *lease, topic kafka.Topic, from int64, catchUp bool) {
	c := w.c
	// An error here is the reader's to meet and report.
	next, _ := ask(ctx, func(ctx context.Context) (int64, error) { return c.cluster.EmptyUntil(ctx, l.Partition, topic, from) })
	c.mu.Lock()
	defer c.unlock()
	switch gap := (schedule.Batch{From: from, Next: next, LeaderEpoch: -1}); {
	case next <= from || !l.current() || l.trouble != nil:
	case catchUp:
		l.core.Refill(gap)
	default:
		l.core.Feed(gap)
	}
}

func partitionsOf(leases []*lease) (partitions []kafka.Partition) {
	for _, l := range leases {
		partitions = append(partitions, l.Partition)
	}
	return partitions
}

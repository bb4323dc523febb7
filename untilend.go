package spout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
)

var errReachedEnd = errors.New("reached the end")

// finishLine is where a Run with UntilEnd ends.
type finishLine struct {
	c      *Consumer
	topics map[string]kafka.Topic
	ends   offsets
	// left is how many records were unfinished at the last look, where the group is short of the end.
	left offsets
	// moves counts the times that the line has followed the fed topics.
	moves int
}

// fedTopics are consumed topics that handling writes to, in chains of up to depth.
type fedTopics struct {
	names []string
	depth int
}

func newFinishLine(ctx context.Context, c *Consumer, topics map[string]kafka.Topic) (*finishLine, error) {
	partitions := c.ownPartitions(topics)
	ends, err := c.cluster.ReadableEnds(ctx, partitions)
	for err != nil && sleep(ctx, retryPause, nil) { // a new topic has no leaders for a moment
		if again, againErr := c.cluster.ReadableEnds(ctx, partitions); ctx.Err() == nil {
			ends, err = again, againErr
		}
	}
	if err != nil {
		return nil, fmt.Errorf("find the end of the log: %w", err)
	}
	return &finishLine{c: c, topics: maps.Clone(topics), ends: ends, left: maps.Clone(ends)}, nil
}

// await ends the Run when the group has reached the line, or has stalled.
func (f *finishLine) await(ctx context.Context) {
	const glance, look = 20 * time.Millisecond, 500 * time.Millisecond
	c := f.c
	progressAt, lookedAt := time.Now(), time.Now()
	var lastFinished, lastLeft int64
	wasThere := false
	for sleep(ctx, glance, nil) {
		there, finished := f.ownShareDone()
		if there == wasThere && time.Since(lookedAt) < look {
			continue
		}
		wasThere, lookedAt = there, time.Now()
		_, err := ask(ctx, func(ctx context.Context) (struct{}, error) {
			if there {
				c.committer.commit(ctx, func(l *lease) bool { return l.stored.Offset < f.ends[l.Partition] })
			}
			return struct{}{}, f.follow(ctx)
		})
		switch left := f.total(); {
		case errors.Is(err, ErrUnfinished):
			c.abort(err)
		case err == nil && len(f.left) == 0 && (there || f.standingBy()):
			c.abort(errReachedEnd)
		case left != lastLeft || finished != lastFinished:
			lastLeft, lastFinished, progressAt = left, finished, time.Now()
			continue
		case time.Since(progressAt) >= c.cfg.StallLimit:
			c.abort(f.unfinished(fmt.Sprintf("no progress for %v", c.cfg.StallLimit)))
		default:
			continue
		}
		return
	}
}

// follow looks, and moves a line that the group has reached past what it wrote on the way there.
func (f *finishLine) follow(ctx context.Context) error {
	for {
		if err := f.look(ctx); err != nil || len(f.left) > 0 || f.moves == f.c.cfg.fed.depth {
			return err
		}
		topics, err := f.c.cluster.Topics(ctx, f.c.cfg.fed.names)
		if err != nil {
			return err
		}
		for _, topic := range topics {
			if topic.Err != nil {
				return topic.Err
			}
		}
		ends, err := f.c.cluster.ReadableEnds(ctx, f.c.ownPartitions(topics))
		if err != nil {
			return err
		}
		maps.Copy(f.ends, ends)
		f.moves++
	}
}

// ownShareDone reports whether this member has partitions and has finished them up to the line.
func (f *finishLine) ownShareDone() (done bool, finished int64) {
	c := f.c
	c.mu.Lock()
	defer c.mu.Unlock()
	done = len(c.owned) > 0
	for partition, a := range c.owned {
		// A commit past the end says nothing until it has been checked against the log.
		done = done && a.lease != nil && a.lease.anchored && a.lease.core.Reached(f.ends[partition])
	}
	counts := c.core.Counts()
	return done, counts.Acked + counts.Filtered + counts.DeadLettered + counts.TooOld
}

// standingBy reports whether the member is in the group but has no partition.
func (f *finishLine) standingBy() bool {
	joined := f.c.membership().Joined()
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	return joined && len(f.c.owned) == 0
}

// look reads how far the group has come.
func (f *finishLine) look(ctx context.Context) error {
	c := f.c
	now, err := c.cluster.Topics(ctx, slices.Collect(maps.Keys(f.topics)))
	if err != nil {
		return err
	}
	for name, topic := range now {
		if topic.Err == nil && topic.ID != f.topics[name].ID {
			return f.unfinished(fmt.Sprintf("topic %q was deleted and created again", name))
		}
	}
	if c.restored != nil {
		c.mu.Lock()
		for _, l := range c.leases {
			c.restored.remember(l)
		}
		c.unlock()
	}
	commits, err := c.positions(ctx, f.topics, false)
	if err != nil {
		return err
	}
	// Only a commit within the log counts: one past its end is about to be reset.
	logEnds, err := c.cluster.Ends(ctx, slices.Collect(maps.Keys(f.ends)))
	if err != nil {
		return err
	}
	clear(f.left)
	for partition, end := range f.ends {
		switch commit := commits[partition]; {
		case commit.Offset > logEnds[partition]:
			f.left[partition] = end
		case max(0, commit.Offset) < end:
			scope := checkpoint.Scope{TopicID: f.topics[partition.Topic].ID, Partition: partition.ID}
			open, _ := checkpoint.Decode(commit.Metadata, scope, max(0, commit.Offset))
			f.left[partition] = open.Lower(end).Unfinished(end)
		}
	}
	return nil
}

func (f *finishLine) total() (left int64) {
	for _, n := range f.left {
		left += n
	}
	return left
}

// stoppedEarly returns the result of a Run that was stopped from outside.
func (f *finishLine) stoppedEarly(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if f.follow(ctx) == nil && len(f.left) == 0 {
		return nil
	}
	return f.unfinished("stopped before the end")
}

func (f *finishLine) unfinished(why string) error {
	const mostNamed = 5
	var where []string
	for i, partition := range slices.SortedFunc(maps.Keys(f.left), comparePartitions) {
		if i == mostNamed {
			where = append(where, fmt.Sprintf("and %d more partitions", len(f.left)-i))
			break
		}
		where = append(where, fmt.Sprintf("%s: %d", partition, f.left[partition]))
	}
	return fmt.Errorf("%w: %s, with about %d records left (%s)", ErrUnfinished, why, f.total(), strings.Join(where, ", "))
}

package spout

import (
	"context"
	"errors"
	"fmt"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/ledger"
)

// recreated reports whether a topic is not the one of that name which Run began with.
func (w *watcher) recreated(name string, topic kafka.Topic) bool {
	first, known := w.first[name]
	return known && first.ID != topic.ID
}

// dropStale forgets commits that were made for an earlier topic of the same
// name. Kafka deletes them with the topic, but not at the same instant.
func (w *watcher) dropStale(commits map[kafka.Partition]position, topics map[string]kafka.Topic) {
	for p, commit := range commits {
		if w.recreated(p.Topic, topics[p.Topic]) {
			_, err := checkpoint.Decode(commit.Metadata, checkpoint.Scope{TopicID: topics[p.Topic].ID, Partition: p.ID}, commit.Offset)
			if errors.Is(err, checkpoint.ErrDamaged) {
				commit.Commit = nowhere
				commits[p] = commit
			}
		}
	}
}

// starts chooses where the group begins in those of the logs for which it has no commit.
func (w *watcher) starts(ctx context.Context, logs map[kafka.Partition]ledger.Log, commits map[kafka.Partition]position,
	topics map[string]kafka.Topic,
) (map[kafka.Partition]checkpoint.Checkpoint, error) {
	c := w.c
	starts := map[kafka.Partition]checkpoint.Checkpoint{}
	firstPartitions := map[string]int32{}
	var later []kafka.Partition
	for p, log := range logs {
		if commits[p].Offset >= 0 {
			continue
		}
		topic := topics[p.Topic]
		if _, known := firstPartitions[p.Topic]; !known {
			firstPartitions[p.Topic] = w.firstPartitions(p.Topic, topic, commits)
		}
		switch recreated := commits[p].recreated || w.recreated(p.Topic, topic); {
		case recreated && c.cfg.OutOfRange == OutOfRangeFail:
			c.abort(fmt.Errorf("%w: topic %q was deleted and created again; reset the group or choose another out-of-range policy", ErrOutOfRange, p.Topic))
		case recreated && c.cfg.OutOfRange == OutOfRangeLatest:
			c.log.Error("offset out of range: skipping what the new topic already has", between(p, log.Start, log.End)...)
			starts[p] = checkpoint.At(log.End)
		case commits[p].recreated:
			c.log.Error("the topic was deleted and created again; reading the new one from its start", at(p, log.Start)...)
			starts[p] = checkpoint.At(log.Start)
		case !recreated && p.ID < firstPartitions[p.Topic]:
			later = append(later, p)
		default:
			starts[p] = checkpoint.At(log.Start)
		}
	}
	positions, err := w.chosenStarts(ctx, later)
	for p, offset := range positions {
		// The log may have grown since it was inspected.
		from := checkpoint.At(min(offset, logs[p].End))
		from.FirstPartitions = firstPartitions[p.Topic]
		starts[p] = from
	}
	for p, from := range starts {
		c.log.Info("the group has no offset yet; starting", at(p, from.Offset)...)
	}
	return starts, err
}

// firstPartitions returns how many partitions of a topic begin where Config.Start
// says. The others came after the group began, so all that they have is new to it.
func (w *watcher) firstPartitions(name string, topic kafka.Topic, commits map[kafka.Partition]position) int32 {
	if w.c.cfg.Start.earliest() {
		return 0
	}
	begun, count := false, int32(0)
	for id := range int32(len(topic.Leaders)) {
		if commit := commits[kafka.Partition{Topic: name, ID: id}]; commit.Offset >= 0 || commit.Unstable {
			sibling, _ := checkpoint.Decode(commit.Metadata, checkpoint.Scope{TopicID: topic.ID, Partition: id}, commit.Offset)
			begun, count = true, max(count, sibling.FirstPartitions)
		}
	}
	if begun {
		return count
	}
	return int32(len(w.first[name].Leaders))
}

// chosenStarts resolves Config.Start.
func (w *watcher) chosenStarts(ctx context.Context, partitions []kafka.Partition) (offsets, error) {
	cluster, start := w.c.cluster, w.c.cfg.Start
	// The ends come first, so that a record which arrives between the two questions is not skipped.
	ends, err := ask(ctx, func(ctx context.Context) (offsets, error) { return cluster.ReadableEnds(ctx, partitions) })
	if start.latest {
		return ends, err
	}
	if err != nil {
		return nil, err
	}
	found, err := ask(ctx, func(ctx context.Context) (offsets, error) { return cluster.OffsetsAt(ctx, partitions, start.time) })
	for p, offset := range found {
		if offset < 0 {
			found[p] = ends[p]
		}
	}
	return found, err
}

package offsets

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/spout/spout/reader"
)

// LogOptions says which events [Admin.Log] yields. The zero value is the whole
// history of every group.
type LogOptions struct {
	// Group limits the log to one group, and the read to that group's partition.
	Group string
	// Since leaves out earlier events. They are still read, to recognise rewinds.
	Since time.Time
	// Follow waits for new events after the history.
	Follow bool
	// SkipHistory starts at the end of the log. It implies Follow.
	SkipHistory bool
	// Progress, if set, is called with the number of records read: with 0 once
	// the start is fixed, and then after each fetch.
	Progress func(records int64)
	// Logger is warned of unavailable partitions. The default is [slog.Default].
	Logger *slog.Logger
}

// logStallLimit keeps a read of history from waiting for ever on a broker that is down.
const logStallLimit = time.Minute

// Log decodes __consumer_offsets. Each group's events come in order. Kafka
// compacts that topic, so older history has only the last commit of each
// partition. An error comes last; a follower's is that of ctx.
func (a *Admin) Log(ctx context.Context, options LogOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := a.readLog(ctx, options, func(e Event) bool { return yield(e, nil) }); err != nil {
			yield(Event{}, err)
		}
	}
}

type commitKey struct {
	group string
	TopicPartition
}

func (a *Admin) readLog(ctx context.Context, options LogOptions, yield func(Event) bool) error {
	config, err := a.logConfig(ctx, options)
	if err != nil {
		return err
	}
	last := map[commitKey]int64{}
	if options.SkipHistory {
		// Read before the start is fixed, so that none is newer than the first event.
		if last, err = a.currentOffsets(ctx, options.Group); err != nil {
			return err
		}
	}
	records, err := reader.Open(ctx, a.client, config)
	if err != nil {
		return fmt.Errorf("read %s: %w", offsetsTopic, err)
	}
	defer records.Close()

	var read int64
	report := func() {
		if options.Progress != nil && records.Buffered() == 0 {
			options.Progress(read)
		}
	}
	report()
	for record, err := range records.All(ctx) {
		if err != nil {
			return fmt.Errorf("read %s: %w", offsetsTopic, err)
		}
		e, known := decodeEvent(record)
		// An unreadable record with no group might be this group's.
		if known && (options.Group == "" || e.Group == options.Group || e.Kind == EventUnreadable && e.Group == "") {
			e.follow(last)
			if !e.Time.Before(options.Since) && !yield(e) {
				return nil
			}
		}
		read++
		report()
	}
	return nil
}

// follow links a commit to the one before it.
func (e *Event) follow(last map[commitKey]int64) {
	if e.Kind != EventCommit && e.Kind != EventCommitDeleted {
		return
	}
	key := commitKey{e.Group, e.TopicPartition}
	if previous, seen := last[key]; seen {
		e.Previous = previous
	}
	if e.Kind == EventCommit {
		last[key] = e.Offset
	} else {
		delete(last, key)
	}
}

func (a *Admin) logConfig(ctx context.Context, options LogOptions) (reader.Config, error) {
	config := reader.Config{Topic: offsetsTopic, From: reader.Earliest(), Logger: options.Logger}
	switch {
	case options.SkipHistory:
		config.From = reader.Latest()
	case !options.Follow:
		config.To, config.StallLimit = reader.Latest(), logStallLimit
	}
	if options.Group == "" {
		_, err := a.countOffsetsPartitions(ctx)
		return config, err
	}
	location, err := a.Locate(ctx, options.Group)
	config.Partitions = []int32{location.Partition}
	return config, err
}

// currentOffsets leaves out groups that cannot be read; their first event then has no Previous.
func (a *Admin) currentOffsets(ctx context.Context, group string) (map[commitKey]int64, error) {
	groups := []string{group}
	if group == "" {
		listed, err := a.List(ctx)
		if err != nil {
			return nil, err
		}
		groups = groups[:0]
		for _, g := range listed {
			groups = append(groups, g.Name)
		}
	}
	current := map[commitKey]int64{}
	for name, stored := range a.loadCommits(ctx, groups...) {
		for tp, c := range stored.commits {
			current[commitKey{name, tp}] = c.Offset
		}
	}
	return current, nil
}

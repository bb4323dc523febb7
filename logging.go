package spout

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

// at returns the attributes that name a record, and more.
func at(partition kafka.Partition, offset int64, more ...any) []any {
	return append([]any{"topic", partition.Topic, "partition", partition.ID, "offset", offset}, more...)
}

// between returns the attributes that name the offsets [from, to), and more.
func between(partition kafka.Partition, from, to int64, more ...any) []any {
	return append([]any{"topic", partition.Topic, "partition", partition.ID, "first_offset", from, "last_offset", to - 1}, more...)
}

// throttle is for what may happen to every record but loses none. Each message
// gets a burst, then one line a second that says how many were left out.
type throttle struct {
	mu       sync.Mutex
	messages map[string]*throttled
}

type throttled struct {
	limiter    *rate.Limiter
	suppressed int
}

func (t *throttle) log(logger *slog.Logger, level slog.Level, message string, args ...any) {
	const burst = 10
	t.mu.Lock()
	if t.messages == nil {
		t.messages = map[string]*throttled{}
	}
	m := t.messages[message]
	if m == nil {
		m = &throttled{limiter: rate.NewLimiter(rate.Every(time.Second), burst)}
		t.messages[message] = m
	}
	if !m.limiter.Allow() {
		m.suppressed++
		t.mu.Unlock()
		return
	}
	if m.suppressed > 0 {
		args, m.suppressed = append(args, "suppressed", m.suppressed), 0
	}
	t.mu.Unlock()
	logger.Log(context.Background(), level, message, args...)
}

func (c *Consumer) logFailure(task schedule.Task, l *lease, text string, err error) {
	const mostText = 1024
	args := at(l.Partition, task.Payload.(*payload).Offset, "attempt", task.Attempt, "error", text[:min(len(text), mostText)])
	if panicked, ok := panicIn(err); ok {
		c.noticeLog.log(c.log, slog.LevelError, "handler panicked", append(args, "stack", string(panicked.stack))...)
	} else if err != nil && !c.cfg.hasDeadLetters() && outcomeOf(err).Verdict == schedule.Permanent {
		c.noticeLog.log(c.log, slog.LevelError, "record failed for good, but there is no dead-letter topic; it is retried and its key waits", args...)
	} else {
		c.noticeLog.log(c.log, slog.LevelWarn, "attempt failed", args...)
	}
}

func (c *Consumer) logEvent(e schedule.Event) {
	partition := kafka.Partition{Topic: e.Topic, ID: e.Partition}
	place := between(partition, e.Offsets.From, e.Offsets.To, "count", e.Count)
	switch e.Kind {
	case schedule.Vanished:
		c.log.Error("unfinished records are no longer in the log: retention or compaction took them", place...)
	case schedule.TooOld:
		c.log.Warn("skipped records that are too old or too far behind", place...)
	case schedule.Skipped:
		c.log.Warn("an operator has skipped a record", append(place, "operator", e.Operator)...)
	case schedule.Parked:
		c.log.Warn("the key of a dead letter waits until that is replayed, retried or skipped", at(partition, e.Offsets.From)...)
	case schedule.Answered: // logged once it is stored
	case schedule.KeysHeld:
		c.noticeLog.log(c.log, slog.LevelInfo, "memory is full: the backlog of slow or stuck keys stays in Kafka, to be read again", place...)
	case schedule.RecordsEvicted:
		c.noticeLog.log(c.log, slog.LevelInfo, "memory is full: records that wait for a retry will be read again", "topic", e.Topic, "partition", e.Partition, "count", e.Count)
	case schedule.Stalled:
		c.log.Warn("memory is full of stuck records that cannot be set aside, so the partition waits for them", at(partition, e.Offsets.From)...)
	case schedule.BreakerOpened:
		c.noticeLog.log(c.log, slog.LevelWarn, "the downstream seems to be out; pausing the topic and probing, at no cost in attempts", "topic", e.Topic, "error", e.Error)
	case schedule.BreakerClosed:
		c.noticeLog.log(c.log, slog.LevelInfo, "the downstream is back", "topic", e.Topic)
	}
}

package spout

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/internal/schedule"
)

// DeadLetter is a record that is given up on, as Config.DeadLetterFunc gets it.
type DeadLetter struct {
	// Record.Attempt is how many attempts it had.
	Record *Record
	// Error is the text of its last error, cut to 1 KiB.
	Error string
}

// mostLetters is how many dead letters are written at once.
const mostLetters = 256

func (c *Consumer) startLetters() {
	for c.writing < mostLetters {
		next, ok := c.core.TakeLetter()
		if !ok {
			return
		}
		c.writing++
		if next.Skipped {
			next.Error = opslog.SkipText(next.SkippedBy, next.Error)
		}
		go c.bury(job{task: next.Task, lease: c.leases[next.Partition]}, next.Error)
	}
}

// bury writes one dead letter. The record is finished only if that is acknowledged.
func (c *Consumer) bury(j job, cause string) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = recovered(recover())
		}
		place := at(j.lease.Partition, j.payload().Offset, "attempts", j.task.Attempt)
		if err == nil {
			c.log.Warn("record became a dead letter", append(place, "error", cause)...)
		} else {
			j.outcome = schedule.Outcome{Verdict: schedule.Failed, Error: outcomeOf(err).Error}
			c.noticeLog.log(c.log, slog.LevelError, "cannot write a dead letter; the record stays open and its key waits", append(place, "error", j.outcome.Error)...)
		}
		c.mu.Lock()
		defer c.unlock()
		c.writing--
		c.core.Settle(j.task, j.outcome, time.Now())
	}()
	err = c.writeLetter(&j, cause)
	returned = true
}

func (c *Consumer) writeLetter(j *job, cause string) error {
	if c.letters != nil {
		origin := letter.Origin{Group: c.cfg.Group, Error: cause, Attempts: j.task.Attempt, FailedAt: time.Now()}
		return c.letters.Write(j.lease.alive, (*kgo.Record)(j.payload()), origin)
	}
	ctx, cancel := context.WithTimeoutCause(j.lease.handlers, c.cfg.Timeout, ErrTimeout)
	defer cancel()
	dead := DeadLetter{Record: new(Record), Error: cause}
	j.fill(dead.Record)
	return c.cfg.DeadLetterFunc(ctx, dead)
}

package spout

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spout/spout/internal/opslog"
)

const (
	lookEvery = time.Second
	// A published status has this many stuck records for each partition, and fewer if it would be too large.
	mostPublishedStuck = 20
	mostStatusBytes    = 256 << 10
)

// reply is an answer whose effect is stored.
type reply struct {
	to     *command
	result opslog.Result
}

// publish writes answers at once, and the status when it has changed or is due.
func (o *opsLink) publish(ctx context.Context) {
	var said string
	var saidAt time.Time
	for {
		status := o.status()
		if gist := gistOf(status); gist != said || time.Since(saidAt) >= opslog.StatusEvery-lookEvery/2 || o.hasReplies() {
			if o.write(ctx, requestTimeout) {
				said, saidAt = gist, time.Now()
			}
		}
		if !sleep(ctx, lookEvery, o.wake) {
			break
		}
	}
	o.write(context.WithoutCancel(ctx), leaveTimeout)
}

func (o *opsLink) hasReplies() bool {
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	return len(o.replies) > 0
}

// write puts the status before the answers, so that whoever has an answer sees its effect.
func (o *opsLink) write(ctx context.Context, patience time.Duration) (written bool) {
	c := o.c
	c.mu.Lock()
	replies, log := slices.Clone(o.replies), o.log
	c.mu.Unlock()
	status, now := o.status(), time.Now()
	messages := []*opslog.Message{{Group: c.cfg.Group, At: now, Status: encodeStatus(status)}}
	for _, r := range replies {
		// In a topic that was created again, the number is another command's.
		if r.result.Member = status.Name(); r.to.log == log {
			messages = append(messages, &opslog.Message{Group: c.cfg.Group, At: now, Result: &r.result})
		}
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := o.topic.Write(limited, o.process, messages...); err != nil {
		if ctx.Err() == nil {
			c.noticeLog.log(c.log, slog.LevelWarn, "cannot write to the ops topic, so status and answers wait", "error", err)
		}
		return false
	}
	c.mu.Lock()
	defer c.unlock()
	o.replies = slices.Delete(o.replies, 0, len(replies))
	for _, r := range replies {
		c.answered(r.to)
	}
	return true
}

type memberStatus = opslog.Status[PartitionStatus]

func (o *opsLink) status() memberStatus {
	c := o.c
	host, _ := os.Hostname()
	now, member := c.status(mostPublishedStuck), c.membership().Member()
	c.mu.Lock()
	defer c.mu.Unlock()
	return memberStatus{
		Process: o.process, Member: member, Host: host, PID: os.Getpid(),
		Fixed: c.cfg.Sharing.solo(), Left: c.stopping && len(c.owned) == 0,
		DeadLetters: c.cfg.hasDeadLetters(), DeadLetterTopic: c.cfg.DeadLetterTopic,
		Running: now.Running, Concurrency: now.Concurrency, Partitions: now.Partitions,
	}
}

// gistOf sums up what is worth publishing as soon as it changes.
func gistOf(status memberStatus) string {
	var gist strings.Builder
	gist.WriteString(status.Member)
	for _, p := range status.Partitions {
		fmt.Fprint(&gist, "\n", p.Topic, p.Partition, p.Paused, p.Outage, p.Committed < 0, p.ReadError)
		for _, stuck := range p.Stuck {
			fmt.Fprint(&gist, stuck.Offset, stuck.Parked, " ")
		}
	}
	return gist.String()
}

// encodeStatus halves the stuck records, and then the partitions, until it fits.
func encodeStatus(status memberStatus) json.RawMessage {
	for stuck := mostPublishedStuck / 2; ; stuck /= 2 {
		encoded, _ := json.Marshal(status) // it has only plain values
		if len(encoded) <= mostStatusBytes {
			return encoded
		}
		trimmed := false
		for i := range status.Partitions {
			if p := &status.Partitions[i]; len(p.Stuck) > stuck {
				p.Stuck, trimmed = p.Stuck[:stuck], true
			}
		}
		if kept := len(status.Partitions) / 2; !trimmed && stuck == 0 {
			status.Omitted += len(status.Partitions) - kept
			status.Partitions = status.Partitions[:kept]
		}
	}
}

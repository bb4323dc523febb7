package spout

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/reader"
)

// mostCommands is how many unanswered commands are kept for a partition.
const mostCommands = 100

// opsLink is a member's end of the ops topic. Trouble with it never holds up records.
type opsLink struct {
	c *Consumer
	// Following an idle topic delays a client's other fetches, so it has one to itself.
	topic, followed opslog.Topic
	closers         []func()
	process         string
	wake            chan struct{} // of the publisher

	// The follower's own: which incarnation of the topic it reads, and up to where.
	id   [16]byte
	next int64

	// Guarded by Consumer.mu: the unanswered commands of every partition, since any
	// may come to this member, and the answers that are still to be written.
	commands map[kafka.Partition][]*command
	replies  []reply
	log      uint32 // a hash of id
}

// command is one that has been read from the ops topic.
type command struct {
	*opslog.Command
	log      uint32
	sequence int64
	readAt   time.Time
}

func (m *command) partition() kafka.Partition {
	return kafka.Partition{Topic: m.Topic, ID: m.Partition}
}

// openOps creates the ops topic if it is missing.
func (c *Consumer) openOps(ctx context.Context) error {
	o := &opsLink{c: c, process: rand.Text()[:16], wake: make(chan struct{}, 1), commands: map[kafka.Partition][]*command{}}
	c.ops = o
	for _, topic := range []*opslog.Topic{&o.topic, &o.followed} {
		client, closeNow, err := c.cfg.dialer().Plain()
		if err != nil {
			return err
		}
		*topic, o.closers = opslog.Topic{Client: client, Name: c.cfg.OpsTopic, Logger: c.log}, append(o.closers, closeNow)
	}
	if _, err := o.topic.Ensure(ctx); err != nil {
		return err
	}
	// A skip that is known before the first dispatch can save a member from a record that kills it.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	_ = o.catchUp(ctx) // follow tries again, and reports
	return nil
}

func (o *opsLink) close() {
	for _, closeNow := range o.closers {
		closeNow()
	}
}

func (o *opsLink) filter() opslog.Filter { return opslog.Filter{Group: o.c.cfg.Group, Commands: true} }

// follow hands on commands as they come, until ctx ends.
func (o *opsLink) follow(ctx context.Context) {
	for {
		err := o.catchUp(ctx)
		if err == nil {
			err = o.followed.Follow(ctx, o.next, o.filter(), func(m opslog.Message) bool {
				o.next = m.Sequence
				o.receive(m)
				return true
			})
		}
		if !sleep(ctx, time.Second, nil) {
			return
		}
		o.c.noticeLog.log(o.c.log, slog.LevelWarn, "cannot read the ops topic, so commands wait; trying again", "topic", o.topic.Name, "error", err)
	}
}

// catchUp reads to the end before it acts, since a command may have its answer further on.
func (o *opsLink) catchUp(ctx context.Context) error {
	id, err := ask(ctx, o.followed.Ensure)
	if err != nil {
		return err
	}
	from := reader.Offset(o.next)
	if id != o.id || o.next == 0 {
		from = reader.Time(time.Now().Add(-opslog.LongestLife))
	}
	var messages []opslog.Message
	end, err := o.followed.Read(ctx, from, o.filter(), func(m opslog.Message) { messages = append(messages, m) })
	if err != nil {
		o.next = 0 // it may be out of range by now, and to read a command twice does no harm
		return err
	}
	if id != o.id {
		o.c.mu.Lock()
		clear(o.commands)
		o.log = uint32(checkpoint.KeyHash(id[:]))
		o.c.mu.Unlock()
	}
	o.id, o.next = id, end
	o.receive(messages...)
	return nil
}

func (o *opsLink) receive(messages ...opslog.Message) {
	c, now := o.c, time.Now()
	answered := map[int64]bool{}
	for _, m := range messages {
		if m.Result != nil {
			answered[m.Result.Command] = true
		}
	}
	c.mu.Lock()
	defer c.unlock()
	o.forget(func(m *command) bool { return answered[m.sequence] || now.Sub(m.readAt) > opslog.LongestLife })
	for _, m := range messages {
		if m.Command != nil && !m.Command.Offline && !answered[m.Sequence] && c.cfg.consumes(m.Command.Topic) {
			if latest := m.At.Add(opslog.LongestLife); m.Command.Expires.After(latest) {
				m.Command.Expires = latest
			}
			o.enqueue(&command{Command: m.Command, log: o.log, sequence: m.Sequence, readAt: now})
		}
	}
	for _, l := range c.leases {
		c.obey(l)
	}
}

func (o *opsLink) enqueue(m *command) {
	queue := o.commands[m.partition()]
	i, known := slices.BinarySearchFunc(queue, m.sequence, func(m *command, sequence int64) int { return cmp.Compare(m.sequence, sequence) })
	switch {
	case known:
	case len(queue) < mostCommands:
		o.commands[m.partition()] = slices.Insert(queue, i, m)
	default:
		o.c.afterUnlock(func() {
			o.c.noticeLog.log(o.c.log, slog.LevelWarn, "passing over a command, as too many wait for the partition", m.attributes()...)
		})
	}
}

func (o *opsLink) forget(gone func(*command) bool) {
	for partition, queue := range o.commands {
		o.commands[partition] = slices.DeleteFunc(queue, gone)
	}
	maps.DeleteFunc(o.commands, func(_ kafka.Partition, queue []*command) bool { return len(queue) == 0 })
}

func (m *command) attributes(more ...any) []any {
	return append([]any{"topic", m.Topic, "partition", m.Partition, "action", opslog.Shorten(m.Action), "operator", opslog.Shorten(m.Operator), "id", opslog.Shorten(m.ID)}, more...)
}

package spout

import (
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/internal/schedule"
)

// duty is a lease's part in the one command that it works on: from taking it up,
// through the core and a stored checkpoint, until the answer is in the ops topic.
type duty struct {
	*command
	// begun says that the core has it, and replied that the answer is on its way.
	begun, replied bool
}

var actions = map[string]schedule.Action{
	opslog.Skip: schedule.Skip, opslog.Retry: schedule.Retry, opslog.Pause: schedule.Pause,
	opslog.Resume: schedule.Resume, opslog.Seek: schedule.Seek, opslog.Replay: schedule.Replay,
}

// obey takes up a partition's next command, if it is free to. It runs under the lock.
func (c *Consumer) obey(l *lease) {
	if c.ops == nil || !l.current() {
		return
	}
	queue := c.ops.commands[l.Partition]
	if l.duty != nil {
		if slices.ContainsFunc(queue, func(m *command) bool { return m.sequence > l.duty.sequence && m.Action != opslog.Replay }) {
			l.core.CutReplayShort(time.Now())
		}
		return
	}
	if len(queue) == 0 {
		return
	}
	m := queue[0]
	l.duty = &duty{command: m}
	order := schedule.Command{
		Log: m.log, Sequence: m.sequence, Action: actions[m.Action], Expires: m.Expires,
		Operator: opslog.Shorten(m.Operator), Offset: schedule.EveryRecord, Discard: m.Discard,
	}
	if m.Offset != nil {
		order.Offset = *m.Offset
	}
	switch err := m.Check(); {
	case err != nil:
		order.Refusal = err.Error()
		c.beginCommand(l, order)
	case order.Action == schedule.Seek:
		c.errands.Go(func() { c.seek(l, m, order) })
	case order.Action == schedule.Replay:
		c.errands.Go(func() { c.replay(l, m, order) })
	default:
		c.beginCommand(l, order)
	}
}

// beginCommand hands a lease's duty to the core. It runs under the lock.
func (c *Consumer) beginCommand(l *lease, order schedule.Command) {
	if !l.current() {
		return
	}
	c.landSprints(l)
	if l.duty.begun = l.core.Obey(order, time.Now()); l.duty.begun {
		c.obey(l)
	} else {
		l.duty.replied = true // it needs no answer
		c.answered(l.duty.command)
	}
}

// unreplied returns the answer that waits for a checkpoint taken from now on, if there is one.
func (l *lease) unreplied() *schedule.Answer {
	if l.duty == nil || !l.duty.begun || l.duty.replied {
		return nil
	}
	return l.core.Answer()
}

// confirm sends the answer that a checkpoint has made safe to give. It runs under the lock.
func (c *Consumer) confirm(p *pending) {
	l := p.lease
	if p.answer == nil || l.duty == nil || l.duty.replied {
		return
	}
	l.duty.replied = true
	m := l.duty.command
	result := opslog.Result{Command: m.sequence, Refused: p.answer.Refused, Detail: p.answer.Detail, Failures: p.answer.Failures}
	if done := l.sought; done != nil && done.to.same(m) && !result.Refused {
		result = done.result
	}
	switch {
	case result.Refused:
	case p.encoded.Metadata == "":
		result.Detail += "; but the checkpoint has no room for that, so it may not outlive a restart"
	case p.encoded.Loss == checkpoint.LostFinished && m.Action == opslog.Skip && *m.Offset >= p.encoded.Forgot.From:
		result.Detail += "; but the checkpoint is degraded, so a crash now would bring the record back"
	}
	c.ops.replies = append(c.ops.replies, reply{m, result})
	signal(c.ops.wake)
	c.afterUnlock(func() {
		message := "carried out an operator's command"
		if result.Refused {
			message = "refused an operator's command"
		}
		c.log.Warn(message, m.attributes("reason", opslog.Shorten(m.Reason), "detail", result.Detail)...)
	})
}

func (m *command) same(other *command) bool {
	return m.log == other.log && m.sequence == other.sequence
}

// answered goes on to the command after m. It runs under the lock.
func (c *Consumer) answered(m *command) {
	c.ops.forget(m.same)
	a := c.owned[m.partition()]
	if a == nil || a.lease == nil {
		return
	}
	// A lease that has begun since may be at it again, and then gives an answer of its own.
	if d := a.lease.duty; d != nil && d.same(m) && d.replied {
		a.lease.duty = nil
		c.obey(a.lease)
	}
}

// haltUnwanted cancels the handlers whose records are being skipped. It runs under the lock.
func (c *Consumer) haltUnwanted() {
	for _, r := range c.runs {
		// A fast handler's run is broken up first, which leaves only the call that is under way.
		if r.quick && r.begun.Load() != closedRun {
			continue
		}
		for i := r.settled; i < len(r.jobs); i++ { // not by value: a job's outcome is its worker's
			if r.jobs[i].task.Unwanted() {
				r.halt.pull()
			}
		}
	}
}

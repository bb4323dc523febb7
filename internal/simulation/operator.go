package simulation

import (
	"slices"
	"time"

	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

// command is one in the ops topic.
type command struct {
	schedule.Command
	judged *history.Command
	// record is that of a skip, and to is where a seek goes.
	record   *record
	to       int64
	letters  []*record
	answered bool
}

// letter marks a record as a copy that is being replayed.
type letter struct {
	of     *record
	judged *history.Command
	// earlier is the letters of its command that come before it.
	earlier []*record
	handled bool
}

// operate gives commands: any at all in the storm, and afterwards those that undo what the storm has left.
func (w *world) operate() {
	if w.commandRate == 0 {
		return
	}
	if w.trouble(w.commandRate) {
		l := pick(w, w.logs...)
		l.command(pick(w, schedule.Skip, schedule.Skip, schedule.Skip, schedule.Retry, schedule.Pause, schedule.Resume,
			schedule.Resume, schedule.Seek, schedule.Replay, schedule.Replay), l.suspect())
	}
	for _, l := range w.logs {
		a := l.owner
		if w.phase == storm || a == nil || a.member.gone || len(l.commands) > 0 && !l.commands[len(l.commands)-1].answered {
			continue
		}
		if a.partition.Halted() {
			l.command(schedule.Resume, nil)
		} else if parked := a.parked(); len(parked) > 0 {
			l.command(pick(w, schedule.Skip, schedule.Retry, schedule.Replay), l.every[pick(w, parked...)])
		}
	}
}

func (a *assignment) parked() (offsets []int64) {
	if !a.w.options.Park {
		return nil
	}
	for _, stuck := range a.partition.Status(a.w.records, time.Time{}).Stuck {
		if stuck.Parked {
			offsets = append(offsets, stuck.Offset)
		}
	}
	return offsets
}

// suspect returns a record that is stuck or running, or else any, or nil.
func (l *log) suspect() *record {
	w := l.w
	if a := l.owner; a != nil && !a.member.gone && w.chance(0.7) {
		if stuck := a.partition.Status(10, w.now.Add(1)).Stuck; len(stuck) > 0 {
			return l.every[pick(w, stuck...).Offset]
		}
	}
	if len(l.records) == 0 {
		return nil
	}
	return pick(w, l.records...)
}

func (l *log) command(action schedule.Action, r *record) {
	w := l.w
	c := &command{record: r, judged: w.checker.Commanded(l.name), to: l.start + w.random.Int64N(l.end-l.start+1)}
	c.Command = schedule.Command{
		Log: 1, Sequence: int64(len(l.commands) + 1), Action: action, Offset: schedule.EveryRecord,
		Expires: w.within(pick(w, 100*ms, 3000*ms, 3000*ms)), Discard: w.chance(0.3),
	}
	switch {
	case action == schedule.Skip && r == nil, action == schedule.Replay && len(l.letters) == 0:
		c.Refusal = "there is no such record"
	case action == schedule.Replay:
		for i := range 1 + w.random.IntN(6) {
			dead := pick(w, l.letters...)
			if i == 0 && slices.Contains(l.letters, r) {
				dead = r
			}
			replayed := *dead
			replayed.letter = &letter{of: dead, judged: w.checker.Commanded(l.name), earlier: c.letters}
			c.letters = append(c.letters, &replayed)
		}
	case r != nil && (action == schedule.Skip || w.phase != storm || w.chance(0.5)):
		c.Offset = r.offset
	}
	w.logf("%v is given %+v, to %d, with %d letters", l.name, c.Command, c.to, len(c.letters))
	l.commands = append(l.commands, c)
}

func (l *log) answer(c *command, answer *schedule.Answer) {
	w := l.w
	w.logf("%v command %d is answered: %+v", l.name, c.Sequence, *answer)
	c.answered = true
	w.reachIf(answer.Refused, CommandRefused)
	if c.Action != schedule.Replay || answer.Refused {
		w.checker.Answered(c.judged, !answer.Refused)
	}
	for i, r := range c.letters {
		w.checker.Answered(r.letter.judged, !answer.Refused && answer.Failures[i] == "")
	}
}

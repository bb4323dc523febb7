package simulation

import (
	"slices"
	"strings"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

// obey takes the partition's commands one by one, as the shell does.
func (a *assignment) obey() {
	w, l := a.w, a.log
	if c := a.commit; c != nil && c.accepted && c.answer != nil && c.answer == a.partition.Answer() && a.duty != nil && !w.trouble(w.ioTrouble) {
		l.answer(a.duty, c.answer)
		if a.duty.Action == schedule.Seek {
			a.partition.Pause(false)
		}
		a.duty = nil
	}
	switch {
	case a.stage != working:
	case a.partition.Seeking():
		a.seek()
	case a.nextCommand == len(l.commands) || w.trouble(w.ioTrouble):
	case a.duty != nil:
		if l.commands[a.nextCommand].Action != schedule.Replay {
			a.partition.CutReplayShort(w.now)
		}
	default:
		// A member may not have read an answer yet, so the checkpoint alone must do, unless a tool has spoilt it.
		for a.duty == nil && a.nextCommand < len(l.commands) {
			c := l.commands[a.nextCommand]
			if a.nextCommand++; !c.answered || !l.tampered && w.chance(0.5) {
				a.begin(c)
			}
		}
	}
}

func (a *assignment) begin(c *command) {
	w, order := a.w, c.Command
	for _, r := range c.letters {
		order.Letters = append(order.Letters, schedule.Replayed{Item: a.log.item(r, a.member.order)})
	}
	w.logf("%v takes up command %d", a, c.Sequence)
	if a.duty, a.dutyBegan = c, w.now; !a.partition.Obey(order, w.now) {
		a.duty = nil
	}
	a.member.reportEvents()
}

// concluded judges an answer as soon as the core has it.
func (a *assignment) concluded() {
	w, c, answer := a.w, a.duty, a.partition.Answer()
	a.commitAt = w.now
	inherited := strings.HasPrefix(answer.Detail, "an earlier owner")
	w.reachIf(inherited && !c.answered && c.Action != schedule.Seek, AnswerInherited)
	if inherited || answer.Refused || c.Action == schedule.Replay {
		return
	}
	a.tookEffect(c.judged)
	if c.Action == schedule.Pause || c.Action == schedule.Resume {
		w.checker.Paused(a.member.judged, a.log.name, c.Action == schedule.Pause)
	}
}

func (a *assignment) tookEffect(effect *history.Command) {
	if !a.dutyBegan.Before(a.duty.Expires) {
		a.w.failf("%v carries out command %d, which had expired", a, a.duty.Sequence)
	}
	a.w.checker.Obeyed(a.member.judged, effect)
}

func (a *assignment) seek() {
	w, m, l, c := a.w, a.member, a.log, a.duty
	if a.partition.Busy() && w.now.Sub(a.dutyBegan) < w.drain || a.commit != nil && !a.commit.answered {
		return
	}
	m.cancelCalls(a.partition)
	to := a.partition.Sought(checkpoint.At(c.to))
	a.partition.Drop()
	m.reportEvents()
	a.tookEffect(c.judged)
	w.reachIf(true, Sought)
	w.checker.Reset(m.judged, l.name, c.to)
	w.checker.Reported(l.name, 0, c.to)
	for _, r := range l.records[:l.index(c.to)] {
		w.checker.Skipped(nil, r.judged)
		r.finished = true
	}
	a.resume(to)
	a.partition.Pause(true) // until it is stored
	a.begin(c)
}

// skipped acts on the report of a skip.
func (a *assignment) skipped(offset int64) {
	w, m, r := a.w, a.member, a.duty.record
	if a.duty.Action != schedule.Skip || r.offset != offset {
		w.failf("%v skips offset %d unasked", a, offset)
		return
	}
	var by *history.Member
	if a.stage != sealed {
		by = m.judged
	}
	w.reachIf(true, SkippedByOperator)
	w.checker.Skipped(by, r.judged)
	w.checker.Reported(a.log.name, offset, offset+1)
	w.finished(r)
	lane := a.log.item(r, m.order)
	m.eachRun(func(other *run) {
		item := a.log.item(other.record, m.order)
		sameLane := other.task.Partition.ID == a.log.name.ID && !lane.Unordered && !item.Unordered && item.Hash == lane.Hash
		if outside := other.abandoned || other.record.letter != nil || other.task.Partition != a.partition; sameLane && outside {
			w.checker.Overridden(other.delivery)
		}
	})
}

// eachRun visits the deliveries that are under way, but for those of sprints.
func (m *member) eachRun(visit func(*run)) {
	for _, c := range m.calls {
		for i := range c.runs {
			if c.sprint == nil && c.runs[i].delivery != nil {
				visit(&c.runs[i])
			}
		}
	}
}

func (c *call) unwanted() bool {
	return c.sprint == nil && slices.ContainsFunc(c.runs, func(r run) bool { return r.task.Unwanted() })
}

func (m *member) skipsHung() bool {
	return slices.ContainsFunc(m.calls, func(c *call) bool { return c.hung && c.unwanted() })
}

// haltUnwanted cancels what is being skipped, and notes the handlers that a skip has stopped waiting for.
func (m *member) haltUnwanted() {
	w := m.w
	for _, c := range m.calls {
		if c.unwanted() && w.chance(0.02) {
			c.hung, c.ends = false, w.now
		}
	}
	m.eachRun(func(r *run) {
		if !r.abandoned && !r.task.Open() {
			r.abandoned = true
			w.reachIf(true, HandlerAbandoned)
			w.checker.TimedOut(r.delivery)
		}
	})
}

func (m *member) startReplay(r *run) {
	w, letter := m.w, r.record.letter
	if m.order != checkpoint.Unordered && r.record.key != nullKey &&
		slices.ContainsFunc(letter.earlier, func(e *record) bool { return e.key == r.record.key && !e.letter.handled }) {
		w.failf("%s replays offset %d before an earlier letter of its key", m.name, r.record.offset)
	}
	r.delivery = w.checker.Replaying(m.judged, r.record.judged)
}

func (m *member) endReplay(r *run, outcome schedule.Outcome) {
	w, p, letter := m.w, r.task.Partition, r.record.letter
	w.checker.Ended(r.delivery, judgedOutcomes[outcome.Verdict])
	before := p.Finished()
	if !m.scheduler.Settle(r.task, outcome, w.now) || outcome.Verdict != schedule.Acked {
		return
	}
	a := m.assignmentOf(p)
	letter.handled = true
	a.tookEffect(letter.judged)
	w.reachIf(true, LetterReplayed)
	if slices.Contains(a.parked(), r.record.offset) {
		w.failf("%v has replayed offset %d, but it is still parked", a, r.record.offset)
	}
	if p.Finished() > before {
		var by *history.Member
		if a.stage != sealed {
			by = m.judged
		}
		w.reachIf(true, ParkedKeyReplayed)
		w.checker.Filtered(by, r.record.judged)
		w.finished(letter.of)
	}
}

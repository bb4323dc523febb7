package simulation

import (
	"slices"
	"time"

	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

const largestBatch = 4

// call is one slot in use: a handler with one record or a batch.
type call struct {
	runs           []run
	ends, timesOut time.Time
	hung, timedOut bool
	sprint         *sprint
}

// run is one record of a call. In a batch of one key, each is delivered only
// once the one before it was acked.
type run struct {
	task      schedule.Task
	record    *record
	delivery  *history.Delivery
	cancelled bool
	abandoned bool // by a skip
}

func (m *member) dispatch() {
	w, s := m.w, m.scheduler
	for s.HasSlot() && s.HasWork() {
		if m.startSprint() {
			continue
		}
		first, ok := s.Take(w.now)
		if m.reportEvents(); !ok {
			return
		}
		c := &call{ends: w.within(w.latency), timesOut: w.now.Add(w.timeout)}
		if w.trouble(w.failureShare / 8) {
			c.ends = w.within(2 * w.timeout)
		}
		m.calls = append(m.calls, c)
		for task, ok := first, true; ok; task, ok = m.extend(c) {
			r := run{task: task, record: task.Payload.(*record)}
			m.reportEvents() // a skip may have made way for it
			w.checker.Dispatched(m.judged, w.logs[task.Partition.ID].name)
			if len(c.runs) == 0 || w.batching == acrossKeys {
				m.deliver(&r)
			}
			if len(c.runs) > 0 && (task.Alone() || first.Alone()) {
				w.failf("%s put offset %d in a batch with one that must run alone", m.name, r.record.offset)
			}
			if r.record.offset >= m.assignmentOf(task.Partition).ceiling && r.record.letter == nil {
				w.failf("%s starts offset %d, above the ceiling", m.name, r.record.offset)
			}
			c.hung = c.hung || r.record.nature == stuckHanging && w.batching != acrossKeys
			c.runs = append(c.runs, r)
		}
	}
}

func (m *member) extend(c *call) (task schedule.Task, ok bool) {
	switch {
	case len(c.runs) == largestBatch:
	case m.w.batching == acrossKeys && m.w.random.IntN(4) == 0:
		task, ok = m.scheduler.Extend(c.runs[0].task, m.w.now)
	case m.w.batching == acrossKeys:
		task, ok = m.scheduler.Join(c.runs[0].task, m.w.now)
		m.w.reachIf(ok, Joined)
	case m.w.batching == perKey:
		task, ok = m.scheduler.Follow(c.runs[len(c.runs)-1].task)
		m.w.reachIf(ok, Followed)
	}
	return task, ok
}

func (m *member) deliver(r *run) {
	w := m.w
	if w.trace != nil {
		w.logf("%s starts %d@%d (key %d, %d bytes), attempt %d", m.name, r.task.Partition.ID, r.record.offset, r.record.key, r.record.size, r.task.Attempt)
	}
	if r.record.letter != nil {
		m.startReplay(r)
		return
	}
	if r.record.nature == tooOld {
		w.failf("%s delivers offset %d, which is too old", m.name, r.record.offset)
	}
	r.delivery = w.checker.Started(m.judged, r.record.judged, r.task.Attempt)
}

// endCalls reports whether any handler returned.
func (m *member) endCalls() bool {
	w, before := m.w, len(m.calls)
	m.calls = slices.DeleteFunc(m.calls, func(c *call) bool {
		if !w.now.Before(c.ends) || !w.now.Before(c.timesOut) {
			m.land(c)
		}
		if !w.now.Before(c.ends) && (!c.hung || w.phase == calm) {
			m.end(c)
			return true
		}
		if !c.timedOut && !w.now.Before(c.timesOut) {
			m.timeOut(c)
		}
		return false
	})
	return len(m.calls) < before
}

func (m *member) timeOut(c *call) {
	c.timedOut = true
	for _, r := range c.runs {
		if r.cancelled {
			continue
		}
		m.scheduler.TimeOut(r.task, errorText, m.w.now)
		if r.delivery != nil {
			m.w.logf("%s times out on %d@%d", m.name, r.task.Partition.ID, r.record.offset)
			m.w.checker.TimedOut(r.delivery)
		}
	}
}

func (m *member) cancelCalls(p *schedule.Partition) {
	for _, c := range m.calls {
		if c.runs[0].task.Partition == p {
			m.land(c)
		}
		for i := range c.runs {
			if r := &c.runs[i]; r.task.Partition == p && !r.cancelled {
				// Whether its ack may count is settled by then, if it has timed out.
				r.cancelled = !c.timedOut
				if r.delivery != nil {
					m.w.checker.Cancelled(r.delivery)
				}
			}
		}
	}
}

func (m *member) end(c *call) {
	w, s := m.w, m.scheduler
	split := len(c.runs) > 1 && w.trouble(w.failureShare)
	w.reachIf(split, BatchSplit)
	goOn, interrupted := true, false
	for i := range c.runs {
		r := &c.runs[i]
		outcome := w.answer(r.record)
		if split {
			outcome.Verdict = schedule.Split
		}
		switch {
		case r.delivery == nil && interrupted:
			s.Settle(r.task, schedule.Outcome{Verdict: schedule.Returned}, w.now)
			continue
		case r.delivery == nil && !goOn:
			s.Settle(r.task, outcome, w.now) // whatever it says, it must finish nothing
			continue
		case r.delivery == nil:
			m.deliver(r)
		}
		goOn, interrupted = m.settle(r, outcome, c.timedOut && !r.cancelled || r.abandoned), r.cancelled
	}
	s.Release()
	if m.settled != nil && w.trouble(0.2) && s.Settle(*m.settled, schedule.Outcome{}, w.now) {
		w.failf("%s accepts a second ack", m.name)
	}
	m.settled = &c.runs[0].task
}

var judgedOutcomes = [...]history.Outcome{
	schedule.Acked: history.Acked, schedule.Failed: history.Failed, schedule.Permanent: history.Permanent,
	schedule.Unavailable: history.Unavailable, schedule.Returned: history.Shutdown, schedule.Split: history.Unavailable,
}

// settle reports whether the record is finished by it.
func (m *member) settle(r *run, outcome schedule.Outcome, timedOut bool) bool {
	w := m.w
	acked := outcome.Verdict == schedule.Acked
	if r.cancelled && !acked {
		outcome.Verdict = schedule.Returned
	}
	if r.record.letter != nil {
		m.endReplay(r, outcome)
		return false
	}
	current, counts := m.owns(r.task.Partition)
	judged := judgedOutcomes[outcome.Verdict]
	if acked && !counts {
		judged = history.AckedLate
	}
	if w.trace != nil {
		w.logf("%s ends %d@%d: %v", m.name, r.task.Partition.ID, r.record.offset, judged)
	}
	w.checker.Ended(r.delivery, judged)
	w.reachIf(acked && timedOut, AckAfterTimeout)
	w.reachIf(acked && !current, AckAfterDrop)
	if acked && w.trouble(w.filteredShare) {
		outcome.Verdict = schedule.Filtered // it finishes the record as an ack does
	}
	if accepted := m.scheduler.Settle(r.task, outcome, w.now); accepted != (current && !timedOut) {
		w.failf("%s: Settle of offset %d says %t; timed out %t, assignment current %t", m.name, r.record.offset, accepted, timedOut, current)
	}
	if !acked || !counts || timedOut {
		return false
	}
	w.finished(r.record)
	return true
}

// owns reports whether p is still assigned, and whether a checkpoint may yet tell what it finishes.
func (m *member) owns(p *schedule.Partition) (current, counts bool) {
	a := m.assignmentOf(p)
	current = a != nil && a.partition == p
	return current, current && a.stage != sealed
}

func (w *world) finished(r *record) {
	// Repeats are progress too, since only faults cause them.
	r.finished, w.quiet = true, 0
}

// answer is the downstream.
func (w *world) answer(r *record) schedule.Outcome {
	outcome := schedule.Outcome{Error: errorText}
	switch {
	case w.phase == calm:
	case w.now.Before(w.outageEnds):
		outcome.Verdict = w.outageVerdict
	case r.nature == stuckUnavailable:
		outcome.Verdict = schedule.Unavailable
	case r.nature == stuckFailing, r.nature == poison && w.phase == storm:
		outcome.Verdict = schedule.Failed
	case r.nature == invalid && w.phase == storm:
		outcome.Verdict = schedule.Permanent
	case w.trouble(w.failureShare):
		outcome.Verdict = pick(w, schedule.Failed, schedule.Failed, schedule.Unavailable, schedule.Returned)
		outcome.Delay = pick(w, 0, 0, 150*ms)
	}
	return outcome
}

type letterWrite struct {
	task schedule.Task
	ends time.Time
	skip bool
}

func (m *member) writeLetters() {
	w, s := m.w, m.scheduler
	for s.HasLetters() {
		if letter, ok := s.TakeLetter(); ok {
			m.writes = append(m.writes, &letterWrite{letter.Task, w.within(30 * ms), letter.Skipped})
		}
	}
	m.writes = slices.DeleteFunc(m.writes, func(write *letterWrite) bool {
		if w.now.Before(write.ends) {
			return false
		}
		m.endWrite(write.task, write.skip)
		return true
	})
}

func (m *member) endWrite(task schedule.Task, skip bool) {
	w, r := m.w, task.Payload.(*record)
	stored := !w.now.Before(w.lettersReturn) && !w.trouble(w.ioTrouble)
	heard := stored && !w.trouble(w.ioTrouble)
	w.logf("%s writes the dead letter of %d@%d: stored %t, heard %t", m.name, task.Partition.ID, r.offset, stored, heard)
	w.reachIf(stored, LetterWritten)
	w.reachIf(!stored, LetterRefused)
	l := w.logs[task.Partition.ID]
	if stored && r.nature != tooOld {
		l.letters = append(l.letters, r)
	}
	// A skip is reported when it finishes its record, and a parked record stays open.
	if parks := w.options.Park && !l.item(r, m.order).Unordered; stored && !skip && !parks {
		var hearer *history.Member
		if _, counts := m.owns(task.Partition); counts && heard {
			hearer = m.judged
		}
		w.checker.DeadLettered(hearer, r.judged)
		w.finished(r)
	}
	outcome := schedule.Outcome{Verdict: schedule.Failed, Error: errorText}
	if heard {
		outcome = schedule.Outcome{}
	}
	m.scheduler.Settle(task, outcome, w.now)
}

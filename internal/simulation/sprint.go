package simulation

import (
	"github.com/spout/spout/internal/schedule"
)

// sprint is a call that has borrowed records. Until it lands, its one run has no task.
type sprint struct {
	schedule.Sprint
	records []*record
}

// startSprint reports whether it started one.
func (m *member) startSprint() bool {
	w, s := m.w, m.scheduler
	if !w.chance(w.sprintShare) {
		return false
	}
	taken, ok := s.TakeSprint(1+w.random.IntN(12), w.now)
	if !ok {
		return false
	}
	w.checker.Dispatched(m.judged, w.logs[taken.Partition.ID].name)
	if w.trouble(0.1) { // the worker was interrupted before it began
		s.Land(taken, 0, 0)
		s.Release()
		return true
	}
	c := &call{ends: w.within(w.latency), timesOut: w.now.Add(w.timeout), sprint: &sprint{Sprint: taken}}
	for _, item := range taken.Items {
		c.sprint.records = append(c.sprint.records, item.Payload.(*record))
	}
	if last := taken.Items[len(taken.Items)-1].Offset; last >= m.assignmentOf(taken.Partition).ceiling {
		w.failf("%s sprints to offset %d, above the ceiling", m.name, last)
	}
	m.calls = append(m.calls, c)
	m.sprintTo(c, 0)
	return true
}

func (m *member) sprintTo(c *call, i int) {
	r := run{task: schedule.Task{Partition: c.sprint.Partition, Attempt: 1}, record: c.sprint.records[i]}
	m.deliver(&r)
	c.runs, c.hung = []run{r}, r.record.nature == stuckHanging
}

// land lets a sprint get some way, and makes an ordinary call of the record that it has got to.
func (m *member) land(c *call) {
	if c.sprint == nil {
		return
	}
	w, begun, filtered := m.w, 1, 0
	for ; begun < len(c.sprint.records) && !c.hung && w.chance(0.9); begun++ {
		r := &c.runs[0]
		if w.answer(r.record).Verdict != schedule.Acked {
			break
		}
		w.checker.Ended(r.delivery, judgedOutcomes[schedule.Acked])
		w.finished(r.record)
		if w.trouble(w.filteredShare) {
			filtered++
		}
		m.sprintTo(c, begun)
	}
	w.reachIf(begun > 1, Sprinted)
	task, _ := m.scheduler.Land(c.sprint.Sprint, begun, filtered)
	if landed := task.Payload.(*record); landed.offset != c.runs[0].record.offset || task.Attempt != 1 {
		w.failf("%s lands on attempt %d at offset %d, not on %d", m.name, task.Attempt, landed.offset, c.runs[0].record.offset)
	}
	c.sprint, c.runs[0].task = nil, task
}

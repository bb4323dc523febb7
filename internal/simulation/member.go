package simulation

import (
	"fmt"
	"slices"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

// member is one life of one consumer. It drives its scheduler as the shell
// does, and relies on the same hints, so a hint that is missing is a hang.
type member struct {
	w           *world
	name        string
	order       checkpoint.Order
	concurrency int
	judged      *history.Member
	scheduler   *schedule.Scheduler

	assignments []*assignment
	calls       []*call
	writes      []*letterWrite
	// settled is an earlier task, to be settled a second time.
	settled       *schedule.Task
	leaving, gone bool
}

func (w *world) startMember() {
	w.lives++
	options := w.options
	options.Order, options.Seed = w.order, w.random.Uint64()
	m := &member{w: w, name: fmt.Sprint("m", w.lives), order: w.order, concurrency: options.Concurrency, scheduler: schedule.New(options)}
	m.judged = w.checker.Member(m.name, judgedOrder(m.order))
	w.members = append(w.members, m)
	w.logf("%s starts in order %d", m.name, m.order)
}

func (m *member) assignment(l *log) *assignment {
	for _, a := range m.assignments {
		if a.log == l {
			return a
		}
	}
	return nil
}

func (m *member) assignmentOf(p *schedule.Partition) *assignment { return m.assignment(m.w.logs[p.ID]) }

func (m *member) step() {
	w := m.w
	if m.gone || w.trouble(w.ioTrouble/4) {
		return
	}
	if !m.scheduler.Idle() {
		m.tick()
	}
	// Handlers that take no time get through several records in a step.
	for round, busy := 0, true; round < 4 && busy; round++ {
		m.scheduler.Replan()
		for _, a := range m.assignments {
			a.read()
		}
		w.checker.Buffered(m.judged, m.scheduler.Buffered())
		m.dispatch()
		busy = m.endCalls()
		m.writeLetters()
		m.reportEvents()
	}
	for _, a := range m.assignments {
		a.step()
	}
	m.assignments = slices.DeleteFunc(m.assignments, func(a *assignment) bool { return a.stage == released })
	m.reportEvents()
	w.checker.Buffered(m.judged, m.scheduler.Buffered())
	if w.trace != nil || w.now.UnixMilli()%70 == 0 {
		m.audit()
	}
	if m.leaving && len(m.assignments) == 0 {
		m.exit()
	}
}

func (m *member) tick() {
	positions := func() (sum int64) {
		for _, a := range m.assignments {
			position, _ := a.partition.Position()
			sum += position
		}
		return sum
	}
	before := positions()
	m.scheduler.Tick(m.w.now)
	m.w.reachIf(positions() < before, Rewound)
	if m.w.commandRate > 0 {
		m.haltUnwanted()
		m.reportEvents()
	}
}

func (m *member) reportEvents() {
	w := m.w
	for _, event := range m.scheduler.Events() {
		if w.trace != nil {
			w.logf("%s reports %+v", m.name, event)
		}
		if event.Kind == schedule.Vanished || event.Kind == schedule.TooOld {
			w.checker.Reported(w.logs[event.Partition].name, event.Offsets.From, event.Offsets.To)
		}
		switch event.Kind {
		case schedule.Skipped:
			m.assignment(w.logs[event.Partition]).skipped(event.Offsets.From)
		case schedule.Answered:
			m.assignment(w.logs[event.Partition]).concluded()
		default:
		}
		w.reachIf(event.Kind == schedule.Vanished, OpenRecordVanished)
		w.reachIf(event.Kind == schedule.TooOld, SkippedAsOld)
		w.reachIf(event.Kind == schedule.KeysHeld, KeyHeld)
		w.reachIf(event.Kind == schedule.RecordsEvicted, Evicted)
		w.reachIf(event.Kind == schedule.Stalled, PartitionStalled)
		w.reachIf(event.Kind == schedule.BreakerOpened, BreakerOpened)
	}
}

func (m *member) audit() {
	if err := m.scheduler.Audit(); err != nil {
		m.w.failf("%s at %v: %w", m.name, m.w.now.Sub(epoch), err)
	}
}

func (m *member) crash() {
	for _, a := range m.assignments {
		_, catchUp := a.partition.Reads()
		m.w.reachIf(catchUp.Wanted, CrashInCatchUp)
	}
	m.exit()
}

// exit ends the process. Its scheduler is then emptied, to see that nothing has leaked.
func (m *member) exit() {
	w, s := m.w, m.scheduler
	w.logf("%s is gone", m.name)
	m.gone = true
	for _, c := range m.calls {
		m.land(c)
	}
	w.checker.Crashed(m.judged)
	m.audit()
	for _, a := range m.assignments {
		a.partition.Drop()
	}
	for _, c := range m.calls {
		for _, r := range c.runs {
			s.Settle(r.task, schedule.Outcome{}, w.now)
		}
		s.Release()
	}
	for _, write := range m.writes {
		s.Settle(write.task, schedule.Outcome{}, w.now)
	}
	m.assignments, m.calls, m.writes = nil, nil, nil
	m.audit()
	if _, used := s.Concurrency(); used != 0 || s.Buffered() != 0 || !s.Idle() {
		w.failf("%s is left with %d slots and %d bytes in use", m.name, used, s.Buffered())
	}
}

// describe traces the state of a member that is not getting anywhere.
func (m *member) describe() {
	limit, used := m.scheduler.Concurrency()
	m.w.logf("%s uses %d of %d slots and %d bytes", m.name, used, limit, m.scheduler.Buffered())
	for _, a := range m.assignments {
		live, catchUp := a.partition.Reads()
		m.w.logf("%v: %+v\n\tlive %+v, catch-up %+v\n\t%+v", a, a.partition.Status(10, m.w.now), live, catchUp, a.partition.Snapshot())
	}
}

// Package simulation drives the shipped core (checkpoint, ledger and schedule)
// with several members, against a modelled log and coordinator, and has package
// history judge the result. A seed decides everything, so it replays exactly.
//
// A run has three phases. In the storm, faults and commands are drawn at random. In the
// lull only a few records are still stuck, and all that do not wait for them must
// finish. In the calm nothing fails, and lag must reach 0.
//
//	go test ./internal/simulation -run Seeds -seeds 1000000 -timeout 0
//	go test ./internal/simulation -run Seeds -seed 42
package simulation

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

type phase uint8

const (
	storm phase = iota
	lull
	calm
)

// world is everything in one run.
type world struct {
	settings
	random  *rand.Rand
	checker *history.Checker
	trace   io.Writer
	now     time.Time
	phase   phase

	logs    []*log
	members []*member
	lives   int
	stuck   int
	// The downstream gives outageVerdict until outageEnds, and dead letters fail until lettersReturn.
	outageVerdict             schedule.Verdict
	outageEnds, lettersReturn time.Time

	// quiet counts the steps since a record was finished for the first time.
	quiet    int
	coverage Coverage
	err      error
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Run plays one seed, and describes each step to trace unless that is nil.
func Run(seed uint64, trace io.Writer) (coverage Coverage, err error) {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), trace: trace, now: epoch}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	w.drawSettings()
	w.checker = history.New(history.Options{Attempts: w.options.Attempts, MaxBytes: w.memoryBound()})
	w.logf("%+v", w.settings)
	for id := range w.partitions {
		w.logs = append(w.logs, newLog(w, int32(id)))
	}
	for range w.groupSize {
		w.startMember()
	}
	for _, play := range []func(){w.playStorm, w.playLull, w.playCalm} {
		if !w.failed() {
			play()
		}
	}
	return w.coverage, errors.Join(w.err, w.checker.Err())
}

func (w *world) playStorm() {
	for _, l := range w.logs {
		l.produce(w.random.IntN(w.records/w.partitions + 1))
	}
	for step := 0; step < w.stormSteps && !w.failed(); step++ {
		if left := w.records - w.checker.Counts().Produced; left > 0 && w.chance(0.2) {
			pick(w, w.logs...).produce(1 + w.random.IntN(min(left, 20)))
		}
		if len(w.faults) > 0 && w.chance(w.faultRate) {
			faults[pick(w, w.faults...)](w)
		}
		ticks := pick(w, 1, 1, 1, 1, 1, 2, 3, 10)
		if slices.ContainsFunc(w.members, (*member).skipsHung) && w.chance(0.2) {
			ticks = 100 // few storms would otherwise last until a skip stops waiting
		}
		w.step(time.Duration(ticks) * schedule.TickEvery)
	}
}

func (w *world) playLull() {
	w.phase, w.outageEnds, w.lettersReturn = lull, w.now, w.now
	w.logf("the lull begins")
	for _, m := range w.members {
		m.leaving = m.leaving || m.order != w.order
		for _, a := range m.assignments {
			a.partition.Pause(false)
			a.dispatchBelow(math.MaxInt64)
		}
	}
	for _, l := range w.logs {
		l.produce(w.random.IntN(10))
	}
	// In the other orders a long queue behind a stuck record pauses its partition.
	if w.order != checkpoint.ByKey && w.order != checkpoint.Unordered {
		return
	}
	if w.runUntil(func() bool { return w.cloggedByHung() || !slices.ContainsFunc(w.logs, (*log).hasHealthyOpen) }) {
		return
	}
	var blocked []*history.Record
	for _, l := range w.logs {
		for _, r := range l.records {
			if l.blocked(r) {
				blocked = append(blocked, r.judged)
			}
		}
	}
	w.checker.Stalled(judgedOrder(w.order), blocked...)
}

func (w *world) playCalm() {
	w.phase = calm
	w.logf("the calm begins")
	if !w.runUntil(func() bool { return !slices.ContainsFunc(w.logs, (*log).lags) }) {
		w.failf("lag does not reach 0")
	}
	for _, m := range w.members {
		m.exit()
	}
	if w.checker.Counts().Violations == 0 {
		_ = w.checker.End() // Run asks for the verdict
	}
}

// runUntil steps until done, or until nothing has been finished for a long time.
func (w *world) runUntil(done func() bool) bool {
	const mostQuietSteps = 3000
	for w.quiet = 0; w.quiet < mostQuietSteps && !w.failed(); w.quiet++ {
		if done() {
			return true
		}
		// Long waits pass in long steps, with short ones between them.
		ticks := 1
		if w.quiet > 4 && w.chance(0.5) {
			ticks += w.random.IntN(min(100, 2*w.quiet))
		}
		w.step(time.Duration(ticks) * schedule.TickEvery)
	}
	for _, m := range w.members {
		m.describe()
	}
	return w.failed()
}

func (w *world) step(elapsed time.Duration) {
	w.now = w.now.Add(elapsed)
	w.coordinate()
	w.operate()
	for _, m := range w.members {
		m.step()
	}
	w.members = slices.DeleteFunc(w.members, func(m *member) bool { return m.gone })
}

// coordinate replaces members that are gone, and gives out partitions that have no owner.
func (w *world) coordinate() {
	if len(w.members) < w.groupSize && !w.trouble(0.8) {
		w.startMember()
	}
	for _, l := range w.logs {
		l.landCommits()
		if l.owner != nil && l.owner.member.gone && !w.trouble(0.7) {
			l.owner = nil
		}
		if l.owner != nil || len(w.members) == 0 || w.trouble(0.3) {
			continue
		}
		if m := pick(w, w.members...); !m.gone && !m.leaving && m.assignment(l) == nil {
			m.assign(l)
		}
	}
}

// cloggedByHung reports whether hung handlers have all of a member's slots or
// much of its memory, neither of which can be taken from them.
func (w *world) cloggedByHung() bool {
	return slices.ContainsFunc(w.members, func(m *member) bool {
		hung, bytes := 0, int64(0)
		for _, c := range m.calls {
			if !c.hung {
				continue
			}
			hung++
			for _, r := range c.runs {
				bytes += int64(r.record.size)
			}
			if current, _ := m.owns(c.runs[0].task.Partition); !current {
				bytes += int64(w.largestRecord) // the record that waits for its key
			}
		}
		return hung >= m.concurrency || bytes > w.options.Memory/6
	})
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

// trouble is a chance that only the storm takes.
func (w *world) trouble(p float64) bool { return w.phase == storm && p > 0 && w.chance(p) }

// within returns a time from now up to most later.
func (w *world) within(most time.Duration) time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(most) + 1)))
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) failed() bool { return w.err != nil || w.checker.Counts().Violations > 0 }

func (w *world) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%8.3f %s\n", w.now.Sub(epoch).Seconds(), fmt.Sprintf(format, args...))
	}
}

package simulation

import (
	"time"

	"github.com/spout/spout/internal/schedule"
)

// faults are what the storm draws from.
var faults = []func(*world){
	onMember((*member).crash),
	onMember(func(m *member) { m.leaving = true }),
	onMember(func(m *member) {
		m.concurrency = pick(m.w, 1, 3, 16)
		m.scheduler.SetConcurrency(m.concurrency)
		m.scheduler.SetRate(pick(m.w, 0.0, 0, 200))
	}),
	onOwner((*assignment).revoke),
	onOwner((*assignment).loseSession),
	onOwner(func(a *assignment) { a.partition.Pause(a.w.chance(0.6)) }),
	onOwner(func(a *assignment) { a.dispatchBelow(a.w.random.Int64N(a.log.end + 20)) }),
	onLog(expireSome),
	onLog(compactSome),
	onLog(electLeader),
	onLog(tamper),
	beginOutage,
	func(w *world) { w.lettersReturn = w.within(time.Second) },
	deploy,
}

func onMember(fault func(*member)) func(*world) {
	return func(w *world) {
		if len(w.members) > 0 {
			fault(pick(w, w.members...))
		}
	}
}

func onOwner(fault func(*assignment)) func(*world) {
	return func(w *world) {
		if a := pick(w, w.logs...).owner; a != nil && !a.member.gone {
			fault(a)
		}
	}
}

func onLog(fault func(*log)) func(*world) {
	return func(w *world) { fault(pick(w, w.logs...)) }
}

func expireSome(l *log) {
	start := l.start + l.w.random.Int64N((l.end-l.start)/2+1)
	l.w.logf("%v expires below %d", l.name, start)
	l.expire(start)
}

func compactSome(l *log) {
	for range min(len(l.records), 5) {
		i := l.w.random.IntN(len(l.records))
		l.w.logf("%v@%d is compacted", l.name, l.records[i].offset)
		l.compact(i)
	}
}

func electLeader(l *log) {
	end := max(l.start, l.end-pick[int64](l.w, 0, 3, 20, 100))
	if l.w.commandRate > 0 {
		end = l.end // a command names its record by offset, so the checker could not tell which it means
	}
	l.w.logf("%v has a new leader, whose log ends at %d of %d", l.name, end, l.end)
	l.elect(end)
	l.produce(pick(l.w, 0, 5, 30))
}

// tamper is an outside tool that rewinds the group or spoils its metadata.
func tamper(l *log) {
	w := l.w
	if l.committed == nil {
		return
	}
	if a := l.owner; a != nil {
		a.loseSession()
	}
	c := *l.committed
	if text := []byte(c.Metadata); len(text) > 0 && w.chance(0.5) {
		text[w.random.IntN(len(text))] ^= 1 << w.random.IntN(3)
		c.Metadata = string(text)
	} else {
		c.Offset = max(0, c.Offset-w.random.Int64N(4))
	}
	w.logf("%v is reset to %d with %q", l.name, c.Offset, c.Metadata)
	l.committed, l.tampered = &c, true
	w.checker.Committed(w.checker.Taken(w.checker.Member("a tool", 0), l.name), c.Offset, true)
}

func beginOutage(w *world) {
	w.outageVerdict, w.outageEnds = pick(w, schedule.Failed, schedule.Unavailable), w.within(time.Second)
	w.logf("an outage begins")
}

// deploy changes the ordering, in some members sooner than in others.
func deploy(w *world) {
	w.order = w.drawOrder()
	w.logf("order %d is deployed", w.order)
	for _, m := range w.members {
		m.leaving = m.leaving || w.chance(0.7)
	}
}

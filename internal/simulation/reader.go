package simulation

import (
	"time"

	"github.com/spout/spout/internal/schedule"
)

// reader has at most one fetch on its way.
type reader struct {
	fetching bool
	batch    schedule.Batch
	arrives  time.Time
	cuts     int // that the log had had when the batch was read
}

func (a *assignment) read() {
	if a.stage != working || a.findsCut() {
		return
	}
	w, p := a.w, a.partition
	live, catchUp := p.Reads()
	if b, ok := a.poll(&a.live, live); ok {
		if w.trace != nil {
			w.logf("%v is fed [%d, %d)", a, b.From, b.Next)
		}
		p.Feed(b)
		if a.findsCut() {
			return
		}
	}
	// The scheduler cannot tell that a batch is from before a cut, so the shell must.
	if b, ok := a.poll(&a.catchUp, catchUp); ok && a.catchUp.cuts == a.log.cuts {
		if w.trace != nil {
			w.logf("%v is refilled with [%d, %d)", a, b.From, b.Next)
		}
		p.Refill(b)
		w.reachIf(catchUp.Wanted, CaughtUp)
	}
}

// findsCut starts over if the log is no longer the one that was read.
func (a *assignment) findsCut() bool {
	position, leaderEpoch := a.partition.Position()
	if leaderEpoch == a.log.leaderEpoch() {
		return false
	}
	if now := a.log.describe(leaderEpoch); now.SharedEpoch == leaderEpoch && now.SharedEnd >= position {
		return false
	}
	a.w.reachIf(true, CutFoundMidStream)
	a.member.cancelCalls(a.partition)
	c := a.partition.Snapshot().Checkpoint()
	a.partition.Drop()
	a.resume(c)
	return true
}

// poll starts a fetch if there is a call for one, and returns one that has arrived.
func (a *assignment) poll(r *reader, asked schedule.Read) (schedule.Batch, bool) {
	w, l := a.w, a.log
	if !r.fetching {
		from := asked.From
		switch {
		case w.trouble(w.ioTrouble / 4): // it is ahead or behind, or reads unasked
			from = max(l.start, pick(w, r.batch.Next, from-3, from+1))
		case !asked.Wanted:
			return schedule.Batch{}, false
		case from < l.start:
			a.expire()
			return schedule.Batch{}, false
		}
		if from >= l.end {
			return schedule.Batch{}, false
		}
		*r = reader{fetching: true, batch: l.read(from, 1+w.random.IntN(w.fetchSize), a.member.order), arrives: w.now, cuts: l.cuts}
		if w.trouble(w.ioTrouble) {
			r.arrives = w.within(100 * ms)
		}
	}
	r.fetching = w.now.Before(r.arrives)
	return r.batch, !r.fetching
}

func (a *assignment) expire() {
	w, l := a.w, a.log
	resume := l.start
	if w.resumeAtLatest {
		resume = l.end
	}
	jumped := a.partition.Expire(l.start, resume, l.writtenEpoch())
	w.logf("%v finds that the log starts at %d, and jumps %v", a, l.start, jumped)
	w.reachIf(jumped.To > jumped.From, UnreadRecordExpired)
	w.checker.Reported(l.name, jumped.From, jumped.To)
	for _, r := range l.records[l.index(jumped.From):l.index(jumped.To)] {
		w.checker.Skipped(nil, r.judged)
		r.finished = true
	}
}

package simulation

import (
	"math"
	"slices"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/ledger"
	"github.com/spout/spout/internal/schedule"
)

// stage is how far an assignment is on its way out.
type stage uint8

const (
	working stage = iota
	narrowing
	draining
	cancelling
	sealed // its last checkpoint is taken
	released
)

// assignment is a member's belief that it owns a partition.
type assignment struct {
	w         *world
	member    *member
	log       *log
	partition *schedule.Partition
	ceiling   int64

	stage         stage
	stageEnds     time.Time
	noticesLossAt time.Time
	live, catchUp reader
	commitAt      time.Time
	commit        *commit // the latest

	// duty is the command that it has yet to answer.
	duty        *command
	dutyBegan   time.Time
	nextCommand int
}

type commit struct {
	checkpoint.Encoded
	by       *assignment
	judged   *history.Checkpoint
	answer   *schedule.Answer
	arrives  time.Time
	answered bool
	accepted bool
}

func (a *assignment) String() string { return a.member.name + " " + a.log.name.String() }

func (m *member) assign(l *log) {
	w := m.w
	a := &assignment{w: w, member: m, log: l, commitAt: w.within(w.commitEvery)}
	l.owner, m.assignments = a, append(m.assignments, a)
	w.checker.Assigned(m.judged, l.name)
	c := checkpoint.At(l.start)
	if stored := l.committed; stored != nil {
		var err error
		if c, err = checkpoint.Decode(stored.Metadata, l.scope, stored.Offset); err != nil {
			c.LeaderEpoch = stored.LeaderEpoch
			w.reachIf(stored.Metadata != "", CheckpointRefused)
		}
	}
	w.reachIf(len(c.Held) > 0, HeldKeyInherited)
	doubt := a.resume(c)
	w.reachIf(doubt&ledger.LogCut != 0, CutFoundOnLoad)
	w.reachIf(doubt&ledger.OrderChanged != 0, OrderChangedWhileHeld)
	if l.committed == nil {
		a.takeCheckpoint()
		l.store(a.commit)
		a.commit = nil
	}
}

// resume starts on the partition from as much of c as can be trusted.
func (a *assignment) resume(c checkpoint.Checkpoint) ledger.Doubt {
	w, m, l := a.w, a.member, a.log
	trusted, doubt := ledger.Resume(c, m.order, l.describe(c.LeaderEpoch))
	if doubt&ledger.OffsetPastEnd != 0 {
		w.failf("%v: offset %d is past the end, though its epoch shows the cut", a, c.Offset)
	}
	// After a change of order, a key that is held may have finished records among its open ones.
	if doubt != 0 || c.Order != m.order && c.Frontier > c.Offset {
		w.checker.Reset(m.judged, l.name, trusted.Offset)
	}
	w.logf("%v resumes from %+v, doubt %b", a, trusted, doubt)
	a.partition = m.scheduler.Assign(l.name.Topic, l.name.ID, trusted)
	a.live, a.catchUp, a.ceiling = reader{}, reader{}, math.MaxInt64
	return doubt
}

func (a *assignment) dispatchBelow(offset int64) {
	a.ceiling = offset
	a.partition.DispatchBelow(offset)
}

func (a *assignment) revoke() {
	if a.stage != working {
		return
	}
	a.w.logf("%v is revoked", a)
	if a.partition.Snapshot().Encode(a.log.scope, a.w.metadataLimit).Loss == checkpoint.LostFinished {
		a.partition.Narrow()
		a.w.reachIf(true, Narrowed)
		a.enter(narrowing, a.w.drain)
		return
	}
	a.partition.Stop()
	a.enter(draining, a.w.drain)
}

func (a *assignment) loseSession() {
	a.w.logf("%v is cut off", a)
	a.log.owner, a.noticesLossAt = nil, a.w.within(300*ms)
}

func (a *assignment) enter(s stage, longest time.Duration) {
	a.stage, a.stageEnds = s, a.w.now.Add(longest)
}

func (a *assignment) step() {
	w, m := a.w, a.member
	a.obey()
	over := !w.now.Before(a.stageEnds)
	committing := a.commit != nil && !a.commit.answered
	switch {
	case a.log.owner != a && !w.now.Before(a.noticesLossAt):
		a.release(w.checker.Lost)
	case a.stage == working && m.leaving:
		a.revoke()
	case a.stage == narrowing && over:
		a.partition.Stop()
		a.enter(draining, w.drain)
	case a.stage == draining && (over || !a.partition.Busy()):
		m.cancelCalls(a.partition)
		a.enter(cancelling, 20*ms)
	case committing:
	case a.stage == cancelling && (over || !a.partition.Busy()):
		a.takeCheckpoint()
		a.send()
		a.enter(sealed, 200*ms)
	case a.stage == sealed && a.commit.accepted && a.log.owner == a:
		a.release(w.checker.Revoked)
	case a.stage == sealed && over:
		a.release(w.checker.Lost)
	case a.stage == sealed:
		a.send()
	case !w.now.Before(a.commitAt):
		a.commitAt = w.now.Add(w.commitEvery)
		a.takeCheckpoint()
		a.send()
	}
}

func (a *assignment) release(tell func(*history.Member, history.Partition)) {
	a.w.logf("%v is let go", a)
	a.member.cancelCalls(a.partition)
	a.member.reportEvents()
	a.partition.Drop()
	tell(a.member.judged, a.log.name)
	a.stage = released
	if a.log.owner == a {
		a.log.owner = nil
	}
}

func (a *assignment) takeCheckpoint() {
	w := a.w
	encoded := a.partition.Snapshot().Encode(a.log.scope, w.metadataLimit)
	a.member.reportEvents()
	a.commit = &commit{Encoded: encoded, by: a, answer: a.partition.Answer(), judged: w.checker.Taken(a.member.judged, a.log.name)}
	w.reachIf(encoded.Loss == checkpoint.LostFinished, CheckpointDegraded)
	if len(encoded.Metadata) > w.metadataLimit {
		w.failf("%v commits %d bytes of metadata, over the limit of %d", a, len(encoded.Metadata), w.metadataLimit)
	}
	if a.partition.Reached(encoded.Offset+1) || !a.partition.Reached(encoded.Offset) {
		w.failf("%v commits %d, which is not how far it has reached", a, encoded.Offset)
	}
}

func (a *assignment) send() {
	a.commit.answered, a.commit.arrives = false, a.w.now
	if a.w.trouble(a.w.ioTrouble) {
		a.commit.arrives = a.w.within(200 * ms)
	}
	a.log.commits = append(a.log.commits, a.commit)
}

// landCommits stores, refuses or drops the commits that have arrived. An answer may be lost too.
func (l *log) landCommits() {
	w := l.w
	l.commits = slices.DeleteFunc(l.commits, func(c *commit) bool {
		if w.now.Before(c.arrives) {
			return false
		}
		w.reachIf(c.by != l.owner, CommitFenced)
		if c.answered = true; c.by == l.owner && !w.trouble(w.ioTrouble) {
			l.store(c)
			c.accepted = !w.trouble(w.ioTrouble)
		}
		return true
	})
}

func (l *log) store(c *commit) {
	if l.w.trace != nil {
		decoded, _ := checkpoint.Decode(c.Metadata, l.scope, c.Offset)
		l.w.logf("%v commits %+v, losing %v", c.by, decoded, c.Loss)
	}
	l.committed = &c.Encoded
	l.w.checker.Committed(c.judged, c.Offset, c.Loss == checkpoint.LostFinished)
}

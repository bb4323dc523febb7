package schedule

import (
	"container/list"
	"strings"
	"time"

	"github.com/spout/spout/internal/checkpoint"
)

const (
	maxErrorText = 1024
	// Errors come after their records were let in, so they may find the memory full.
	crowdedErrorText = 64
)

// failure is the history of a record that has not gone through at once.
type failure struct {
	attempts int // spent
	tries    int // spent or not: it sets the back-off
	first    time.Time
	text     string
	due      time.Time
	// asked says that the handler chose due, so nothing brings it forward.
	asked bool
	alone bool
	// doomed says that the next step is a dead letter; letterError is why the last write failed.
	doomed      bool
	letterError string
	parked      bool

	evicted bool
	key     []byte // kept while evicted

	// For the breaker: the ticket of the first failed attempt, and the latest ticket at the last failure.
	firstTicket, failedAt uint64
	last                  time.Time
	inherited             bool
	refundable            int
	doubt                 *list.Element
	votedIn               uint64
}

func restoredFailure(stored checkpoint.Failure) *failure {
	return &failure{
		attempts: stored.Attempts, tries: stored.Attempts, first: stored.First, text: stored.Error,
		alone: stored.Attempts > 0, inherited: stored.Attempts > 0,
	}
}

func (e *entry) attempts() int {
	if e.fail == nil {
		return 0
	}
	return e.fail.attempts
}

// Settle ends a task. It reports false, and finishes nothing, if the task was
// settled before, has timed out, or belongs to an earlier assignment.
func (s *Scheduler) Settle(t Task, outcome Outcome, now time.Time) bool {
	e, p := t.entry, t.Partition
	if e.ticket != t.ticket {
		s.settleAbandoned(t)
		return false
	}
	s.now = now
	l, late := e.lane, e.timedOut
	e.ticket, e.timedOut = 0, false
	l.running--
	p.running--
	if l.running == 0 {
		p.breaker.await(l, false)
	}
	if p.mode == dropped {
		s.orphanEnded(l)
		return false
	}
	switch {
	case l.replay != nil:
		p.replaying--
		return p.settleReplay(l.replay, outcome, late)
	case l.state == burying:
		s.settleLetter(e, outcome)
	case late || outcome.Verdict == Returned:
	case outcome.Verdict == Split:
		s.failureOf(e, outcome).alone = true
	case e != l.head: // an earlier record of its batch did not finish
	case outcome.Verdict == Acked:
		s.counts.Acked++
		s.limit.succeeded(now, l.started)
		p.finish(l)
		p.breaker.succeeded(t.ticket)
	case outcome.Verdict == Filtered:
		s.counts.Filtered++
		p.breaker.probeAt = now // as a probe it has told nothing
		p.finish(l)
	case p.skips(e): // most likely it failed for being cancelled
	default:
		s.fail(e, t.ticket, outcome)
	}
	if l.running == 0 {
		again := l.failing() && l.head.fail.evicted
		s.route(l)
		if again {
			s.evict(l) // it is the same trouble that cost it its place before
		}
	}
	return !late
}

// TimeOut fails a task at once, but keeps its key busy until it is settled.
func (s *Scheduler) TimeOut(t Task, text string, now time.Time) {
	e := t.entry
	if e.ticket != t.ticket || e.timedOut || t.Partition.mode == dropped || e != e.lane.head {
		return
	}
	s.now, e.timedOut = now, true
	t.Partition.breaker.await(e.lane, false)
	if r := e.lane.replay; r != nil {
		t.Partition.failReplay(r, text)
		return
	}
	s.fail(e, t.ticket, Outcome{Verdict: Failed, Error: text})
}

func (s *Scheduler) failureOf(e *entry, outcome Outcome) *failure {
	if e.fail == nil {
		e.fail = &failure{first: s.now}
	}
	e.fail.text = shorten(outcome.Error, maxErrorText)
	s.reprice(e)
	return e.fail
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-len("…")], "") + "…"
}

func (s *Scheduler) fail(e *entry, ticket uint64, outcome Outcome) {
	f, b := s.failureOf(e, outcome), e.lane.partition.breaker
	s.counts.Failed++
	if outcome.Verdict == Unavailable {
		s.counts.Unavailable++
	}
	f.tries++
	f.asked = outcome.Delay > 0
	if f.asked {
		f.due = s.now.Add(outcome.Delay)
	} else {
		f.due = s.now.Add(s.backoff(f.tries))
	}
	if outcome.Verdict == Permanent {
		s.counts.Permanent++
		f.attempts++
		f.alone, f.doomed, f.asked = true, s.opts.DeadLetters, true
		b.forget(f)
		if f.due = s.now; !f.doomed {
			f.due = s.now.Add(s.jitter(s.opts.MaxBackoff))
		}
		return
	}
	if !b.excuses(ticket) {
		s.limit.failed(s.now)
	}
	spent := outcome.Verdict == Failed && !b.excuses(ticket)
	if spent {
		f.attempts++
		f.alone = true
		if f.doomed = s.opts.Attempts > 0 && f.attempts >= s.opts.Attempts; f.doomed {
			f.due, f.asked = s.now.Add(b.benefitOfDoubt()), false
		}
	}
	b.failed(e, ticket, outcome.Verdict, spent)
	if !f.doomed && s.memory.total() > s.memory.limit {
		f.text = shorten(f.text, crowdedErrorText)
		s.reprice(e)
	}
}

// backoff doubles with each try, up to the cap.
func (s *Scheduler) backoff(tries int) time.Duration {
	delay := s.opts.MaxBackoff
	if shift := tries - 1; s.opts.Backoff <= delay>>shift {
		delay = s.opts.Backoff << shift
	}
	return s.jitter(delay)
}

// jitter takes up to a fifth off, so that what failed together does not retry together.
func (s *Scheduler) jitter(delay time.Duration) time.Duration {
	return delay - time.Duration(s.random.Int64N(int64(delay/5)+1))
}

// HasLetters reports whether TakeLetter might return one.
func (s *Scheduler) HasLetters() bool { return s.letters.len > 0 }

// TakeLetter returns a record to give up on. It needs no slot, so a destination
// that is down does not hold up healthy keys. Settle it with Acked once the
// write is acknowledged: only then is the record finished.
func (s *Scheduler) TakeLetter() (Letter, bool) {
	for s.letters.len > 0 {
		if l := s.letters.pop(); l.partition.mode != dropped && !l.partition.sealed {
			l.state = burying
			letter := Letter{Task: s.issue(l.head, l.head.attempts())}
			if l.failing() {
				letter.Error = l.head.fail.text
			}
			if p := l.partition; p.skips(l.head) && p.command.burying {
				letter.Skipped, letter.SkippedBy = true, p.command.Operator
			}
			return letter, true
		}
	}
	return Letter{}, false
}

// Writes of a dead letter are retried at least this often.
const maxLetterBackoff = 5 * time.Second

func (s *Scheduler) settleLetter(e *entry, outcome Outcome) {
	switch l, p, f := e.lane, e.lane.partition, e.fail; {
	case p.skips(e) && p.command.burying:
		p.settleSkipLetter(l, outcome)
	case outcome.Verdict != Acked:
		f.tries++
		f.letterError = shorten(outcome.Error, maxErrorText)
		f.due = s.now.Add(min(s.backoff(f.tries), s.jitter(maxLetterBackoff)))
	case s.opts.Park && l.keyed:
		s.counts.DeadLettered++
		f.parked, f.doomed, f.letterError = true, false, ""
		p.report(Event{Kind: Parked, Offsets: checkpoint.Run{From: e.Offset, To: e.Offset + 1}, Count: 1})
	default:
		s.counts.DeadLettered++
		p.finish(l)
	}
}

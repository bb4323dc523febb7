package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spout/spout/internal/checkpoint"
)

// Action is what an operator's command does.
type Action uint8

// The actions.
const (
	Skip Action = iota
	Retry
	Pause
	Resume
	Seek
	Replay
)

// EveryRecord is the Offset of a retry that is not for one record only.
const EveryRecord = -1

// Command is an operator's order to the owner of a partition.
type Command struct {
	// Log names the ops topic, and Sequence the command's place in it.
	Log      uint32
	Sequence int64
	Action   Action
	Expires  time.Time
	Operator string
	// Refusal is why the shell already knows that it cannot be carried out.
	Refusal string

	// Offset is the record of a skip or a retry.
	Offset  int64
	Discard bool
	Letters []Replayed
}

// Answer is how a command ended. It may be given once a later Snapshot is stored.
type Answer struct {
	Refused bool
	Detail  string
	// Failures has an element for each letter of a replay: why it is not finished, or "".
	Failures []string
}

// underway is a command that has begun and has no answer yet.
type underway struct {
	Command
	// cancelledAt is when a skip found its record running, and burying says that it writes the dead letter.
	cancelledAt time.Time
	burying     bool
	replays     []*replay
}

const expired = "it expired before the partition's owner got to it, by the owner's clock"

// Obey begins a command, once the answer to the one before has been given. It
// reports false for one that a later command has overtaken, which needs no answer.
//
// The effect and the command's number enter the checkpoint together. So whoever
// has the partition next either answers for an effect that is stored, or starts afresh.
func (p *Partition) Obey(c Command, now time.Time) bool {
	if p.command != nil {
		panic("schedule: a command was begun while another is under way")
	}
	p.s.now, p.answer = now, nil
	sameLog := p.ops.Log == c.Log
	if sameLog && c.Sequence < p.ops.Command {
		return false
	}
	begun := sameLog && c.Sequence == p.ops.Command
	p.command = &underway{Command: c}
	p.s.commands++
	switch {
	case begun && p.ops.Outcome == checkpoint.Refused:
		p.refuse("an earlier owner of the partition refused it")
	case begun && c.Action == Replay:
		p.beginReplay()
	case begun:
		p.conclude(Answer{Detail: "an earlier owner of the partition carried it out"})
	case !now.Before(c.Expires):
		p.refuse(expired)
	case c.Refusal != "":
		p.refuse(c.Refusal)
	default:
		p.begin()
	}
	p.applyPause()
	p.pursue()
	return true
}

func (p *Partition) begin() {
	switch c := p.command; {
	case c.Action == Pause:
		p.ops.Paused = true
		p.conclude(Answer{Detail: fmt.Sprintf("paused; attempts still under way: %d", p.running)})
	case c.Action == Resume:
		p.ops.Paused = false
		p.conclude(Answer{Detail: "resumed"})
	case c.Action == Retry && c.Offset == EveryRecord:
		p.retryAll()
	case c.Action == Replay && p.ops.Paused:
		p.refuse("the partition is paused; resume it first")
	case c.Action == Replay:
		p.record(checkpoint.Underway)
		p.beginReplay()
	}
}

// pursue takes a command that has to wait as far as it can go now.
func (p *Partition) pursue() {
	switch c := p.command; {
	case c == nil || c.Action == Seek:
	case c.Action == Replay:
		p.pursueReplay()
	default:
		p.pursueRecord()
	}
}

// record puts the command under way into the checkpoint.
func (p *Partition) record(outcome checkpoint.Outcome) {
	if c := p.command; p.ops.Log != c.Log || p.ops.Command != c.Sequence {
		p.ops = checkpoint.Ops{Paused: p.ops.Paused, Log: c.Log, Command: c.Sequence}
	}
	p.ops.Outcome = outcome
}

func (p *Partition) refuse(why string) { p.conclude(Answer{Refused: true, Detail: why}) }

func (p *Partition) conclude(answer Answer) {
	if p.record(checkpoint.Done); answer.Refused {
		p.ops.Outcome = checkpoint.Refused
	}
	p.command, p.answer = nil, &answer
	p.s.commands--
	p.applyPause()
	p.report(Event{Kind: Answered})
}

// Answer returns that of the last command, or nil while it is under way.
func (p *Partition) Answer() *Answer { return p.answer }

// Halted reports whether an operator has paused the partition.
func (p *Partition) Halted() bool { return p.ops.Paused }

// Commanded reports whether any partition has a command under way.
func (s *Scheduler) Commanded() bool { return s.commands > 0 }

// Seeking reports whether a seek is under way. Nothing is dispatched, and the
// caller is to Drop the partition and Assign it again from what Sought returns.
func (p *Partition) Seeking() bool { return p.command != nil && p.command.Action == Seek }

// Sought returns the checkpoint that carries out the seek under way. Nothing may
// be dispatched from it before it is stored, or a crash would make the seek twice.
func (p *Partition) Sought(to checkpoint.Checkpoint) checkpoint.Checkpoint {
	to.Ops = checkpoint.Ops{Paused: p.ops.Paused, Log: p.command.Log, Command: p.command.Sequence}
	to.FirstPartitions = cmp.Or(to.FirstPartitions, p.firstPartitions)
	return to
}

func (p *Partition) retryAll() {
	count := 0
	for _, l := range p.lanes {
		if l.state == waiting {
			p.s.hasten(l.head)
			count++
		}
	}
	p.breaker.probeAt = p.s.now
	p.conclude(Answer{Detail: fmt.Sprintf("records whose back-off was ended: %d", count)})
}

func (p *Partition) retryOne(l *lane) {
	e := l.head
	switch {
	case l.state == running || l.state == overtaking:
		p.refuse("a handler has its key at this moment; to get past it, skip it")
		return
	case e.fail == nil:
		p.refuse("the record has not failed, and waits only for its turn")
		return
	}
	e.fail.parked, p.breaker.probeAt = false, p.s.now
	if p.s.hasten(e); l.state == parked {
		p.s.route(l)
	}
	p.conclude(Answer{Detail: fmt.Sprintf("offset %d is due now", e.Offset)})
}

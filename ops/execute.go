package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/reader"
)

// State is how a command has ended in one partition.
type State string

// The states.
const (
	// Done means that the effect is in the partition's checkpoint.
	Done        State = "done"
	Refused     State = "refused"
	Unconfirmed State = "unconfirmed"
)

// Result is what came of a [Plan].
type Result struct {
	// Outcomes has one for each step.
	Outcomes []Outcome `json:"outcomes"`
	// Undo is the commits that a seek replaced, for [offsets.Admin.PlanImport]. Where
	// the owner did not say, they are those that the plan saw.
	Undo []offsets.Commit `json:"-"`
}

// Outcome is what came of a command in one partition.
type Outcome struct {
	offsets.TopicPartition
	State State `json:"state"`
	// Member is the id of the member that answered.
	Member string `json:"member,omitempty"`
	Detail string `json:"detail"`
	// Failed is the letters of a replay that are not known to be finished.
	Failed []FailedLetter `json:"failed,omitempty"`
}

// FailedLetter is a letter that is still to be replayed.
type FailedLetter struct {
	Letter
	Error string `json:"error"`
}

// lateAnswers is how long past its expiry a command that has begun gets to end.
const lateAnswers = 3 * time.Second

// Execute carries out a plan. Partitions act apart, so the Result is valid with an
// error too, which wraps [ErrRefused] or [ErrUnconfirmed] unless all are done. If
// ctx ends first, the command stays good until it expires.
func (c *Client) Execute(ctx context.Context, plan *Plan) (Result, error) {
	switch {
	case len(plan.Reason) > opslog.MostText:
		return Result{}, fmt.Errorf("the reason is longer than %d bytes", opslog.MostText)
	case len(plan.Steps) == 0:
		return Result{Outcomes: []Outcome{}}, nil
	case plan.Stopped && plan.reset == nil:
		return Result{}, errors.New("the plan was not made by a Client")
	case plan.Stopped:
		return c.executeOffline(ctx, plan)
	}
	commands, err := c.send(ctx, plan)
	if len(commands) == 0 {
		return Result{}, err
	}
	answers, awaitErr := c.await(ctx, plan.Group, commands)
	var result Result
	for _, m := range commands {
		outcome := outcomeOf(m.Command, answers[m.Sequence])
		result.Outcomes = append(result.Outcomes, outcome)
		if plan.Action == Seek && outcome.State != Refused {
			result.Undo = append(result.Undo, undoOf(plan.reset, outcome.TopicPartition, answers[m.Sequence]))
		}
	}
	return result, errors.Join(err, awaitErr, result.shortfall(Refused, ErrRefused), result.shortfall(Unconfirmed, ErrUnconfirmed))
}

// send returns the plan's commands if any may have been written.
func (c *Client) send(ctx context.Context, plan *Plan) ([]*opslog.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, max(c.cfg.Wait, 10*time.Second))
	defer cancel()
	if _, err := c.topic.Check(ctx); errors.Is(err, reader.ErrNoTopic) {
		return nil, fmt.Errorf("%w; members create their ops topic, so check that they name this one", err)
	} else if err != nil {
		return nil, err
	}
	id, now := rand.Text()[:16], time.Now()
	commands := make([]*opslog.Message, len(plan.Steps))
	for i, step := range plan.Steps {
		command := step.command
		command.ID, command.Action, command.Topic, command.Partition = id, string(plan.Action), step.Topic, step.Partition
		command.Operator, command.Reason, command.Offline = c.cfg.Operator, plan.Reason, plan.Stopped
		command.Expires = now.Add(c.cfg.Wait).UTC().Truncate(time.Millisecond)
		commands[i] = &opslog.Message{Group: plan.Group, At: now, Command: &command}
	}
	return commands, c.topic.Write(ctx, "", commands...)
}

// await returns the first answer to each command, by its sequence number.
func (c *Client) await(ctx context.Context, group string, commands []*opslog.Message) (map[int64]*opslog.Result, error) {
	answers, waiting := map[int64]*opslog.Result{}, map[int64]bool{}
	var first int64
	for _, m := range commands {
		if m.Sequence > 0 {
			waiting[m.Sequence] = true
			first = min(cmp.Or(first, m.Sequence), m.Sequence)
		}
	}
	if len(waiting) == 0 {
		return nil, nil
	}
	patience, cancel := context.WithDeadline(ctx, commands[0].Command.Expires.Add(min(c.cfg.Wait, lateAnswers)))
	defer cancel()
	err := c.topic.Follow(patience, first-1, opslog.Filter{Group: group, Commands: true}, func(m opslog.Message) bool {
		if m.Result != nil && waiting[m.Result.Command] {
			answers[m.Result.Command] = m.Result
			delete(waiting, m.Result.Command)
		}
		return len(waiting) > 0
	})
	if patience.Err() != nil {
		err = ctx.Err()
	}
	return answers, err
}

func outcomeOf(command *opslog.Command, answer *opslog.Result) Outcome {
	outcome := Outcome{TopicPartition: offsets.TopicPartition{Topic: command.Topic, Partition: command.Partition}}
	switch {
	case answer == nil:
		outcome.State, outcome.Detail = Unconfirmed, "no owner has answered"
	case answer.Refused:
		outcome.State, outcome.Member, outcome.Detail = Refused, answer.Member, answer.Detail
	default:
		outcome.State, outcome.Member, outcome.Detail = Done, answer.Member, answer.Detail
	}
	if command.Letters == nil {
		return outcome
	}
	for i, place := range command.Letters.Places {
		failure := cmp.Or(outcome.Detail, "no reason was given")
		if outcome.State == Done && i < len(answer.Failures) {
			failure = answer.Failures[i]
		}
		if failure != "" {
			outcome.Failed = append(outcome.Failed, FailedLetter{Letter{place.Partition, place.Offset, outcome.TopicPartition}, failure})
		}
	}
	return outcome
}

func undoOf(reset *offsets.Plan, tp offsets.TopicPartition, answer *opslog.Result) offsets.Commit {
	commits := reset.Undo()
	commit := commits[slices.IndexFunc(commits, func(c offsets.Commit) bool { return c.TopicPartition == tp })]
	if answer != nil && answer.From != nil {
		commit.Offset, commit.LeaderEpoch, commit.Metadata = answer.From.Offset, answer.From.LeaderEpoch, answer.From.Metadata
	}
	return commit
}

// shortfall names the first outcome in a state, and counts the others.
func (r Result) shortfall(state State, kind error) error {
	found := slices.DeleteFunc(slices.Clone(r.Outcomes), func(o Outcome) bool { return o.State != state })
	switch len(found) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%w in %s: %s", kind, found[0].Label(), found[0].Detail)
	}
	return fmt.Errorf("%w in %s and %d more: %s", kind, found[0].Label(), len(found)-1, found[0].Detail)
}

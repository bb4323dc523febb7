package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/offsets"
)

// Action is what a command does.
type Action string

// The actions. More may be added.
const (
	Skip   Action = opslog.Skip
	Retry  Action = opslog.Retry
	Pause  Action = opslog.Pause
	Resume Action = opslog.Resume
	Seek   Action = opslog.Seek
	Replay Action = opslog.Replay
)

// Plan is a command that has not been given yet. Only a [Client] makes one.
type Plan struct {
	Action Action `json:"action"`
	Group  string `json:"group"`
	// Stopped says that the group has no members, so its checkpoints are edited.
	Stopped bool `json:"stopped"`
	// Steps are sorted by topic and partition.
	Steps []Step `json:"steps"`
	// Record is the record of a skip.
	Record *offsets.WaitingRecord `json:"-"`
	// Reason may be set by the caller, for the log. It has at most 256 bytes.
	Reason string `json:"reason,omitempty"`

	// reset is the plan of a seek, or the edit of a stopped group; bury is a write that comes before it.
	reset *offsets.Plan
	bury  func(context.Context) error
}

// Step is what a [Plan] does to one partition.
type Step struct {
	offsets.TopicPartition
	// Member is the owner's id. It is empty if no member has published that it has the partition.
	Member string `json:"member,omitempty"`
	// Effect says what will happen, in words.
	Effect string `json:"effect"`

	command opslog.Command
}

// scene is a group as a plan finds it.
type scene struct {
	offsets.Group
	members []Member
	stopped bool
}

func (c *Client) survey(ctx context.Context, group string) (*scene, error) {
	g, err := c.admin.Describe(ctx, group)
	if err != nil {
		return nil, err
	}
	return c.sceneOf(ctx, g)
}

func (c *Client) sceneOf(ctx context.Context, g offsets.Group) (*scene, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	// Kafka's word counts for a member that was killed, and so never said that it left.
	members = slices.DeleteFunc(members, func(m Member) bool { return m.Group != g.Name || !m.Fixed && !g.Active() })
	s := &scene{Group: g, members: members, stopped: !g.Active() && len(members) == 0}
	if !s.stopped && c.cfg.Topic == "" {
		return nil, fmt.Errorf("group %q is running, and %w: name the one that its members use, or stop them", g.Name, ErrNoOpsTopic)
	}
	return s, nil
}

func (s *scene) plan(action Action) *Plan {
	return &Plan{Action: action, Group: s.Name, Stopped: s.stopped, Steps: []Step{}}
}

func (s *scene) step(tp offsets.TopicPartition, effect string, command opslog.Command) Step {
	step := Step{TopicPartition: tp, Effect: effect, command: command}
	if owner, _ := Owner(s.members, s.Name, tp); owner != nil {
		step.Member = owner.ID
	}
	return step
}

func (s *scene) status(tp offsets.TopicPartition) *spout.PartitionStatus {
	_, status := Owner(s.members, s.Name, tp)
	return status
}

func (s *scene) partition(tp offsets.TopicPartition) (offsets.Partition, error) {
	if i := slices.IndexFunc(s.Partitions, func(p offsets.Partition) bool { return p.TopicPartition == tp }); i >= 0 {
		return s.Partitions[i], nil
	}
	return offsets.Partition{}, fmt.Errorf("group %q does not read %s", s.Name, tp.Label())
}

// within returns the group's partitions in scope. In a running group, it leaves
// out those that nobody reads any more, unless they are named.
func (s *scene) within(scope []offsets.Selection) ([]offsets.Partition, error) {
	for _, chosen := range scope {
		if !slices.ContainsFunc(s.Partitions, func(p offsets.Partition) bool { return p.Topic == chosen.Topic }) {
			return nil, fmt.Errorf("group %q does not read topic %q", s.Name, chosen.Topic)
		}
		for _, id := range chosen.Partitions {
			if _, err := s.partition(offsets.TopicPartition{Topic: chosen.Topic, Partition: id}); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Partitions), func(p offsets.Partition) bool {
		if len(scope) == 0 {
			return !s.stopped && s.State == "Stable" && p.Owner == nil && !s.subscribes(p.Topic)
		}
		return !slices.ContainsFunc(scope, func(chosen offsets.Selection) bool { return chosen.Contains(p.TopicPartition) })
	}), nil
}

func (s *scene) subscribes(topic string) bool {
	return slices.ContainsFunc(s.Members, func(m offsets.Member) bool { return slices.Contains(m.Topics, topic) })
}

func (s *scene) needsMembers(to string) error {
	if s.stopped {
		return fmt.Errorf("group %q has no members to %s: start it first", s.Name, to)
	}
	return nil
}

// PlanPause plans to stop new attempts in scope, or with an empty scope in the
// whole group. The pause is kept in the checkpoints, so it outlives restarts.
func (c *Client) PlanPause(ctx context.Context, group string, scope ...offsets.Selection) (*Plan, error) {
	return c.planPause(ctx, Pause, "no more records are started", group, scope)
}

// PlanResume plans to undo a pause, but not that of [spout.Consumer.Pause].
func (c *Client) PlanResume(ctx context.Context, group string, scope ...offsets.Selection) (*Plan, error) {
	return c.planPause(ctx, Resume, "records are started again", group, scope)
}

func (c *Client) planPause(ctx context.Context, action Action, effect, group string, scope []offsets.Selection) (*Plan, error) {
	s, err := c.survey(ctx, group)
	if err != nil {
		return nil, err
	}
	partitions, err := s.within(scope)
	if err != nil {
		return nil, err
	}
	plan := s.plan(action)
	for _, p := range partitions {
		plan.Steps = append(plan.Steps, s.step(p.TopicPartition, effect, opslog.Command{}))
	}
	if s.stopped {
		if plan.reset, err = c.planOfflinePause(ctx, group, partitions, action == Pause); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// PlanRetry plans to end the back-off of every failing record in scope, or with
// an empty scope in the whole group, and to probe an outage at once.
func (c *Client) PlanRetry(ctx context.Context, group string, scope ...offsets.Selection) (*Plan, error) {
	s, err := c.survey(ctx, group)
	if err != nil {
		return nil, err
	}
	partitions, err := s.within(scope)
	if err = errors.Join(err, s.needsMembers("retry anything")); err != nil {
		return nil, err
	}
	plan := s.plan(Retry)
	for _, p := range partitions {
		effect := "records that wait for a retry are tried now"
		if status := s.status(p.TopicPartition); status != nil {
			effect += fmt.Sprintf(" (%d stuck)", status.StuckCount)
		}
		plan.Steps = append(plan.Steps, s.step(p.TopicPartition, effect, opslog.Command{}))
	}
	return plan, nil
}

// PlanRetryRecord is [Client.PlanRetry] for one record, even a parked one.
func (c *Client) PlanRetryRecord(ctx context.Context, group string, tp offsets.TopicPartition, offset int64) (*Plan, error) {
	if offset < 0 {
		return nil, errNegativeOffset
	}
	plan, err := c.PlanRetry(ctx, group, offsets.Selection{Topic: tp.Topic, Partitions: []int32{tp.Partition}})
	if err != nil {
		return nil, err
	}
	plan.Steps[0].Effect, plan.Steps[0].command.Offset = fmt.Sprintf("offset %d is tried now", offset), &offset
	return plan, nil
}

var errNegativeOffset = errors.New("offsets count from 0")

// PlanSeek plans to carry out a reset or an import that [Client.Admin] has planned.
// In a running group, handlers get a second to finish and are then cancelled. A pause stays as it is.
func (c *Client) PlanSeek(ctx context.Context, reset *offsets.Plan) (*Plan, error) {
	s, err := c.survey(ctx, reset.Group)
	if err != nil {
		return nil, err
	}
	plan := s.plan(Seek)
	if plan.reset = reset; s.stopped {
		if plan.reset, err = c.keepingPauses(ctx, reset); err != nil {
			return nil, err
		}
	}
	for _, change := range reset.Changes {
		to := change.To
		if _, err := s.partition(change.TopicPartition); err != nil && !s.stopped {
			return nil, err
		}
		switch {
		case to.Offset == offsets.None && !s.stopped:
			return nil, fmt.Errorf("a running group cannot lose its commit in %s: stop it first", to.Label())
		case to.Offset == change.From.Offset && to.Metadata == change.From.Metadata && !s.stopped:
			continue // to go back to what the group had a moment ago would only repeat records
		}
		effect := fmt.Sprintf("moves from offset %d to %d", change.From.Offset, to.Offset)
		if change.Repeated != offsets.None {
			effect += fmt.Sprintf(", to repeat %d and skip %d", change.Repeated, change.Skipped)
		}
		position := &opslog.Position{Offset: to.Offset, LeaderEpoch: to.LeaderEpoch, Metadata: to.Metadata}
		plan.Steps = append(plan.Steps, s.step(change.TopicPartition, effect, opslog.Command{To: position}))
	}
	return plan, nil
}

// Letter is a dead letter for [Client.PlanReplay].
type Letter struct {
	// Partition and Offset place it in the dead-letter topic.
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// Origin is where its record came from.
	Origin offsets.TopicPartition `json:"origin"`
}

// MaxReplay is the most letters in one plan.
const MaxReplay = opslog.MostLetters

// PlanReplay plans to have a running group give one attempt to each of some
// letters of a dead-letter topic. It keeps no receipts: package deadletter does.
func (c *Client) PlanReplay(ctx context.Context, group, topic string, letters []Letter) (*Plan, error) {
	if len(letters) > MaxReplay {
		return nil, fmt.Errorf("%d letters are more than the %d of one replay", len(letters), MaxReplay)
	}
	s, err := c.survey(ctx, group)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(letter.CheckTopic(topic), s.needsMembers("replay to")); err != nil {
		return nil, err
	}
	places := map[offsets.TopicPartition][]opslog.Place{}
	for _, l := range letters {
		if _, err := s.partition(l.Origin); err != nil {
			return nil, err
		}
		places[l.Origin] = append(places[l.Origin], opslog.Place{Partition: l.Partition, Offset: l.Offset})
	}
	plan := s.plan(Replay)
	for _, p := range s.Partitions {
		if own := places[p.TopicPartition]; len(own) > 0 {
			command := opslog.Command{Letters: &opslog.Letters{Topic: topic, Places: own}}
			plan.Steps = append(plan.Steps, s.step(p.TopicPartition, fmt.Sprintf("letters of %s are tried again: %d", topic, len(own)), command))
		}
	}
	return plan, nil
}

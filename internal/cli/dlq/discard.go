package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// origin is the place of a letter's record.
type origin struct {
	offsets.TopicPartition
	Offset int64 `json:"offset"`
}

type parkedRecord struct {
	origin
	Error     string `json:"error"`
	Discarded bool   `json:"discarded"`

	key []byte
}

func newDiscard(app *cmdutil.App) *cobra.Command {
	var (
		execute bool
		wait    shared.Wait
		place   shared.Place
	)
	cmd := &cobra.Command{
		Use:   "discard TOPIC --group GROUP",
		Short: "Let keys that wait for their dead letters go on without them",
		Long: `In a group that runs with --dlq-park, give up on the parked records whose letters
match, so that their keys go on. A running group needs --ops-topic.

The letters stay in their topic, where a later replay would still find them.`,
		Example: `  spout dlq discard orders.dead --group billing --key customer-17 --ops-topic spout-ops
  spout dlq discard orders.dead --group billing --error 'unknown currency' --execute`,
	}
	cmd.Flags().BoolVar(&execute, "execute", false, "really let the keys go on")
	wait.AddFlag(cmd.Flags())
	place.AddFlags(cmd)
	overTopic(app, cmd, func(ctx context.Context, s *session) error {
		return place.WithOps(ctx, app, wait, func(client *ops.Client, _ *kgo.Client) error {
			records, err := s.findParked(ctx, client)
			if err != nil {
				return err
			}
			if execute {
				err = s.discard(ctx, client, records)
			}
			return errors.Join(s.printParked(records, execute), err)
		})
	})
	cmd.Flags().Lookup("group").Usage = "the consumer `GROUP` whose keys wait"
	_ = cmd.MarkFlagRequired("group") // the flag exists
	return cmd
}

// findParked returns the records that the group's checkpoints have parked, and whose letters match.
func (s *session) findParked(ctx context.Context, client *ops.Client) ([]parkedRecord, error) {
	group, err := client.Admin().Describe(ctx, s.filter.Group)
	if err != nil {
		return nil, err
	}
	parked := map[origin]bool{}
	for _, p := range group.Partitions {
		backlog, _ := p.Backlog()
		for _, r := range backlog.Failing {
			parked[origin{p.TopicPartition, r.Offset}] = r.Parked
		}
	}
	defer s.progress()()
	records := []parkedRecord{}
	for l, err := range s.queue.Letters(ctx, s.filter) {
		if err != nil {
			return nil, err
		}
		if o := (origin{offsets.TopicPartition{Topic: l.Origin.Topic, Partition: l.Origin.Partition}, l.Origin.Offset}); parked[o] {
			records, parked[o] = append(records, parkedRecord{origin: o, Error: l.Cause(), key: l.Key}), false
		}
	}
	return records, nil
}

func (s *session) discard(ctx context.Context, client *ops.Client, records []parkedRecord) error {
	for i, r := range records {
		plan, err := client.PlanSkip(ctx, s.filter.Group, r.TopicPartition, r.Offset, ops.SkipOptions{})
		if err == nil {
			plan.Reason = "its dead letter is discarded"
			_, err = client.Execute(ctx, plan)
		}
		if err != nil {
			return fmt.Errorf("stopped after %d of %s: %w", i, letters(int64(len(records))), err)
		}
		records[i].Discarded = true
	}
	return nil
}

func (s *session) printParked(records []parkedRecord, executed bool) error {
	if s.app.JSON {
		return s.app.PrintJSON(struct {
			Executed bool           `json:"executed"`
			Records  []parkedRecord `json:"records"`
		}{executed, records})
	}
	if len(records) == 0 {
		s.app.Printf("No key of group %q waits for a letter that matches.", s.filter.Group)
		return nil
	}
	table := s.app.Table("PARTITION", "OFFSET", "KEY", "STATE", "ERROR")
	for _, r := range records {
		state := "parked"
		if r.Discarded {
			state = "discarded"
		}
		table.Row(r.Label(), r.Offset, shared.Datum(r.key, shared.KeyWidth, "(none)"), state, cmdutil.Preview([]byte(r.Error), shared.ValueWidth))
	}
	err := table.Flush()
	if !executed {
		s.app.Notef("This is a preview. Add --execute to let these keys go on.")
	}
	return err
}

package opscmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// NewRetry returns "spout retry".
func NewRetry(app *cmdutil.App) *cobra.Command {
	var chosen target
	cmd := &cobra.Command{
		Use:   "retry GROUP",
		Short: "Try a running group's failing records now",
		Long: `End the back-off of failing records, as after a fix downstream: in the whole
group, in some topics or partitions, or for one record. It needs --ops-topic.`,
		Example: `  spout retry billing --ops-topic spout-ops --execute
  spout retry billing --topic orders --partition 0 --offset 279 --execute`,
	}
	chosen.addScopeFlags(cmd, app)
	chosen.addOffsetFlag("only the record at offset `N` of the one partition")

	c := &command{app: app}
	c.check = func() error {
		if cmd.Flags().Changed("offset") {
			return chosen.parseRecord()
		}
		return chosen.parseScope()
	}
	c.plan = func(ctx context.Context, client *ops.Client) (*ops.Plan, error) {
		if cmd.Flags().Changed("offset") {
			return client.PlanRetryRecord(ctx, c.group, chosen.partition(), chosen.offset)
		}
		return client.PlanRetry(ctx, c.group, chosen.scope...)
	}
	return c.complete(cmd)
}

// NewPause returns "spout pause".
func NewPause(app *cmdutil.App) *cobra.Command {
	return overScope(app, (*ops.Client).PlanPause, &cobra.Command{
		Use:   "pause GROUP",
		Short: "Stop a group from starting records, until it is resumed",
		Long: `Stop starting records in a group, or in some of its topics or partitions. Those
that are running may finish, and the members stay in the group.

The pause is kept in the checkpoints, so it outlives restarts and rebalances.
A running group needs --ops-topic.`,
		Example: `  spout pause billing --ops-topic spout-ops --reason 'database upgrade' --execute
  spout pause billing --topic orders --partition 0,1 --execute`,
	})
}

// NewResume returns "spout resume".
func NewResume(app *cmdutil.App) *cobra.Command {
	return overScope(app, (*ops.Client).PlanResume, &cobra.Command{
		Use:   "resume GROUP",
		Short: "Undo a pause",
		Long:  "Undo 'spout pause' in a group, or in some of its topics or partitions.\nA running group needs --ops-topic.",
		Example: `  spout resume billing --ops-topic spout-ops --execute
  spout resume billing --topic orders:0 --execute`,
	})
}

type scopePlanner func(*ops.Client, context.Context, string, ...offsets.Selection) (*ops.Plan, error)

func overScope(app *cmdutil.App, planner scopePlanner, cmd *cobra.Command) *cobra.Command {
	var chosen target
	chosen.addScopeFlags(cmd, app)
	c := &command{app: app, check: chosen.parseScope}
	c.plan = func(ctx context.Context, client *ops.Client) (*ops.Plan, error) {
		return planner(client, ctx, c.group, chosen.scope...)
	}
	return c.complete(cmd)
}

package opscmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// NewSeek returns "spout seek".
func NewSeek(app *cmdutil.App) *cobra.Command {
	var (
		reset    shared.Reset
		moves    *offsets.Plan
		undoFile string
	)
	cmd := &cobra.Command{
		Use:   "seek GROUP",
		Short: "Move a group's offsets while it runs, with a preview and an undo",
		Long: `Move a group's offsets with no restart. The flags are those of 'groups reset': a
scope (--topic or --all-topics) and one target (--to-..., --shift-by,
--by-duration or --from-file).

Running handlers get a second to finish and are then cancelled. A running group
needs --ops-topic; a stopped one is reset.`,
		Example: `  spout seek billing --topic orders --by-duration 2h --ops-topic spout-ops
  spout seek billing --topic orders:0,1 --to-latest --execute`,
	}
	reset.AddScenarioFlags(cmd, app)
	shared.UndoFileFlag(cmd, &undoFile)

	c := &command{app: app}
	c.check = func() error { return reset.Prepare(app, &shared.GroupChoice{Named: []string{c.group}}) }
	c.plan = func(ctx context.Context, client *ops.Client) (plan *ops.Plan, err error) {
		if moves, err = reset.Plan(ctx, client.Admin(), c.group); err != nil {
			return nil, err
		}
		shared.WarnOfClamps(app, moves)
		return client.PlanSeek(ctx, moves)
	}
	c.carryOut = func(ctx context.Context, client *ops.Client, plan *ops.Plan) (ops.Result, error) {
		undo, err := shared.SaveSeekUndo(app, undoFile, c.place, moves)
		if err != nil {
			return ops.Result{}, fmt.Errorf("nothing was changed, because the undo file could not be saved: %w; choose another with --undo-file", err)
		}
		result, err := client.Execute(ctx, plan)
		if len(result.Undo) > 0 {
			c.undo = undo
			if err := undo.Revise(result.Undo); err != nil {
				app.Warnf("the undo file has the offsets from just before the seek, so it may repeat a few records: %s", err)
			}
		}
		return result, err
	}
	return c.complete(cmd)
}

package opscmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/ops"
)

// NewSkip returns "spout skip".
func NewSkip(app *cmdutil.App) *cobra.Command {
	var record target
	var opts ops.SkipOptions
	cmd := &cobra.Command{
		Use:   "skip GROUP --topic T --partition P --offset N",
		Short: "Finish one stuck record without handling it",
		Long: `Finish one record without handling it, so that its key goes on. Nothing else is
skipped and nothing is repeated. The record must be next for its key.

In a running group, its owner cancels the handler and writes a dead letter if it
has somewhere to send one. That needs --ops-topic. In a stopped group the
checkpoint is edited, which needs no ops topic, and --dlq keeps the record.`,
		Example: `  spout skip billing --topic orders --partition 0 --offset 279 --ops-topic spout-ops
  spout skip billing --topic orders:0 --offset 279 --dlq orders.dead --execute`,
	}
	record.addFlags(cmd, app, "the record's `TOPIC`, or TOPIC:PARTITION", "the record's `PARTITION`")
	record.addOffsetFlag("the record's offset `N`")
	cmd.Flags().StringVar(&opts.DeadLetterTopic, "dlq", "", "dead-letter `TOPIC`, for a stopped group")
	app.CompleteTopicFlag(cmd, "dlq")
	cmd.Flags().BoolVar(&opts.Discard, "no-dlq", false, "write no dead letter, as when the topic refuses it")
	cmd.MarkFlagsMutuallyExclusive("dlq", "no-dlq")

	c := &command{app: app}
	c.check = func() error {
		if err := record.parseRecord(); err != nil || !cmd.Flags().Changed("dlq") {
			return err
		}
		return cmdutil.CheckTopicName(opts.DeadLetterTopic)
	}
	c.plan = func(ctx context.Context, client *ops.Client) (*ops.Plan, error) {
		plan, err := client.PlanSkip(ctx, c.group, record.partition(), record.offset, opts)
		if err == nil && plan.Stopped && !c.execute && opts == (ops.SkipOptions{}) {
			app.Notef("To keep the record as a dead letter, add --dlq TOPIC.")
		}
		return plan, err
	}
	return c.complete(cmd)
}

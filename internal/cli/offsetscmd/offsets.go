// Package offsetscmd is "spout offsets".
package offsetscmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets",
		Short: "Read __consumer_offsets, and copy offsets between stores",
		Example: `  spout offsets locate billing
  spout offsets log billing --rewinds
  spout offsets copy billing --from kafka --to sqlite:offsets.db`,
	}
	cmd.AddCommand(newLocate(app), newLog(app), groups.NewStoreCopy(app))
	return cmd
}

func newLocate(app *cmdutil.App) *cobra.Command {
	var named []string
	cmd := &cobra.Command{
		Use:   "locate GROUP...",
		Short: "Name a group's partition of __consumer_offsets and its coordinator",
		Long: `Name the partition of __consumer_offsets that holds a group's commits, and the
broker that coordinates the group. Both follow from the name and the cluster's
partition count, so the group need not exist.`,
		Example: `  spout offsets locate billing
  spout offsets locate billing shipping --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names := shared.Distinct(args, named)
			if len(names) == 0 || names[0] == "" {
				return cmdutil.Usagef("name the group")
			}
			return shared.WithAdmin(cmd.Context(), app, func(admin *offsets.Admin) error {
				locations := make([]offsets.Location, len(names))
				for i, group := range names {
					var err error
					if locations[i], err = admin.Locate(cmd.Context(), group); err != nil {
						return err
					}
				}
				return printLocations(app, locations)
			})
		},
	}
	shared.GroupFlag(cmd, app, &named, "`GROUP` to locate; repeatable")
	return cmd
}

func printLocations(app *cmdutil.App, locations []offsets.Location) error {
	switch {
	case app.JSON && len(locations) == 1:
		return app.PrintJSON(locations[0])
	case app.JSON:
		return app.PrintJSON(locations)
	}
	table := app.Table("GROUP", "TOPIC", "PARTITION", "OF", "COORDINATOR")
	for _, l := range locations {
		table.Row(l.Group, l.Topic, l.Partition, l.Partitions, fmt.Sprintf("%s (broker %d)", shared.Address(l.Coordinator), l.Coordinator.ID))
	}
	return table.Flush()
}

// Package groups is "spout groups".
package groups

import (
	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
)

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups",
		Short: "List, describe, reset, copy and delete consumer groups",
		Long: `Work on consumer groups, whichever client they use.

Whatever changes offsets shows a preview, and needs --execute. That first saves
an undo file and prints the command that restores it.`,
		Example: `  spout groups list
  spout groups describe billing --watch
  spout groups reset billing --topic orders --by-duration 2h`,
	}
	cmd.AddCommand(newList(app), newDescribe(app), newReset(app), newCopy(app), newDelete(app))
	return cmd
}

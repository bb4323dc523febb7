package cli

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spout/spout/internal/house"
)

func TestCommandsAndFlagsStay(t *testing.T) {
	var lines []string
	eachCommand(program(), func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, cmd.CommandPath()+" --"+flag.Name)
			if flag.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+flag.Shorthand)
			}
		})
	})
	house.Frozen(t, "commands.txt", lines)
}

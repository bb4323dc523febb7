// Package root assembles commands under "spout", runs one, and turns its error
// into a message and an exit code.
package root

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/version"
)

// Constructor builds one top-level command.
type Constructor func(*cmdutil.App) *cobra.Command

// New returns the root command with the given commands under it.
func New(app *cmdutil.App, commands ...Constructor) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spout",
		Short: "Run, inspect and repair Kafka consumers",
		Long: `Spout handles many Kafka records at once, keeps each key in order and loses none.

Results go to stdout, and logs and progress to stderr. The exit code is 0 on
success or a clean stop, 1 on failure and 2 on bad usage.`,
		Example: `  spout demo
  spout dev --topic orders:3
  spout read orders --last 10 --brokers kafka1:9092`,
		Version:                    version.String(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
	}
	cmd.SetIn(app.In)
	cmd.SetOut(app.Out)
	cmd.SetErr(app.Err)
	app.AddCommonFlags(cmd)
	for _, construct := range commands {
		cmd.AddCommand(construct(app))
	}
	addCompletion(cmd)
	return cmd
}

// Run executes the command that args name and returns the exit code.
func Run(ctx context.Context, app *cmdutil.App, args []string, commands ...Constructor) int {
	top := New(app, commands...)
	started := false
	prepare(app, top, &started)
	top.SetArgs(append([]string{}, args...)) // cobra reads os.Args if given nil
	cmd, err := top.ExecuteContextC(ctx)

	var usage *cmdutil.UsageError
	switch {
	case err == nil:
		return cmdutil.ExitOK
	case errors.Is(err, cmdutil.ErrReported):
		return cmdutil.ExitFailure
	case !started || errors.As(err, &usage):
		app.Notef("spout: %s (see '%s --help')", oneLine(err), cmd.CommandPath())
		return cmdutil.ExitUsage
	case ctx.Err() != nil && err.Error() == context.Canceled.Error():
		app.Notef("spout: interrupted")
	default:
		app.Notef("spout: %s", oneLine(err))
	}
	return cmdutil.ExitFailure
}

// prepare makes cmd and those below it read the environment, refuse unknown
// subcommands, and note when cobra's own checks have passed: every error before
// that point is bad usage.
func prepare(app *cmdutil.App, cmd *cobra.Command, started *bool) {
	for _, sub := range cmd.Commands() {
		prepare(app, sub, started)
	}
	if !cmd.Runnable() {
		cmd.Args = noSuchSubcommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	// Args is the only hook that runs before the check for required flags and
	// that a subcommand's own hooks cannot displace.
	validate := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := app.ApplyEnv(cmd.Flags()); err != nil || validate == nil {
			return err
		}
		return validate(cmd, args)
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
}

func noSuchSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// oneLine flattens joined errors.
func oneLine(err error) string {
	return strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")
}

func addCompletion(top *cobra.Command) {
	top.InitDefaultCompletionCmd()
	examples := map[string]string{
		"bash":       "  source <(spout completion bash)",
		"zsh":        "  source <(spout completion zsh)",
		"fish":       "  spout completion fish | source",
		"powershell": "  spout completion powershell | Out-String | Invoke-Expression",
	}
	for _, cmd := range top.Commands() {
		if cmd.Name() != "completion" {
			continue
		}
		cmd.Example = examples["bash"]
		for _, shell := range cmd.Commands() {
			shell.Example = examples[shell.Name()]
		}
	}
}

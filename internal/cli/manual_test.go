package cli

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/root"
	"github.com/spout/spout/internal/house"
)

func program() *cobra.Command {
	return root.New(cmdutil.NewApp(strings.NewReader(""), io.Discard, io.Discard), commands...)
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

var (
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	invocation = regexp.MustCompile(`(?m)(?:^ *|[|$(] *|cmd/)spout ([^|&;>#)\n]*)`)
)

// checkInvocations fails the test for each spout command in a script that has an unknown name or flag.
func checkInvocations(t *testing.T, where, script string) (checked int) {
	t.Helper()
	script = quoted.ReplaceAllString(strings.ReplaceAll(script, "\\\n", " "), "text")
	for _, match := range invocation.FindAllStringSubmatch(script, -1) {
		own, _, _ := strings.Cut(match[1], " -- ")
		cmd, args, err := program().Find(strings.Fields(own))
		if err != nil || !cmd.Runnable() && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			t.Errorf("%s: no such command: spout %s", where, own)
			continue
		}
		cmd.InitDefaultHelpFlag()
		for _, arg := range args {
			name, long := strings.CutPrefix(arg, "--")
			if name, _, _ = strings.Cut(name, "="); long && cmd.Flag(name) == nil {
				t.Errorf("%s: %s has no flag --%s", where, cmd.CommandPath(), name)
			}
		}
		checked++
	}
	return checked
}

func TestCommandsInTheManualAndInHelpExist(t *testing.T) {
	checked := 0
	for name, page := range house.Files(t, ".md") {
		for _, script := range house.Blocks(page, "sh") {
			checked += checkInvocations(t, name, script)
		}
	}
	if checked == 0 {
		t.Error("the manual has no commands")
	}
	eachCommand(program(), func(cmd *cobra.Command) { checkInvocations(t, cmd.CommandPath()+" --help", cmd.Example) })
}

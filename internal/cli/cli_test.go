package cli

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/root"
)

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		var out bytes.Buffer
		path := strings.Fields(cmd.CommandPath())[1:]
		code := Run(t.Context(), append(path, "--help"), strings.NewReader(""), &out, &out)
		if _, examples, _ := strings.Cut(out.String(), "Examples:\n"); code != 0 || !strings.Contains(examples, cmd.CommandPath()) {
			t.Errorf("%s --help: exit %d, and no example of it in:\n%s", cmd.CommandPath(), code, &out)
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(root.New(cmdutil.NewApp(strings.NewReader(""), io.Discard, io.Discard), commands...))
}

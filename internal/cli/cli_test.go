package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	eachCommand(program(), func(cmd *cobra.Command) {
		var out bytes.Buffer
		path := strings.Fields(cmd.CommandPath())[1:]
		code := Run(t.Context(), append(path, "--help"), strings.NewReader(""), &out, &out)
		if _, examples, _ := strings.Cut(out.String(), "Examples:\n"); code != 0 || !strings.Contains(examples, cmd.CommandPath()) {
			t.Errorf("%s --help: exit %d, and no example of it in:\n%s", cmd.CommandPath(), code, &out)
		}
	})
}

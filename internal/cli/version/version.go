// Package version is "spout version".
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
)

// build is what the Go toolchain recorded, so nobody has to remember to update it.
type build struct {
	Version string `json:"version"`
	// Commit is empty unless the program was built in a checkout.
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	FranzGo  string `json:"franz_go"`
}

func describe(info *debug.BuildInfo) build {
	b := build{Version: cmp.Or(info.Main.Version, "(devel)"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == "github.com/twmb/franz-go" {
			b.FranzGo = cmp.Or(module.Replace, module).Version
		}
	}
	return b
}

func current() build {
	info, _ := debug.ReadBuildInfo()
	return describe(cmp.Or(info, &debug.BuildInfo{}))
}

// String is the version on one line.
func String() string {
	b := current()
	return fmt.Sprintf("%s (%s, %s, franz-go %s)", b.Version, b.Go, b.Platform, b.FranzGo)
}

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show which build this is",
		Example: "  spout version\n  spout version --json",
		Args:    cmdutil.Args(),
		RunE: func(*cobra.Command, []string) error {
			if app.JSON {
				return app.PrintJSON(current())
			}
			_, err := fmt.Fprintln(app.Out, "spout version", String())
			return err
		},
	}
}

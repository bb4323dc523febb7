//go:build unix

package cli

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
)

const childVariable = "CLI_TEST_CHILD"

// TestMain doubles as a spout process that a test can signal.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
		return
	}
	commands = append(commands, func(app *cmdutil.App) *cobra.Command {
		return &cobra.Command{Use: "linger", RunE: func(cmd *cobra.Command, args []string) error {
			app.Printf("running")
			<-cmd.Context().Done()
			app.Printf("stopping")
			if args[0] == "stuck" {
				time.Sleep(time.Minute)
			}
			return nil
		}}
	})
	os.Exit(Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// ended waits a moment for a child to close its output.
func ended(stdout io.Reader) bool {
	_ = stdout.(*os.File).SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	_, err := stdout.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func TestOneSignalStopsCleanlyAndASecondAtOnce(t *testing.T) {
	for mode, want := range map[string]int{"prompt": cmdutil.ExitOK, "stuck": cmdutil.ExitFailure} {
		child := exec.CommandContext(t.Context(), os.Args[0], "linger", mode)
		child.Env = append(os.Environ(), childVariable+"=1")
		var stderr strings.Builder
		child.Stderr = &stderr
		stdout, err := child.StdoutPipe()
		if err == nil {
			err = child.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewScanner(stdout)
		lines.Scan()
		_ = child.Process.Signal(syscall.SIGTERM)
		if lines.Scan(); lines.Text() != "stopping" {
			t.Errorf("%s: printed %q after a signal", mode, lines.Text())
		}
		// One that comes at once is taken for an echo of the first.
		for mode == "stuck" && child.Process.Signal(os.Interrupt) == nil && !ended(stdout) {
			continue
		}
		_ = child.Wait()
		if code := child.ProcessState.ExitCode(); code != want {
			t.Errorf("%s: exit %d, want %d: %s", mode, code, want, &stderr)
		}
	}
}

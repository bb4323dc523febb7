// Package cli is the spout program: its commands and its signal handling.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/root"
)

const sameSignal = 500 * time.Millisecond

// Main runs the command line and returns its exit code. The first SIGINT or
// SIGTERM asks the command to stop cleanly, and a second ends the process.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer close(signals)
	defer signal.Stop(signals)
	go func() {
		<-signals
		cancel()
		// Wrappers such as timeout signal both the process and its group.
		for first := time.Now(); ; {
			if _, again := <-signals; !again {
				return
			} else if time.Since(first) > sameSignal {
				_, _ = fmt.Fprintln(stderr, "spout: stopped at once by a second signal")
				os.Exit(cmdutil.ExitFailure)
			}
		}
	}()
	return Run(ctx, args, stdin, stdout, stderr)
}

// Run is Main with a context in place of signals.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return root.Run(ctx, cmdutil.NewApp(stdin, stdout, stderr), args, commands...)
}

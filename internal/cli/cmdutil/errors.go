package cmdutil

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Exit codes.
const (
	ExitOK      = 0
	ExitFailure = 1
	ExitUsage   = 2
)

// ErrReported is a failure that the command has already explained. It exits 1 and prints nothing more.
var ErrReported = errors.New("failed")

// UsageError is a mistake on the command line. It exits 2.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usagef returns a UsageError, formatted as by fmt.Errorf.
func Usagef(format string, args ...any) error {
	return &UsageError{Err: fmt.Errorf(format, args...)}
}

// Args checks positional arguments against their names, so that the error can
// say which is missing. "[FILE]" is optional, and "TOPIC..." repeats.
func Args(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return Usagef("missing argument %s", strings.TrimSuffix(names[len(args)], "..."))
		}
		repeats := len(names) > 0 && strings.Contains(names[len(names)-1], "...")
		if len(args) > len(names) && !repeats {
			return Usagef("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

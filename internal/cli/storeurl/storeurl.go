// Package storeurl is the flags that name where a group's checkpoints are kept.
package storeurl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/store"
)

// Forms lists the URLs, for help and errors.
const Forms = "kafka, file:FOLDER, sqlite:PATH, postgres://... or zk://HOSTS/ROOT"

const openTimeout = 30 * time.Second

// URL names a store, or Kafka if it is empty or "kafka". It prints without its password.
type URL string

// AddFlag adds --store.
func (u *URL) AddFlag(flags *pflag.FlagSet) {
	flags.StringVar((*string)(u), "store", "kafka", "`URL` of the group's checkpoints: "+Forms)
	cmdutil.BindEnv(flags, "store")
}

// IsKafka reports whether the checkpoints are Kafka's own commits.
func (u URL) IsKafka() bool { return u == "" || strings.EqualFold(string(u), "kafka") }

func (u URL) String() string {
	if u.IsKafka() {
		return "kafka"
	}
	return cmdutil.HidePassword(string(u))
}

// Args returns the --store that a printed command needs. One with a password
// is left out if the environment supplies it, so that the command can be pasted.
func (u URL) Args(app *cmdutil.App) []string {
	inEnv := URL(strings.TrimSpace(app.Getenv("SPOUT_STORE")))
	if u.IsKafka() && inEnv.IsKafka() || u == inEnv && u.String() != string(u) {
		return nil
	}
	return []string{"--store", u.String()}
}

// CheckExists keeps a command that only reads from creating a store at a mistyped path.
func (u URL) CheckExists(flag string) error {
	scheme, path, _ := strings.Cut(string(u), ":")
	if !strings.EqualFold(scheme, "file") && !strings.EqualFold(scheme, "sqlite") {
		return nil
	}
	path = strings.TrimPrefix(path, "//")
	if _, err := os.Stat(path); path != "" && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--%s: there is no store at %s", flag, path)
	}
	return nil
}

// Open connects to the store, which is nil for Kafka. The caller calls release.
func (u URL) Open(ctx context.Context, flag string) (s spout.Store, release func(), err error) {
	if u.IsKafka() {
		return nil, func() {}, nil
	}
	scheme, _, _ := strings.Cut(strings.ToLower(string(u)), ":")
	if !slices.Contains([]string{"file", "sqlite", "postgres", "postgresql", "zk"}, scheme) {
		return nil, nil, cmdutil.Usagef("--%s takes %s", flag, Forms) // the text may hold a password
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	opened, err := store.Open(ctx, string(u))
	if err != nil {
		return nil, nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return opened, func() { _ = opened.Close() }, nil // every write was durable when it returned
}

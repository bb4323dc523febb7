package shared

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/offsets"
)

// Undo is a saved undo file and the command that restores it. It is zero if there was nothing to save.
type Undo struct {
	File    string `json:"undo_file,omitempty"`
	Command string `json:"undo_command,omitempty"`
}

// SaveUndo writes what the plans replace to a new file, and syncs it. With an
// empty path, it picks a name in the user's state folder.
func SaveUndo(app *cmdutil.App, path string, place Place, plans []*offsets.Plan) (Undo, error) {
	return saveUndo(app, path, place, plans, "groups", "reset")
}

// SaveSeekUndo is SaveUndo with a command that also works while the group runs.
func SaveSeekUndo(app *cmdutil.App, path string, place Place, plan *offsets.Plan) (Undo, error) {
	return saveUndo(app, path, place, []*offsets.Plan{plan}, "seek")
}

// Revise puts in the file what a seek really replaced, since a running group moves on after the plan.
func (u Undo) Revise(commits []offsets.Commit) error {
	file, err := os.CreateTemp(filepath.Dir(u.File), ".undo-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone after the rename
	if err := errors.Join(offsets.WriteSnapshot(file, commits), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), u.File)
}

// UndoFileFlag adds --undo-file to cmd.
func UndoFileFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "undo-file", "", "new `FILE` for the undo (default: one in $SPOUT_UNDO_DIR, else ~/.local/state/spout/undo)")
}

func saveUndo(app *cmdutil.App, path string, place Place, plans []*offsets.Plan, command ...string) (Undo, error) {
	var commits []offsets.Commit
	var groups []string
	for _, plan := range plans {
		if len(plan.Changes) > 0 {
			commits, groups = append(commits, plan.Undo()...), append(groups, plan.Group)
		}
	}
	if len(commits) == 0 {
		return Undo{}, nil
	}
	file, err := createUndoFile(app, path, groups[0])
	if err != nil {
		return Undo{}, err
	}
	if err := errors.Join(offsets.WriteSnapshot(file, commits), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(file.Name()) // half an undo file is worse than none
		return Undo{}, err
	}
	if path, err = filepath.Abs(file.Name()); err != nil {
		return Undo{}, err
	}
	which := "--all-groups"
	if len(groups) == 1 {
		which = GroupArgument(groups[0])
	}
	args := slices.Concat(command, []string{which, "--from-file", path, "--execute"}, place.Args(app))
	return Undo{File: path, Command: app.CommandLine(args...)}, nil
}

// GroupArgument names a group in a command to paste, even one that looks like a flag.
func GroupArgument(group string) string {
	if strings.HasPrefix(group, "-") {
		return "--group=" + group
	}
	return group
}

var notForFileNames = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func createUndoFile(app *cmdutil.App, path, group string) (*os.File, error) {
	if path != "" {
		// An earlier undo file may be the only way back to an earlier state.
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	dir := undoDir(app)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	name := notForFileNames.ReplaceAllString(group, "_")
	return os.CreateTemp(dir, time.Now().UTC().Format("20060102T150405Z")+"-"+name[:min(len(name), 64)]+"-*.json")
}

func undoDir(app *cmdutil.App) string {
	if dir := app.Getenv("SPOUT_UNDO_DIR"); dir != "" {
		return dir
	}
	for _, variable := range []string{"XDG_STATE_HOME", "LOCALAPPDATA"} {
		if state := app.Getenv(variable); state != "" {
			return filepath.Join(state, "spout", "undo")
		}
	}
	if home := app.Getenv("HOME"); home != "" {
		return filepath.Join(home, ".local", "state", "spout", "undo")
	}
	return "."
}

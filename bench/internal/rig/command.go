package rig

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Repository is Spout's root, as seen from where go -C bench runs a benchmark.
const Repository = ".."

// BuildCommand builds cmd/spout into dir and returns its path. It builds in
// Spout's own module, because this one lacks the command's dependencies.
func BuildCommand(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "spout")
	if out, err := exec.CommandContext(ctx, "go", "-C", Repository, "build", "-o", binary, "./cmd/spout").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build spout (run this with go -C bench): %w: %s", err, out)
	}
	return binary, nil
}

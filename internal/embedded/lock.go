package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const lockName = "spout.lock"

var errLocked = errors.New("another broker is using it: stop that one, or choose another directory")

// lockDir creates dir and takes a lock on it that ends with the process.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	f, err := os.OpenFile(filepath.Join(filepath.Clean(dir), lockName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if err := lockFile(f); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	return f, nil
}

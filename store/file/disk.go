package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const draftSuffix = ".tmp"

// writeDraft puts data, synced, in a new file of dir that no reader looks at.
func writeDraft(dir string, data []byte) (path string, err error) {
	f, err := os.CreateTemp(dir, "*"+draftSuffix)
	if err != nil {
		return "", err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = os.Remove(f.Name()) // the next claim tries again
		return "", err
	}
	return f.Name(), nil
}

// replace changes a file as a whole or not at all. It lasts once the folder is synced.
func replace(path string, data []byte) error {
	draft, err := writeDraft(filepath.Dir(path), data)
	if err != nil {
		return err
	}
	if err = os.Rename(draft, path); err != nil {
		_ = os.Remove(draft)
	}
	return err
}

// removeDrafts clears what killed writers left. Drafts that remain only take space.
func removeDrafts(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), draftSuffix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// makeDir syncs the parent even if dir exists: whoever made it may have died before that.
func makeDir(dir string) error {
	if err := os.Mkdir(dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

// readSome reads a file, or enough of it to tell that it is too long.
func readSome(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// locked runs do under a partition's lock, which the system frees if its holder dies.
func locked(ctx context.Context, dir string, do func() error) error {
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return &fs.PathError{Op: "lock", Path: lock.Path(), Err: err}
	}
	defer lock.Close()
	return do()
}

// Package file keeps checkpoints in a folder on a local disk. Several
// processes of one machine may share it.
package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/spout/spout"
	"github.com/spout/spout/store/internal/rules"
)

const (
	// markerName tells an empty store from the bare mount point of a disk that has gone.
	markerName     = "spout-store"
	checkpointName = "checkpoint.json"
	claimName      = "claim"
)

// Store is a [spout.Store] with a checksummed file for each partition.
type Store struct {
	dir    string
	closed atomic.Bool
}

var _ spout.Store = (*Store)(nil)

// Open opens the store in a folder, and makes the folder if it is missing. Its
// parent must exist, so that a disk that is not mounted does not pass for a new store.
func Open(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("file store: name a folder, as in file:./offsets")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, wrap(err)
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("file store: %s is a file: name a folder", dir)
	}
	s := &Store{dir: dir}
	if s.present() == nil {
		return s, nil
	}
	if err := makeDir(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("file store: the folder %s does not exist: create or mount it", filepath.Dir(dir))
	} else if err != nil {
		return nil, wrap(err)
	}
	if err := replace(filepath.Join(dir, markerName), []byte("This folder holds Spout's checkpoints.\n")); err != nil {
		return nil, wrap(err)
	}
	if err := syncDir(dir); err != nil {
		return nil, wrap(err)
	}
	return s, nil
}

// Close makes later calls fail. No file is held open between calls.
func (s *Store) Close() error {
	s.closed.Store(true)
	return nil
}

// Load implements [spout.Store].
func (s *Store) Load(ctx context.Context, group string) ([]spout.Checkpoint, error) {
	if err := s.ready(ctx, rules.CheckGroup(group)); err != nil {
		return nil, wrap(err)
	}
	dir := filepath.Join(s.dir, folderName(group))
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, wrap(err)
	}
	var checkpoints []spout.Checkpoint
	var damage rules.Damage
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			continue // such as a file manager leaves
		}
		path := filepath.Join(dir, entry.Name(), checkpointName)
		data, err := readSome(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // claimed, and not yet saved
		} else if err != nil {
			return nil, wrap(err)
		}
		owner, c, err := decode(data)
		switch {
		case err != nil:
			damage.Add(path, err)
		case owner != group || partitionFolder(c.Topic, c.Partition) != entry.Name():
			damage.Add(path, fmt.Errorf("it belongs to group %q, %s/%d: move it out of this folder", owner, c.Topic, c.Partition))
		default:
			checkpoints = append(checkpoints, c)
		}
	}
	// Files that were missing prove nothing if the disk went away meanwhile.
	if err := s.present(); err != nil {
		return nil, wrap(err)
	}
	return checkpoints, wrap(damage.Err())
}

// Claim implements [spout.Store].
func (s *Store) Claim(ctx context.Context, group, topic string, partition int32) (spout.Claim, error) {
	if err := s.ready(ctx, rules.CheckPartition(group, topic, partition)); err != nil {
		return spout.Claim{}, wrap(err)
	}
	claim := rules.NewClaim(group, topic, partition)
	if err := s.take(ctx, claim); err != nil {
		return spout.Claim{}, wrap(err)
	}
	return claim, nil
}

func (s *Store) take(ctx context.Context, claim spout.Claim) error {
	dir := s.folder(claim)
	for _, level := range []string{filepath.Dir(dir), dir} {
		if err := makeDir(level); err != nil {
			return err
		}
	}
	err := locked(ctx, dir, func() error {
		removeDrafts(dir)
		return replace(filepath.Join(dir, claimName), []byte(strconv.FormatInt(claim.Token, 10)))
	})
	if err != nil {
		return err
	}
	return syncDir(dir)
}

// Save implements [spout.Store].
func (s *Store) Save(ctx context.Context, claim spout.Claim, checkpoint spout.Checkpoint) error {
	if err := s.ready(ctx, rules.CheckWrite(claim, checkpoint)); err != nil {
		return wrap(err)
	}
	// The slow steps are outside the lock, so that a writer that hangs in them blocks no new owner.
	dir := s.folder(claim)
	draft, err := writeDraft(dir, encode(claim.Group, checkpoint))
	if errors.Is(err, fs.ErrNotExist) {
		return wrap(rules.Fenced(claim)) // the claim was deleted with its folder
	} else if err != nil {
		return wrap(err)
	}
	err = locked(ctx, dir, func() error {
		token, err := readSome(filepath.Join(dir, claimName))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if string(token) != strconv.FormatInt(claim.Token, 10) {
			return rules.Fenced(claim)
		}
		return os.Rename(draft, filepath.Join(dir, checkpointName))
	})
	if err != nil {
		_ = os.Remove(draft)
		return wrap(err)
	}
	return wrap(syncDir(dir))
}

// Reset is Save: the checkpoint is all that this store knows.
func (s *Store) Reset(ctx context.Context, claim spout.Claim, checkpoint spout.Checkpoint) error {
	return s.Save(ctx, claim, checkpoint)
}

func (s *Store) folder(claim spout.Claim) string {
	return filepath.Join(s.dir, folderName(claim.Group), partitionFolder(claim.Topic, claim.Partition))
}

// ready returns the first reason not to begin a call, whose arguments were found to be invalid or not.
func (s *Store) ready(ctx context.Context, invalid error) error {
	switch {
	case invalid != nil:
		return invalid
	case ctx.Err() != nil:
		return ctx.Err()
	case s.closed.Load():
		return errors.New("it is closed")
	}
	return s.present()
}

func (s *Store) present() error {
	if _, err := os.Stat(filepath.Join(s.dir, markerName)); err != nil {
		return fmt.Errorf("its folder was moved, emptied or unmounted: %w", err)
	}
	return nil
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("file store: %w", err)
}

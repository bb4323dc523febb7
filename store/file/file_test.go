package file

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/store/storetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkpointPath(dir, group, topic string, partition int32) string {
	return filepath.Join(dir, folderName(group), partitionFolder(topic, partition), checkpointName)
}

var golden = spout.Checkpoint{
	Topic: "orders", Partition: 2, Offset: 1234, LeaderEpoch: 7,
	TopicID: "000102030405060708090a0b0c0d0e0f", Metadata: "spout1:sample", StartedOver: "first",
}

func TestConformance(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "offsets")
	storetest.Run(t, storetest.Subject{
		Open: func(context.Context) (spout.Store, error) { return Open(dir) },
		Damage: func(_ context.Context, group, topic string, partition int32) error {
			return os.Truncate(checkpointPath(dir, group, topic, partition), 0)
		},
		// An empty folder is what an unmounted disk leaves.
		Stop:  func(context.Context) error { return errors.Join(os.Rename(dir, dir+".away"), os.Mkdir(dir, 0o750)) },
		Start: func(context.Context) error { return errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)) },
	})
}

func goldenCopy(t *testing.T) (*Store, string) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	return must(Open(dir)), checkpointPath(dir, "billing", "orders", 2)
}

func TestTheFirstFormatStillOpens(t *testing.T) {
	s, path := goldenCopy(t)
	if got := must(s.Load(t.Context(), "billing")); len(got) != 1 || got[0] != golden {
		t.Errorf("loaded %+v, want %+v", got, golden)
	}
	if got, want := encode("billing", golden), must(os.ReadFile(path)); !bytes.Equal(got, want) {
		t.Errorf("wrote\n%s\nwant\n%s", got, want)
	}
}

func TestAnEditorsSpellingIsHarmless(t *testing.T) {
	s, path := goldenCopy(t)
	check(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(must(os.ReadFile(path))), "\n", "\r\n\r\n")), 0o600))
	check(t, os.WriteFile(filepath.Join(path, "../../.DS_Store"), nil, 0o600))
	if got := must(s.Load(t.Context(), "billing")); len(got) != 1 || got[0] != golden {
		t.Errorf("loaded %+v, want %+v", got, golden)
	}
}

func TestDamageNamesTheFileAndTheCause(t *testing.T) {
	clean, moved := string(encode("billing", golden)), golden
	moved.Partition++
	for cause, content := range map[string]string{
		"checksum":            strings.Replace(clean, "1234", "1235", 1),
		"upgrade Spout":       `{"version": 2, "offset": "of another type"}`,
		"not a checkpoint":    clean[:len(clean)/2],
		"UTF-16":              "\xff\xfe{\x00",
		"bytes long":          clean + strings.Repeat(" ", maxFileBytes),
		"orders/3":            string(encode("billing", moved)),
		`to group "shipping"`: string(encode("shipping", golden)),
	} {
		s, path := goldenCopy(t)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		got, err := s.Load(t.Context(), "billing")
		if len(got) > 0 || !errors.Is(err, spout.ErrDamaged) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: loaded %v, %v", cause, got, err)
		}
	}
}

func TestAClaimGivesUpOnAHeldLockWhenItsContextEnds(t *testing.T) {
	s, path := goldenCopy(t)
	check(t, locked(t.Context(), filepath.Dir(path), func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := s.Claim(ctx, "billing", "orders", 2); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Claim returned %v", err)
		}
		return nil
	}))
}

func FuzzDecode(f *testing.F) {
	f.Add(encode("billing", golden))
	f.Add([]byte(`{"version":1,"crc32c":""}`))
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if group, c, err := decode(data); err == nil && (group != "billing" || c != golden) {
			t.Errorf("accepted %q as %q, %+v", data, group, c)
		}
	})
}

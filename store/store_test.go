package store_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestBothSpellingsOfAPathNameOneStore(t *testing.T) {
	for _, scheme := range []string{"file", "sqlite"} {
		ctx, path := t.Context(), filepath.Join(t.TempDir(), "offsets")
		first := must(store.Open(ctx, scheme+":"+path))
		want := spout.Checkpoint{Topic: "t", Offset: 5}
		must(0, first.Save(ctx, must(first.Claim(ctx, "g", "t", 0)), want))
		must(0, first.Close())
		if _, err := first.Load(ctx, "g"); err == nil {
			t.Errorf("%s: a closed store still loads", scheme)
		}
		second := must(store.Open(ctx, strings.ToUpper(scheme)+"://"+path))
		if got := must(second.Load(ctx, "g")); len(got) != 1 || got[0] != want {
			t.Errorf("%s: loaded %+v", scheme, got)
		}
		must(0, second.Close())
	}
}

// hangingUp returns the address of a server that closes each connection.
func hangingUp(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAFailureToOpenIsOneLineWithItsCauseAndNoPassword(t *testing.T) {
	dir, addr := t.TempDir(), hangingUp(t)
	must(0, os.WriteFile(dir+"/a-file", nil, 0o600))
	for url, want := range map[string]string{
		"":                            "must begin with",
		"mysql://app:hunter2@" + addr: "must begin with",
		"user=app password=hunter2":   "must begin with",
		"kafka":                       "needs no store",

		"file:":                        "name a folder",
		"file:" + dir + "/a-file":      "is a file",
		"file:" + dir + "/missing/x":   "does not exist",
		"sqlite::memory:":              "name a file",
		"sqlite:" + dir:                "is a folder",
		"sqlite:" + dir + "/missing/x": "create or mount",
		"sqlite:" + dir + "/x?mode=ro": "no parameters",

		"postgres:app:hunter2@" + addr:                            "postgres://",
		"postgres://app:hunter2@" + addr + "/db":                  addr,
		"postgres://app:hunter2%@" + addr + "/db":                 "percent-encode",
		"postgres://app:hunter2@" + addr + "/db?sslmode=maybe":    "sslmode",
		"postgres://" + addr + "/db?password=hunter2&sslmode=may": "sslmode",

		"zk://app:hunter2@" + addr + "/r":             addr,
		"zk://hunter2@" + addr:                        "USER:PASSWORD",
		"zk://app:hunter2@/r":                         "HOST:PORT",
		"zk://app:hunter2@" + addr + "/r?layout=deep": "flat or topic",
		"zk://app:hunter2@" + addr + "/r?depth=2":     "unknown parameter",
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			s, err := store.Open(context.Background(), url)
			if text := fmt.Sprint(err); s != nil || !strings.Contains(text, want) || strings.Contains(text, "hunter2") || strings.Contains(text, "\n") {
				t.Errorf("%s: got %v, %q, want an error with %q", url, s, text, want)
			}
		})
	}
}

func TestACheckpointThatWouldNotComeBackIsRefused(t *testing.T) {
	for _, scheme := range []string{"file:", "sqlite:"} {
		ctx, s := t.Context(), must(store.Open(t.Context(), scheme+filepath.Join(t.TempDir(), "offsets")))
		claim := must(s.Claim(ctx, "g", "t", 0))
		for want, c := range map[string]spout.Checkpoint{
			"the claim is for": {Topic: "t", Partition: 1},
			"negative":         {Topic: "t", Offset: -1},
			"the limit is":     {Topic: "t", Metadata: strings.Repeat("x", spout.MaxStoredMetadata+1)},
			"ASCII":            {Topic: "t", Metadata: "\xff"},
			"UTF-8":            {Topic: "t", StartedOver: "\xff"},
		} {
			if err := s.Save(ctx, claim, c); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s got %v, want an error with %q", scheme, err, want)
			}
		}
		if got := must(s.Load(ctx, "g")); len(got) > 0 {
			t.Errorf("%s stored %+v", scheme, got)
		}
		must(0, s.Close())
	}
}

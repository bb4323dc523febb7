package connect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/spout/spout/internal/diagnose"
)

// secret stands wherever a test has a password, and must appear in no message.
const secret = "Hunter2s3cret"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save[Data string | []byte](t testing.TB, data Data) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.ToSlash(path)
}

func load(t *testing.T, text string, overrides ...string) *Settings {
	t.Helper()
	s, err := Load(save(t, text), overrides)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantRefusal(t *testing.T, text, want string) {
	t.Helper()
	_, err := Load(save(t, text), nil)
	wantMessage(t, err, want)
}

func wantMessage(t *testing.T, err error, want string) {
	t.Helper()
	if got := fmt.Sprint(err); err == nil || !strings.Contains(got, want) || strings.Contains(got, secret) || strings.Contains(got, "\n") {
		t.Errorf("got %q, want one line with %q and no secret", got, want)
	}
}

func startBroker(t *testing.T, opts ...kfake.Opt) string {
	t.Helper()
	cluster := must(kfake.NewCluster(append(opts, kfake.NumBrokers(1))...))
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func reach(t *testing.T, broker string, s *Settings) error {
	t.Helper()
	client := must(kgo.NewClient(append(s.Options(), kgo.SeedBrokers(broker))...))
	defer client.Close()
	return diagnose.Reach(t.Context(), client)
}

// idleClient never dials, and serves to read options back.
func idleClient(t *testing.T, s *Settings) *kgo.Client {
	t.Helper()
	client := must(kgo.NewClient(append(s.Options(), kgo.SeedBrokers("127.0.0.1:1"), kgo.DisableClientMetrics())...))
	t.Cleanup(client.Close)
	return client
}

// firstMessage returns what the client would open a SASL exchange with.
func firstMessage(t *testing.T, s *Settings) (string, error) {
	t.Helper()
	mechanism := idleClient(t, s).OptValue(kgo.SASL).([]sasl.Mechanism)[0]
	_, message, err := mechanism.Authenticate(t.Context(), "broker")
	return string(message), err
}

// Package records checks produce, read and the reader package on real Kafka.
package records

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pipe starts spout with the given input.
func pipe(t *testing.T, c *harness.Cluster, stdin string, args ...string) *harness.Process {
	cmd := exec.Command(harness.Binary(t), append(args, "--brokers", c.Bootstrap())...)
	cmd.Stdin = strings.NewReader(stdin)
	return harness.StartProcess(t, cmd)
}

func save(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// consume reads n records with the client's own consumer, which shares no code with the reader.
func consume(t *testing.T, c *harness.Cluster, topic string, n int) []*kgo.Record {
	t.Helper()
	client, ctx := c.Client(t, kgo.ConsumeTopics(topic)), harness.Context(t)
	defer client.Close()
	var records []*kgo.Record
	for len(records) < n {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// raw returns the values that read prints, joined by spaces.
func raw(t *testing.T, c *harness.Cluster, topic string, flags ...string) string {
	t.Helper()
	return strings.Join(strings.Fields(c.Spout(t, append([]string{"read", topic, "--format", "raw"}, flags...)...)), " ")
}

// fails runs spout, which must exit 1 with one line that contains want.
func fails(t *testing.T, c *harness.Cluster, want string, args ...string) {
	t.Helper()
	p := c.StartSpout(t, args...)
	if code := p.Wait(t); code != 1 || !strings.Contains(p.Stderr(), want) || strings.Count(p.Stderr(), "\n") != 1 {
		t.Errorf("spout %q: exit %d, %q; want one line with %q", args, code, p.Stderr(), want)
	}
}

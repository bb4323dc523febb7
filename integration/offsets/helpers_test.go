// Package offsets_test holds the commands for groups against Kafka's own tools.
package offsets_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// kafka is a cluster, as one test uses it.
type kafka struct {
	*harness.Cluster
	client *kgo.Client
	admin  *kadm.Client
}

func newKafka(t *testing.T) kafka { return useKafka(t, harness.Shared(t)) }

func useKafka(t *testing.T, cluster *harness.Cluster) kafka {
	t.Setenv("SPOUT_UNDO_DIR", t.TempDir())
	client := cluster.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return kafka{cluster, client, kadm.NewClient(client)}
}

func (k kafka) produce(t *testing.T, records ...*kgo.Record) {
	t.Helper()
	if err := k.client.ProduceSync(harness.Context(t), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func (k kafka) fill(t *testing.T, topic string, partition int32, n int) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Append(nil, i)}
	}
	k.produce(t, records...)
}

// commit gives partition i the offset at[i], or no commit if that is negative.
func (k kafka) commit(t *testing.T, group, topic string, at ...int64) {
	t.Helper()
	var commits kadm.Offsets
	for partition, offset := range at {
		if offset >= 0 {
			commits.AddOffset(topic, int32(partition), offset, -1)
		}
	}
	if err := k.admin.CommitAllOffsets(harness.Context(t), group, commits); err != nil {
		t.Fatal(err)
	}
}

// committed is the offset of each of a topic's first n partitions, or -1.
func (k kafka) committed(t *testing.T, group, topic string, n int) []int64 {
	t.Helper()
	fetched, err := k.admin.FetchOffsets(harness.Context(t), group)
	if err != nil {
		t.Fatal(err)
	}
	at := make([]int64, n)
	for partition := range at {
		at[partition] = -1
		if o, ok := fetched.Lookup(topic, int32(partition)); ok {
			at[partition] = o.At
		}
	}
	return at
}

// join starts a member that commits only when told, and waits until it has partitions.
func (k kafka) join(t *testing.T, group, topic string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	assigned := make(chan struct{}, 1)
	member := k.Client(t, append(opts, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			if len(partitions) > 0 && len(assigned) == 0 {
				assigned <- struct{}{}
			}
		}))...)
	harness.Wait(t, "an assignment", func() bool { return len(assigned) > 0 })
	harness.Wait(t, "a stable group", func() bool {
		return decode[struct{ State string }](t, k.Spout(t, "groups", "describe", group, "--json")).State == "Stable"
	})
	return member
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var v T
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "offsets.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// paste runs a command that spout printed, as a user's shell would.
func paste(t *testing.T, command string) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", command)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(harness.Binary(t))+":"+os.Getenv("PATH"))
	return harness.StartProcess(t, cmd).Output(t)
}

// javaTools runs Kafka's tools in one JVM, since starting one takes seconds.
type javaTools struct {
	bootstrap string
	process   *harness.Process
	commands  *bufio.Writer
	answered  int
}

func startJavaTools(t *testing.T, k kafka) *javaTools {
	t.Helper()
	cmd := exec.Command(filepath.Join(harness.Root(), "scripts", "kafka"), "java", "testdata/ToolDriver.java")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return &javaTools{bootstrap: k.Bootstrap(), process: harness.StartProcess(t, cmd), commands: bufio.NewWriter(stdin)}
}

// run returns the standard output, and logs the standard error.
func (j *javaTools) run(t *testing.T, class string, args ...string) string {
	t.Helper()
	fmt.Fprintf(j.commands, "%s\t%s\n", class, strings.Join(args, "\t"))
	if err := j.commands.Flush(); err != nil {
		t.Fatal(err)
	}
	var lines []string
	harness.Wait(t, "Kafka's tool", func() bool {
		select {
		case <-j.process.Done():
			t.Fatalf("Kafka's tool ended its JVM on %q: %s", args, j.process.Stderr())
		default:
		}
		lines = strings.Split(j.process.Stdout(), "\n")
		return len(lines) > j.answered+1
	})
	var streams [2]string
	for i, encoded := range strings.SplitN(lines[j.answered], " ", 2) {
		text, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			t.Fatalf("%v in %q", err, lines[j.answered])
		}
		streams[i] = string(text)
	}
	j.answered++
	if streams[1] != "" {
		t.Logf("%s said: %.1000s", class, streams[1])
	}
	return streams[0]
}

// groups runs kafka-consumer-groups, whose own timeout is too short for a loaded machine.
func (j *javaTools) groups(t *testing.T, args ...string) string {
	t.Helper()
	return j.run(t, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		append([]string{"--bootstrap-server", j.bootstrap, "--timeout", "60000"}, args...)...)
}

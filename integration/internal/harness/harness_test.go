package harness_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestKafkasToolsAndJavaSeeWhatGoWrote(t *testing.T) {
	cluster := harness.Shared(t)
	topic := cluster.Topic(t, 2, "cleanup.policy=compact")
	cluster.Produce(t, topic, kgo.KeyStringRecord("k", "hello"))

	if out := cluster.Tool(t, "kafka-console-consumer", "--topic", topic, "--from-beginning", "--max-messages", "1"); !strings.Contains(out, "hello\n") {
		t.Errorf("the console consumer printed %q, want hello", out)
	}
	if out := harness.StartJava(t, "testdata/CountPartitions.java", cluster.Bootstrap(), topic).Output(t); out != "2" {
		t.Errorf("Java counted %q partitions, want 2", out)
	}
}

func TestSpoutRunsAsAProcess(t *testing.T) {
	p := harness.Shared(t).StartSpout(t, "--no-such-flag")
	if code := p.Wait(t); code != 2 || !strings.Contains(p.Stderr(), "no-such-flag") {
		t.Errorf("spout exited %d, want 2 and the flag's name", code)
	}
}

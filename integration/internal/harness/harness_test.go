package harness_test

import (
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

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

func TestPrivateClusterSurvivesLosingANode(t *testing.T) {
	cluster := harness.Start(t, harness.Options{
		Brokers:    3,
		Listeners:  map[string]string{"SECURE": "SASL_PLAINTEXT"},
		SCRAMUsers: map[string]string{"app": "secret"},
		Settings: map[string]string{
			"sasl.enabled.mechanisms":                             "SCRAM-SHA-512",
			"listener.name.secure.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})
	topic := cluster.Topic(t, 1)
	topics, err := cluster.Admin(t).ListTopics(harness.Context(t), topic)
	if err != nil {
		t.Fatal(err)
	}
	leader := topics[topic].Partitions[0].Leader
	cluster.Produce(t, topic, kgo.StringRecord("before"))

	cluster.Kill(t, leader)
	if conn, err := net.Dial("tcp", cluster.Brokers[leader-1]); err == nil {
		_ = conn.Close()
		t.Fatal("the killed node still listens")
	}
	after := kgo.StringRecord("after")
	cluster.Produce(t, topic, after)
	if after.Offset != 1 {
		t.Errorf("the second record has offset %d, want 1", after.Offset)
	}

	cluster.Restart(t, leader)
	login := kgo.SASL(scram.Auth{User: "app", Pass: "secret"}.AsSha512Mechanism())
	if err := cluster.Client(t, kgo.SeedBrokers(cluster.Listeners["SECURE"][leader-1]), login).Ping(harness.Context(t)); err != nil {
		t.Errorf("logging in to the restarted node: %v", err)
	}
}

func TestSpoutRunsAsAProcess(t *testing.T) {
	p := harness.Shared(t).StartSpout(t, "--no-such-flag")
	if code := p.Wait(t); code != 2 || !strings.Contains(p.Stderr(), "no-such-flag") {
		t.Errorf("spout exited %d, want 2 and the flag's name", code)
	}
}

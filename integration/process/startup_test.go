package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/proxy"
	"github.com/spout/spout/integration/internal/witness"
	"github.com/spout/spout/internal/embedded"
)

func TestStartUpFailuresGiveOneClearLine(t *testing.T) {
	t.Parallel()
	onBothBrokers(t, func(t *testing.T, cluster *harness.Cluster) {
		topic, missing, closed, silent := cluster.Topic(t, 1), harness.Name(t), harness.Addr(t), harness.Addr(t)
		proxy.Start(t, map[string]string{silent: cluster.Brokers[0]}).Set("", proxy.Fault{Stall: true})
		badConfig := filepath.Join(t.TempDir(), "client.properties")
		if err := os.WriteFile(badConfig, []byte("security.protocol=PIGEON\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cases := map[string]struct {
			flags []string
			exit  int
			says  []string
		}{
			"refusing broker":           {[]string{"--brokers", closed}, 1, []string{closed}},
			"silent broker":             {[]string{"--brokers", silent}, 1, []string{silent}},
			"missing topic":             {[]string{"--topic", missing}, 1, []string{missing, "does not exist"}},
			"missing dead-letter topic": {[]string{"--dlq", missing}, 1, []string{missing, "does not exist"}},
			"wrong flag value":          {[]string{"--order", "sideways"}, 2, []string{"--order", "sideways"}},
			"value out of range":        {[]string{"--concurrency", "-3"}, 2, []string{"--concurrency"}},
			"attempts with no topic":    {[]string{"--attempts", "3"}, 2, []string{"--attempts", "--dlq"}},
			"bad config file":           {[]string{"--config", badConfig}, 2, []string{"client.properties:1", "security.protocol"}},
		}
		var names []string
		for name := range cases {
			names = append(names, name)
		}
		harness.Binary(t)
		together(t, names, func(t *testing.T, name string) {
			c, began := cases[name], time.Now()
			p := cluster.StartSpout(t, append([]string{"run", "--group", harness.Name(t), "--topic", topic, "--http", "http://" + closed}, c.flags...)...)
			code, line := p.Wait(t), strings.TrimSpace(p.Stderr())
			t.Logf("exit %d after %v: %s", code, time.Since(began).Round(100*time.Millisecond), line)
			if code != c.exit || strings.Contains(line, "\n") || p.Stdout() != "" {
				t.Errorf("want exit %v, one line of error and no output, got output %q", c.exit, p.Stdout())
			}
			for _, text := range c.says {
				if !strings.Contains(line, text) {
					t.Errorf("the line does not say %q", text)
				}
			}
		})
	})
}

func TestBrokerThatGoesAwayIsWaitedFor(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		cfg := embedded.Config{Listen: harness.Addr(t), DataDir: t.TempDir()}
		broker := startEmbedded(t, cfg)
		sitOutBroker(t, &harness.Cluster{Brokers: broker.Addrs()}, broker.Close, func() {
			again, err := embedded.Start(cfg)
			if err != nil {
				t.Fatal(err)
			}
			*broker = *again // so that it is closed after the topics are deleted
		})
	})
	t.Run("kafka", func(t *testing.T) {
		cluster := harness.Start(t, harness.Options{})
		sitOutBroker(t, cluster, func() { cluster.Kill(t, 1) }, func() { cluster.Restart(t, 1) })
	})
}

// sitOutBroker has a member of each protocol live through a broker's absence.
func sitOutBroker(t *testing.T, cluster *harness.Cluster, leave, comeBack func()) {
	const records = 1000
	groups := map[*witness.Member]*witness.Witness{}
	for _, protocol := range protocols {
		w := witness.New(t, cluster, witness.Options{Partitions: 2})
		w.Load(records, overKeys(50))
		m := w.Start("--protocol", protocol)
		groups[m] = w
	}
	for m, w := range groups {
		w.AwaitHandled(records)
		m.Disturbed()
	}
	leave()
	for m := range groups {
		m.AwaitLog("waiting for Kafka")
	}
	comeBack()
	for m, w := range groups {
		w.Load(records, overKeys(50))
		m.AwaitLog("the wait is over")
		if counts := w.Verdict(); counts.Handled != 2*records {
			t.Errorf("work did not resume: %+v", counts)
		}
	}
}

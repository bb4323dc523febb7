package migrate

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/services"
)

// create writes ZooKeeper nodes, with their parents, as another program would.
func create(t *testing.T, addr string, nodes map[string]string) {
	t.Helper()
	conn, _, err := zk.Connect([]string{addr}, 4*time.Second, zk.WithLogInfo(false))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for path, data := range nodes {
		for i := 1; i < len(path); i++ {
			if path[i] == '/' {
				_, _ = conn.Create(path[:i], nil, 0, zk.WorldACL(zk.PermAll)) // it may exist
			}
		}
		if _, err := conn.Create(path, []byte(data), 0, zk.WorldACL(zk.PermAll)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAStormSpoutMovesThroughPostgresToKafka(t *testing.T) {
	t.Parallel()
	const password = "s3cret"
	kafka, zookeeper, postgres := harness.Shared(t), services.ZooKeeper(t), services.Postgres(t)
	topic, group := kafka.Topic(t, 1), harness.Name(t)
	rest := fill(t, kafka, topic, 0, 50, func(i int) bool { return i >= 42 })
	host, port, _ := net.SplitHostPort(kafka.Brokers[0])
	create(t, zookeeper.Addr, map[string]string{
		"/kafka/brokers/ids/1": fmt.Sprintf(`{"host":%q,"port":%s}`, host, port),
		"/spout/" + group + "-storm/partition_0": fmt.Sprintf(
			`{"topology":{"id":"a-1","name":"a"},"offset":42,"partition":0,"broker":{"host":%q,"port":%s},"topic":%q}`, host, port, topic),
	})
	database, err := url.Parse(postgres.URL)
	if err != nil {
		t.Fatal(err)
	}
	database.User = url.UserPassword(database.User.Username(), password)
	store := database.String()
	spout := func(want string, args ...string) string {
		t.Helper()
		if args[len(args)-1] == "--execute" {
			args = append(args, "--undo-file", filepath.Join(t.TempDir(), "undo"))
		}
		p := kafka.StartSpout(t, args...)
		p.Wait(t)
		out := strings.Join(strings.Fields(p.Stderr()+p.Stdout()), " ")
		if !strings.Contains(out, want) || strings.Contains(out, password) {
			t.Fatalf("%q: want %q and no password in: %s", args, want, out)
		}
		return out
	}

	spout(topic+" 0 42 50 8", "groups", "describe", group+"-storm", "--store", zookeeper.URL, "--brokers", "zk://"+zookeeper.Addr+"/kafka")
	spout("now has", "offsets", "copy", group+"-storm", "--from", zookeeper.URL, "--to", store, "--to-group", group, "--execute")
	out := spout("42 records to repeat", "groups", "reset", group, "--all-topics", "--to-earliest", "--store", store, "--execute")
	spout(topic+" 0 0 50 50", "groups", "describe", group)
	_, undo, _ := strings.Cut(out, "To undo: spout ")
	spout("42 to skip", strings.Fields(strings.NewReplacer(":...@", ":"+password+"@", "'", "").Replace(undo))...)
	expectRun(t, kafka, group, topic, rest, "--store", store, "--no-mirror")
	spout("8 to skip", "offsets", "copy", group, "--from", store, "--to", "kafka", "--execute")
	expectRun(t, kafka, group, topic, nil)

	postgres.Stop(t)
	spout("spout: --store: ", "why", group, "--store", store)
}

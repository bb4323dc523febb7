package stores

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/services"
	"github.com/spout/spout/store"
	"github.com/spout/spout/store/storetest"
	"github.com/spout/spout/store/zookeeper"
)

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	server := services.ZooKeeper(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *services.Server)
	}{
		{"Conforms", zooKeeperConforms},
		{"TakesTurnsWithStorm", takesTurnsWithStorm},
		{"TrustsOnlyItsOwnNodes", trustsOnlyItsOwnNodes},
		{"RefusesToShareOrMissANode", refusesToShareOrMissANode},
		{"OutlivesItsSession", outlivesItsSession},
		{"FindsBrokers", findsBrokers},
		{"KeepsOthersOutWithAPassword", keepsOthersOut},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, server) })
	}
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

// setNode writes a node, and makes those above it, from a session of its own.
func setNode(server *services.Server, at, data string) error {
	conn, _, err := zk.Connect([]string{server.Addr}, 4*time.Second, zk.WithLogger(quiet{}))
	if err != nil {
		return err
	}
	defer conn.Close()
	var create func(at string)
	create = func(at string) {
		if at != "/" {
			create(path.Dir(at))
			_, _ = conn.Create(at, nil, 0, zk.WorldACL(zk.PermAll)) // Set fails if this mattered
		}
	}
	create(at)
	_, err = conn.Set(at, []byte(data), -1)
	return err
}

func getNode(server *services.Server, at string) string {
	conn, _, err := zk.Connect([]string{server.Addr}, 4*time.Second, zk.WithLogger(quiet{}))
	defer must(conn, err).Close()
	data, _, err := conn.Get(at)
	return string(must(data, err))
}

func stormNode(topic string, offset int) string {
	return fmt.Sprintf(`{"topology":{"id":"5f0c1a52-7e1b","name":"clicks"},"offset":%d,"partition":0,"broker":{"host":"kafka-1","port":9092},"topic":%q}`, offset, topic)
}

func zooKeeperConforms(t *testing.T, server *services.Server) {
	t.Run("Flat", func(t *testing.T) {
		subject := crashable(server, server.URL)
		subject.OneTopic = true
		subject.Damage = func(_ context.Context, group, _ string, partition int32) error {
			return setNode(server, fmt.Sprintf("/spout/%s/partition_%d", group, partition), `{"offset":`)
		}
		storetest.Run(t, subject)
	})
	t.Run("PerTopic", func(t *testing.T) {
		storetest.Run(t, storetest.Subject{
			Open: crashable(server, server.URL+"?layout=topic").Open,
			Damage: func(_ context.Context, group, topic string, partition int32) error {
				return setNode(server, fmt.Sprintf("/spout/%s/%s/partition_%d", group, topic, partition), "")
			},
		})
	})
}

// takesTurnsWithStorm writes and reads the node with ZooKeeper's own Java client.
func takesTurnsWithStorm(t *testing.T, server *services.Server) {
	topic, group := topicOf(t, 300), harness.Name(t)
	at := "/spout/" + group + "/partition_0"
	check(t, setNode(server, path.Dir(at), ""))
	server.Client(t, "create", at, stormNode(topic, 100))

	resumesAt := func(want int64) {
		t.Helper()
		cfg := config(t, open(t, server.URL), group, topic)
		cfg.Order, cfg.Start = spout.OrderByPartition, spout.StartLatest()
		var seen []int64
		consume(t, cfg, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
			seen = append(seen, r.Offset)
			return nil
		}))
		if len(seen) != int(300-want) || seen[0] != want {
			t.Fatalf("handled %v, want %d to 299", seen, want)
		}
	}
	resumesAt(100)

	// The client announces its connection from another thread, before or after the node's line.
	_, members, _ := strings.Cut(server.Client(t, "get", at), "{")
	members, _, _ = strings.Cut(members, "\n")
	var got, want map[string]any
	check(t, json.Unmarshal([]byte("{"+members), &got))
	check(t, json.Unmarshal([]byte(stormNode(topic, 300)), &want))
	want["topology"] = map[string]any{"id": "spout", "name": group}
	if delete(got, "spout"); !reflect.DeepEqual(got, want) {
		t.Errorf("Storm would read\n%v, want\n%v", got, want)
	}

	server.Client(t, "set", at, stormNode(topic, 250))
	resumesAt(250)
}

func trustsOnlyItsOwnNodes(t *testing.T, server *services.Server) {
	s, ctx := open(t, server.URL+"?topology=clicks&broker=kafka-2:9093"), harness.Context(t)
	const at = "/spout/edited/partition_0"
	saved := spout.Checkpoint{Topic: "t", Offset: 10, LeaderEpoch: 3, Metadata: "spout1:finished", StartedOver: "once"}
	check(t, s.Save(ctx, must(s.Claim(ctx, "edited", "t", 0)), saved))
	ours := getNode(server, at)
	if !strings.Contains(ours, `"name":"clicks"`) || !strings.Contains(ours, `"broker":{"host":"kafka-2","port":9093}`) {
		t.Errorf("the node lacks the URL's topology or broker: %s", ours)
	}
	for data, offset := range map[string]int64{
		stormNode("t", 10): 10,
		strings.Replace(ours, `"offset":10`, `"offset":4`, 1):    4,
		strings.Replace(ours, `"id":"spout"`, `"id":"storm"`, 1): 10,
	} {
		check(t, setNode(server, at, data))
		want := spout.Checkpoint{Topic: "t", Offset: offset, LeaderEpoch: -1, StartedOver: "once"}
		if got := must(s.Load(ctx, "edited")); len(got) != 1 || got[0] != want {
			t.Errorf("%s loads as %+v, want %+v", data, got, want)
		}
	}
}

func refusesToShareOrMissANode(t *testing.T, server *services.Server) {
	flat, perTopic, ctx := open(t, server.URL), open(t, server.URL+"?layout=topic"), harness.Context(t)
	check(t, setNode(server, "/spout/flat/partition_0", stormNode("t1", 10)))
	check(t, setNode(server, "/spout/nested/t1/partition_0", stormNode("t1", 10)))
	check(t, setNode(server, "/spout/nested/t2/partition_0", stormNode("t2", 900)))
	must(flat.Claim(ctx, "unsaved", "t1", 0))
	for _, c := range []struct {
		store             store.Store
		group, topic, fix string
	}{
		{flat, "flat", "t2", "layout=topic"}, {flat, "unsaved", "t2", "layout=topic"},
		{flat, "nested", "t1", "layout=topic"}, {perTopic, "flat", "t1", "layout=flat"},
	} {
		_, err := c.store.Claim(ctx, c.group, c.topic, 0)
		if _, ok := errors.AsType[*spout.ConfigError](err); !ok || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("a claim of %s in %s returned %v, want advice to use %s", c.topic, c.group, err, c.fix)
		}
	}
	got := map[string]int64{}
	for _, c := range must(perTopic.Load(ctx, "nested")) {
		got[c.Topic] = c.Offset
	}
	if want := (map[string]int64{"t1": 10, "t2": 900}); !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %v, want %v", got, want)
	}
}

// ask sends one of ZooKeeper's four-letter commands.
func ask(server *services.Server, command string) string {
	conn := must(net.Dial("tcp", server.Addr))
	defer conn.Close()
	must(io.WriteString(conn, command))
	return string(must(io.ReadAll(conn)))
}

// sessions lists the ids that the server has not yet expired.
func sessions(server *services.Server) (ids []string) {
	tracked, _, _ := strings.Cut(ask(server, "dump"), "ephemeral nodes dump")
	for word := range strings.FieldsSeq(tracked) {
		if strings.HasPrefix(word, "0x") {
			ids = append(ids, word)
		}
	}
	return ids
}

func outlivesItsSession(t *testing.T, server *services.Server) {
	harness.Wait(t, "earlier sessions to end", func() bool { return len(sessions(server)) == 0 })
	link := newLink(t, server.Addr)
	s := open(t, "zk://"+link.addr+"/spout")
	cfg := config(t, s, harness.Name(t), topicOf(t, 100))
	cfg.Order = spout.OrderByPartition
	var expired []string
	handled := 0
	var outage sync.WaitGroup
	consume(t, cfg, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
		if handled++; r.Offset == 50 {
			expired = sessions(server)
			link.set(cut)
			outage.Go(func() {
				defer link.set(whole)
				for t.Context().Err() == nil && len(sessions(server)) > 0 {
					time.Sleep(50 * time.Millisecond)
				}
			})
		}
		return nil
	}))
	outage.Wait()
	if got := must(s.Load(harness.Context(t), cfg.Group)); handled != 100 || len(got) != 1 || got[0].Offset != 100 {
		t.Errorf("handled %d records and stored %+v, want 100 and offset 100", handled, got)
	}
	if now := sessions(server); len(expired) != 1 || len(now) != 1 || now[0] == expired[0] {
		t.Errorf("the sessions were %v and are %v, want one in place of another", expired, now)
	}
}

func findsBrokers(t *testing.T, server *services.Server) {
	ctx := harness.Context(t)
	if _, err := zookeeper.Brokers(ctx, "zk://"+server.Addr); err == nil || !strings.Contains(err.Error(), "KRaft") {
		t.Errorf("with no broker registered: %v", err)
	}
	check(t, setNode(server, "/brokers/ids/1", `{"host":"kafka-1","port":9092,"version":1}`))
	check(t, setNode(server, "/brokers/ids/2", `{"endpoints":["SSL://[::1]:9093"],"host":null,"port":-1,"version":4}`))
	check(t, setNode(server, "/brokers/topics/led/partitions/0/state", `{"leader":1,"isr":[1,2]}`))
	for _, root := range []string{"", "/", "/brokers"} {
		if got, want := must(zookeeper.Brokers(ctx, "zk://"+server.Addr+root)), []string{"[::1]:9093", "kafka-1:9092"}; !slices.Equal(got, want) {
			t.Errorf("under %q found %v, want %v", root, got, want)
		}
	}
	s := open(t, server.URL)
	check(t, s.Save(ctx, must(s.Claim(ctx, "leader", "led", 0)), spout.Checkpoint{Topic: "led"}))
	if node := getNode(server, "/spout/leader/partition_0"); !strings.Contains(node, `"broker":{"host":"kafka-1","port":9092}`) {
		t.Errorf("the node does not name the leader: %s", node)
	}
}

func keepsOthersOut(t *testing.T, server *services.Server) {
	ctx, s := harness.Context(t), open(t, "zk://app:s3cret%2F@"+server.Addr+"/private")
	check(t, s.Save(ctx, must(s.Claim(ctx, "g", "t", 0)), spout.Checkpoint{Topic: "t", Offset: 5}))
	_, err := open(t, "zk://app:wr0ng@"+server.Addr+"/private").Claim(ctx, "g", "t", 0)
	if !errors.Is(err, zk.ErrNoAuth) || strings.Contains(err.Error(), "wr0ng") {
		t.Errorf("a claim with the wrong password returned %v", err)
	}
}

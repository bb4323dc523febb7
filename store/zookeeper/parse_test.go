package zookeeper

import (
	"bytes"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/spout/spout"
)

var (
	plain  = spout.Checkpoint{Topic: "orders", Partition: 2, Offset: 1234, LeaderEpoch: -1}
	golden = spout.Checkpoint{
		Topic: "orders", Partition: 2, Offset: 1234, LeaderEpoch: 7,
		TopicID: "000102030405060708090a0b0c0d0e0f", Metadata: "spout1:sample", StartedOver: "first",
	}
)

func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(data)
}

func TestStoredNodesStillOpen(t *testing.T) {
	ours := string(sample(t, "v1.json"))
	for data, want := range map[string]spout.Checkpoint{
		ours: golden,
		"\ufeff" + strings.ReplaceAll(ours, `,"`, ",\r\n \""):  golden,
		string(sample(t, "storm.json")):                        plain,
		strings.Replace(ours, `"version":1`, `"version":2`, 1): plain,
		strings.Replace(ours, "sample", "simple", 1):           plain,
	} {
		n, err := decodeNode([]byte(data))
		if err != nil {
			t.Fatalf("%s: %v", data, err)
		}
		if got, _ := n.checkpoint(); got != want {
			t.Errorf("%s reads as %+v, want %+v", data, got, want)
		}
	}
	if got := string(encodeNode(golden, topology{"spout", "billing"}, broker{"kafka-1", 9092})); got != ours {
		t.Errorf("wrote\n%s\nwant\n%s", got, ours)
	}
}

func TestANodeWithoutAnOffsetIsNotOffsetZero(t *testing.T) {
	storm := string(sample(t, "storm.json"))
	for _, offset := range []string{``, `"offset":null,`, `"offset":"1234",`, `"offset":-2,`, `"offset":1.5,`, `"offset":99999999999999999999,`} {
		if _, err := decodeNode([]byte(strings.Replace(storm, `"offset":1234,`, offset, 1))); err == nil {
			t.Errorf("accepted a node with %q", offset)
		}
	}
}

func TestAddresses(t *testing.T) {
	for url, want := range map[string]address{
		"zk://a":                          {servers: []string{"a:2181"}},
		"ZK://a:1, b,[::1]/kafka//x%20y/": {servers: []string{"a:1", "b:2181", "[::1]:2181"}, root: "/kafka/x y"},
		"zk://u:p@s%2F@a/r?layout=topic&topology=t&broker=k:9": {
			servers: []string{"a:2181"}, credentials: "u:p@s/", root: "/r", perTopic: true, topology: "t", broker: broker{"k", 9},
		},
	} {
		if got, err := parseAddress(url); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, want %+v", url, got, err, want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	for _, text := range []string{"", "@", "/", "?", "%", "a,b/c?layout=topic", "a/../b", "[::1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseAddress("zk://" + text)
		if _, err := parseAddress("zk://u:hunter" + text + "hunter@a/.."); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("with %q in the password: %v", text, err)
		}
		if name := nodeName(text); !validName(name) || name == claimsName {
			t.Errorf("%q becomes the node %q", text, name)
		}
	})
}

func FuzzNode(f *testing.F) {
	f.Add(sample(f, "v1.json"))
	f.Add(sample(f, "storm.json"))
	f.Add([]byte(`{"endpoints":["SSL://k:9093"],"host":null,"port":-1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := decodeRegistration(data); err == nil && (b.Host == "" || b.Port <= 0) {
			t.Errorf("%q registers %+v", data, b)
		}
		if n, err := decodeNode(data); err == nil {
			if c, ours := n.checkpoint(); c.Offset < 0 || ours && c != golden {
				t.Errorf("accepted %q as %+v", data, c)
			}
		}
	})
}

package topics

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/produce"
	"github.com/spout/spout/internal/embedded"
)

func TestATopicsLife(t *testing.T) {
	cli := clitest.New(t, New, produce.New)
	broker := cli.StartBroker(embedded.Config{})
	expect := func(want string, args ...string) {
		t.Helper()
		if got := cli.OK(append([]string{"topics"}, args...)...); !strings.HasSuffix(got, want) {
			t.Errorf("%q printed %q, want it to end with %q", args, got, want)
		}
	}
	expect("[]\n", "list", "--json")
	expect("Created topic orders with 2 partitions.\n", "create", "orders", "--partitions", "2", "--set", "retention.ms=60000")
	cli.Fails(1, "already exists", "topics", "create", "orders")
	expect("Topic orders already exists.\n", "create", "orders", "--if-not-exists")
	expect("TOPIC   PARTITIONS  REPLICATION\norders  2           1\n", "list")
	if got := cli.OK("__complete", "topics", "describe", "or"); !strings.HasPrefix(got, "orders\n") {
		t.Errorf("completion: %q", got)
	}

	cli.Pipe("a\nb\nc\n", "produce", "orders", "-p", "1")
	expect(`  retention.ms=60000

PARTITION  LEADER  REPLICAS  IN-SYNC  START  END
0          0       0         0        0      0
1          0       0         0        0      3
`, "describe", "orders")
	var d description
	if err := json.Unmarshal([]byte(cli.OK("topics", "describe", "orders", "--json")), &d); err != nil || *d.Partitions[1].End != 3 || len(d.Settings) != 1 {
		t.Errorf("%+v, %v", d, err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 1, 2, -1)
	if err := kadm.NewClient(client).CommitAllOffsets(t.Context(), "bill\x1bing", offsets); err != nil {
		t.Fatal(err)
	}
	expect("Would delete topic orders: 2 partitions and up to 3 records.\nWould delete its offsets in 1 group: bill\\x1bing\n", "delete", "orders")
	expect("\"executed\": true\n}\n", "delete", "orders", "--execute", "--json")
	cli.Fails(1, `topic "orders" does not exist`, "topics", "describe", "orders")
	cli.Fails(1, `topic "orders" does not exist`, "topics", "delete", "orders", "--execute")
}

func TestRefusals(t *testing.T) {
	cli := clitest.New(t, New)
	cli.StartBroker(embedded.Config{})
	cli.Fails(2, "not a topic name", "topics", "create", "my orders")
	cli.Fails(2, "--partitions must be from 1", "topics", "create", "t", "--partitions", "0")
	cli.Fails(2, "not KEY=VALUE", "topics", "create", "t", "--set", "compact")
	cli.Fails(1, "available brokers", "topics", "create", "t", "--replication-factor", "3")
	cli.Fails(1, "Kafka's own", "topics", "delete", "__consumer_offsets", "--execute")
}

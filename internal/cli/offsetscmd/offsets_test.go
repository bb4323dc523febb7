package offsetscmd_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/groups/grouptest"
	"github.com/spout/spout/internal/cli/offsetscmd"
)

// The embedded broker keeps no __consumer_offsets, so these tests write one.
const offsetsTopic = "__consumer_offsets"

func start(t *testing.T, partitions int32) (*grouptest.Cluster, *clitest.CLI) {
	c := grouptest.Start(t)
	cli := clitest.New(t, offsetscmd.New)
	cli.Env = c.Env()
	cli.Fails(1, "has no __consumer_offsets topic", "offsets", "log")
	if _, err := c.Kadm.CreateTopic(t.Context(), partitions, 1, nil, offsetsTopic); err != nil {
		t.Fatal(err)
	}
	return c, cli
}

// commit is a tombstone for a negative offset.
func commit(group string, minute int, offset int64) *kgo.Record {
	key := kmsg.OffsetCommitKey{Version: 1, Group: group, Topic: "orders"}
	record := &kgo.Record{Topic: offsetsTopic, Key: key.AppendTo(nil), Timestamp: grouptest.At(minute)}
	if offset >= 0 {
		value := kmsg.OffsetCommitValue{Version: 3, Offset: offset, CommitTimestamp: record.Timestamp.UnixMilli()}
		record.Value = value.AppendTo(nil)
	}
	return record
}

func TestLocateUsesTheClustersPartitionCount(t *testing.T) {
	_, cli := start(t, 7)
	// Its Java hash is -1906497762, which is 12 of 50 and 1 of 7.
	if got := strings.Join(strings.Fields(cli.OK("offsets", "locate", "my-group")), " "); !strings.Contains(got, "my-group __consumer_offsets 1 7 127.0.0.1:") {
		t.Errorf("got %s", got)
	}
}

func TestLogPointsOutRewinds(t *testing.T) {
	c, cli := start(t, 1)
	c.Produce(commit("g", 0, 10), commit("evil\x1b[2J", 1, 2), commit("g", 2, 25), commit("g", 3, 5), commit("g", 4, -1), commit("g", 5, 1),
		&kgo.Record{Topic: offsetsTopic, Key: []byte("\x00\x63")}, &kgo.Record{Topic: offsetsTopic, Key: []byte{0}, Timestamp: grouptest.At(6)})
	const rewind = "2024-01-01T00:03:00.000Z  g  commit          orders:0  5  REWIND by 20, from 25\n"
	want := `2024-01-01T00:00:00.000Z  g  commit          orders:0  10
2024-01-01T00:02:00.000Z  g  commit          orders:0  25  +15
` + rewind + `2024-01-01T00:04:00.000Z  g  commit-deleted  orders:0
2024-01-01T00:05:00.000Z  g  commit          orders:0  1
2024-01-01T00:06:00.000Z  -  unreadable      record 7 of partition 0: it is cut short
`
	if got := cli.OK("offsets", "log", "g"); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	if got := cli.OK("offsets", "log", "--rewinds", "--from", "2024-01-01T00:03Z"); got != rewind {
		t.Errorf("a rewind at the start of the range gave %q", got)
	}
	if got := cli.OK("offsets", "log", "--topic", "orders"); strings.Contains(got, "\x1b") || strings.Count(got, "\n") != 6 {
		t.Errorf("all groups gave %q", got)
	}
}

func TestLiveLogKnowsARewindInItsFirstEvent(t *testing.T) {
	c, cli := start(t, 1)
	c.Commit("g", 40)
	c.Produce(commit("g", 0, 40))
	live := cli.Start(strings.NewReader(""), "offsets", "log", "--from", "latest", "--json")
	live.Await("Waiting")
	c.Produce(commit("g", 1, 30))
	live.Await(`"previous":40,"rewind":true`)
	if result := live.Stop(); result.Code != 0 || strings.Count(result.Stdout, "\n") != 1 {
		t.Errorf("%+v", result)
	}
}

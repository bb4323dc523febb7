package offsets_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/reader"
)

const offsetsTopic = "__consumer_offsets"

// rawLog reads __consumer_offsets, or some partitions of it, with none of the code under test.
func (k kafka) rawLog(t *testing.T, partitions ...int32) []*kgo.Record {
	t.Helper()
	ctx := harness.Context(t)
	r, err := reader.Open(ctx, k.client, reader.Config{Topic: offsetsTopic, Partitions: partitions, To: reader.Latest(), Uncommitted: true})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var records []*kgo.Record
	for record, err := range r.All(ctx) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func TestLocateNamesThePartitionWhereCommitsLand(t *testing.T) {
	t.Run("shared cluster", func(t *testing.T) { checkLocate(t, newKafka(t)) })
	// Among the shared cluster's few partitions, a wrong hash would often be right.
	t.Run("Kafka's default of 50", func(t *testing.T) {
		cluster := harness.Start(t, harness.Options{Settings: map[string]string{"offsets.topic.num.partitions": "50"}})
		if n := checkLocate(t, useKafka(t, cluster)); n != 50 {
			t.Errorf("the offsets topic has %d partitions", n)
		}
	})
}

// checkLocate returns the number of partitions that the offsets topic has.
func checkLocate(t *testing.T, k kafka) int {
	topic := k.Topic(t, 1)
	// The first has the minimum integer as its Java hash.
	groups := []string{"polygenelubricants"}
	for i := 1; i < 200; i++ {
		groups = append(groups, fmt.Sprint(topic, []string{"-plain-", "-grüppe-", "-消费者-", "-😀-", " with space "}[i%5], i*i*7919))
	}
	for _, group := range groups {
		k.commit(t, group, topic, 0)
	}
	landed := map[string]int32{}
	for _, r := range k.rawLog(t) {
		var key kmsg.OffsetCommitKey
		if key.ReadFrom(r.Key) == nil && key.Version == 1 && key.Topic == topic {
			landed[key.Group] = r.Partition
		}
	}
	topics, err := k.admin.ListTopicsWithInternal(harness.Context(t), offsetsTopic)
	if err != nil {
		t.Fatal(err)
	}
	partitions := topics[offsetsTopic].Partitions

	locations := decode[[]offsets.Location](t, k.Spout(t, append([]string{"offsets", "locate", "--json"}, groups...)...))
	if len(locations) != 200 || len(landed) != 200 || len(partitions) < 2 {
		t.Fatalf("%d locations and %d commits on %d partitions", len(locations), len(landed), len(partitions))
	}
	for _, l := range locations {
		if l.Partition != landed[l.Group] || int(l.Partitions) != len(partitions) || l.Coordinator.ID != partitions[l.Partition].Leader {
			t.Errorf("located %s at %d of %d on broker %d; its commit landed on %d", l.Group, l.Partition, l.Partitions, l.Coordinator.ID, landed[l.Group])
		}
	}
	if _, err := k.admin.DeleteGroups(harness.Context(t), groups...); err != nil {
		t.Fatal(err)
	}
	return len(partitions)
}

type loggedEvent struct {
	Kind, Group, Topic, Metadata, Type, Assignor, Leader string
	Partition, Generation                                int32
	Offset                                               int64
	LeaderEpoch                                          *int32 `json:"leader_epoch"`
	Time                                                 time.Time
	Rewind                                               bool
	Members                                              []offsets.Member
}

// formatted is what Kafka's formatters print for one record.
type formatted struct {
	Key struct {
		Type int
		Data struct {
			Group, GroupID, Topic, MemberID string
			Partition                       int32
		}
	}
	Value *struct {
		Data struct {
			Offset, CommitTimestamp                          int64
			LeaderEpoch, Generation, Epoch                   int32
			Metadata, Protocol, Leader, ClientID, ClientHost string
			SubscribedTopicNames                             []string
			Members                                          []struct{ MemberID, ClientID, ClientHost string }
		}
	}
}

func (f formatted) summary() string {
	key := f.Key.Data
	if f.Value == nil {
		return map[int]string{
			1: fmt.Sprintln("commit-deleted", key.Topic, key.Partition),
			2: "group-deleted classic", 3: "group-deleted consumer", 5: "member-left " + key.MemberID,
		}[f.Key.Type]
	}
	v := f.Value.Data
	return map[int]string{
		1: fmt.Sprintln("commit", key.Topic, key.Partition, v.Offset, v.LeaderEpoch, v.Metadata, v.CommitTimestamp),
		2: fmt.Sprintln("generation classic", v.Generation, v.Protocol, v.Leader, v.Members),
		3: fmt.Sprintln("generation consumer", v.Epoch),
		5: fmt.Sprintln("member", key.MemberID, v.ClientID, v.ClientHost, v.SubscribedTopicNames),
	}[f.Key.Type]
}

func (e loggedEvent) summary() string {
	switch {
	case e.Kind == "commit":
		epoch := int32(-1)
		if e.LeaderEpoch != nil {
			epoch = *e.LeaderEpoch
		}
		return fmt.Sprintln(e.Kind, e.Topic, e.Partition, e.Offset, epoch, e.Metadata, e.Time.UnixMilli())
	case e.Kind == "commit-deleted":
		return fmt.Sprintln(e.Kind, e.Topic, e.Partition)
	case e.Kind == "generation" && e.Type == "classic":
		var members []struct{ id, client, host string }
		for _, m := range e.Members {
			members = append(members, struct{ id, client, host string }{m.ID, m.ClientID, m.Host})
		}
		return fmt.Sprintln(e.Kind, e.Type, e.Generation, e.Assignor, e.Leader, members)
	case e.Kind == "generation":
		return fmt.Sprintln(e.Kind, e.Type, e.Generation)
	case e.Kind == "member":
		m := e.Members[0]
		return fmt.Sprintln(e.Kind, m.ID, m.ClientID, m.Host, m.Topics)
	case e.Kind == "member-left":
		return e.Kind + " " + e.Members[0].ID
	}
	return e.Kind + " " + e.Type
}

func testFormatters(t *testing.T, k kafka, java *javaTools) {
	topic := k.Topic(t, 2)
	k.fill(t, topic, 0, 10)
	for _, c := range []struct {
		name  string
		opts  []kgo.Opt
		kinds []string
	}{
		{"classic", nil, []string{"commit", "commit-deleted", "generation", "group-deleted"}},
		{"KIP-848", []kgo.Opt{kgo.ServerSideBalancer()}, []string{"commit", "commit-deleted", "generation", "group-deleted", "member", "member-left"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			group, ctx := harness.Name(t), harness.Context(t)
			member := k.join(t, group, topic, c.opts...)
			for read := 0; read < 10; {
				fetches := member.PollRecords(ctx, 4)
				if err := member.CommitRecords(ctx, fetches.Records()...); err != nil || fetches.Err() != nil {
					t.Fatal(err, fetches.Err())
				}
				read += fetches.NumRecords()
			}
			member.Close()
			live := k.StartSpout(t, "offsets", "log", group, "--from", "latest", "--rewinds")
			harness.Wait(t, "the log to follow", func() bool { return strings.Contains(live.Stderr(), "Waiting") })
			k.Spout(t, "groups", "reset", group, "--all-topics", "--shift-by", "-7", "--execute")
			harness.Wait(t, "a live rewind", func() bool { return strings.Contains(live.Stdout(), "REWIND by 7, from 10") })
			k.Spout(t, "groups", "delete", group, "--execute")

			var ours, kinds []string
			var rewinds []int64
			// Another test's open transaction can hold back the end of the log.
			harness.Wait(t, "the deletion in the log", func() bool {
				ours, kinds, rewinds = nil, nil, nil
				for line := range strings.Lines(k.Spout(t, "offsets", "log", group, "--json")) {
					e := decode[loggedEvent](t, line)
					ours, kinds = append(ours, e.summary()), append(kinds, e.Kind)
					if e.Rewind {
						rewinds = append(rewinds, e.Offset)
					}
				}
				return slices.Contains(kinds, "group-deleted")
			})
			if slices.Sort(kinds); !slices.Equal(slices.Compact(kinds), c.kinds) || !slices.Equal(rewinds, []int64{3}) {
				t.Errorf("want the kinds %v and a rewind to 3, got rewinds to %v in %q", c.kinds, rewinds, ours)
			}
			kafkas := formatWithKafka(t, k, java, group)
			slices.Sort(ours)
			if slices.Sort(kafkas); !slices.Equal(ours, kafkas) {
				t.Errorf("ours:\n%q\nKafka's:\n%q", ours, kafkas)
			}
		})
	}
}

func formatWithKafka(t *testing.T, k kafka, java *javaTools, group string) []string {
	partition := decode[offsets.Location](t, k.Spout(t, "offsets", "locate", group, "--json")).Partition
	records := k.rawLog(t, partition)
	records = records[slices.IndexFunc(records, func(r *kgo.Record) bool { return strings.Contains(string(r.Key), group) }):]
	var printed string
	for _, formatter := range []string{"OffsetsMessageFormatter", "GroupMetadataMessageFormatter"} {
		printed += java.run(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", k.Bootstrap(), "--topic", offsetsTopic,
			"--partition", fmt.Sprint(partition), "--offset", fmt.Sprint(records[0].Offset), "--max-messages", fmt.Sprint(len(records)),
			"--formatter", "org.apache.kafka.tools.consumer."+formatter)
	}
	// Those two cover the record types up to 2.
	var newer []string
	for _, r := range records {
		if r.Key[1] > 2 && strings.Contains(string(r.Key), group) {
			newer = append(newer, base64.StdEncoding.EncodeToString(r.Key)+":"+base64.StdEncoding.EncodeToString(r.Value))
		}
	}
	stdout := java.run(t, "ToolDriver$AnyRecord", newer...)

	var summaries []string
	for decoder := json.NewDecoder(strings.NewReader(printed + stdout)); decoder.More(); {
		var f formatted
		if err := decoder.Decode(&f); err != nil {
			t.Fatalf("%v in %s%s", err, printed, stdout)
		}
		if summary := f.summary(); summary != "" && f.Key.Data.Group+f.Key.Data.GroupID == group {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}

// Package grouptest puts groups on an embedded broker into known states, for tests.
package grouptest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/embedded"
)

// Topic is the topic that the helpers use. It has three partitions.
const Topic = "orders"

// Cluster is an embedded cluster of two brokers with the topics "orders" and "old".
type Cluster struct {
	*embedded.Broker
	Client *kgo.Client
	Kadm   *kadm.Client

	t testing.TB
}

// Start starts a cluster for the test.
func Start(t testing.TB) *Cluster {
	t.Helper()
	broker, err := embedded.Start(embedded.Config{Brokers: 2, Topics: map[string]int32{Topic: 3, "old": 1}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	c := &Cluster{Broker: broker, t: t}
	c.Client = c.NewClient()
	c.Kadm = kadm.NewClient(c.Client)
	return c
}

// Env points commands at the cluster, and their undo files at a temporary folder.
func (c *Cluster) Env() map[string]string {
	return map[string]string{"SPOUT_BROKERS": strings.Join(c.Addrs(), ","), "SPOUT_UNDO_DIR": c.t.TempDir()}
}

// NewClient returns a client that lasts as long as the test.
func (c *Cluster) NewClient(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	c.check(err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Produce writes records to the partitions they name, in Topic unless they name another.
func (c *Cluster) Produce(records ...*kgo.Record) {
	c.t.Helper()
	for _, r := range records {
		if r.Topic == "" {
			r.Topic = Topic
		}
	}
	c.check(c.Client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// Fill writes n records. Record i has the key "k<i mod 4>" and the timestamp At(i).
func (c *Cluster) Fill(partition int32, n int) {
	c.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Partition: partition, Key: fmt.Appendf(nil, "k%d", i%4), Value: fmt.Appendf(nil, "v%d", i), Timestamp: At(i)}
	}
	c.Produce(records...)
}

// At is i minutes after the start of 2024.
func At(i int) time.Time { return time.Date(2024, 1, 1, 0, i, 0, 0, time.UTC) }

// Trim deletes a partition's records below start.
func (c *Cluster) Trim(partition int32, start int64) {
	c.t.Helper()
	var at kadm.Offsets
	at.AddOffset(Topic, partition, start, -1)
	deleted, err := c.Kadm.DeleteRecords(c.t.Context(), at)
	c.check(err)
	c.check(deleted.Error())
}

// Commit gives partition i the offset at[i], unless that is negative.
func (c *Cluster) Commit(group string, at ...int64) {
	c.t.Helper()
	for partition, offset := range at {
		if offset >= 0 {
			c.CommitRaw(group, kadm.Offset{Topic: Topic, Partition: int32(partition), At: offset, LeaderEpoch: -1})
		}
	}
}

// CommitRaw stores one commit as given.
func (c *Cluster) CommitRaw(group string, commit kadm.Offset) {
	c.t.Helper()
	var commits kadm.Offsets
	commits.Add(commit)
	c.check(c.Kadm.CommitAllOffsets(c.t.Context(), group, commits))
}

// Checkpoint commits a checkpoint as Spout would, and returns its metadata.
func (c *Cluster) Checkpoint(group string, partition int32, cp checkpoint.Checkpoint) string {
	c.t.Helper()
	topics, err := c.Kadm.ListTopics(c.t.Context(), Topic)
	c.check(err)
	encoded := checkpoint.Encode(cp, checkpoint.Scope{TopicID: topics[Topic].ID, Partition: partition}, checkpoint.DefaultLimit)
	c.CommitRaw(group, kadm.Offset{Topic: Topic, Partition: partition, At: encoded.Offset, LeaderEpoch: encoded.LeaderEpoch, Metadata: encoded.Metadata})
	return encoded.Metadata
}

// Stored returns a group's commits. A group that does not exist has none.
func (c *Cluster) Stored(group string) kadm.OffsetResponses {
	return c.Kadm.FetchManyOffsets(c.t.Context(), group)[group].Fetched
}

// Expect fails the test unless the three partitions have these offsets, with -1 for none.
func (c *Cluster) Expect(group string, want ...int64) {
	c.t.Helper()
	got, stored := []int64{-1, -1, -1}, c.Stored(group)
	for partition, o := range stored[Topic] {
		got[partition] = o.At
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("group %q has the offsets %v, want %v", group, got, want)
	}
}

// Join starts a member that reads Topic and never commits, and waits for its assignment.
func (c *Cluster) Join(group string, opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	assigned := make(chan struct{})
	done := sync.OnceFunc(func() { close(assigned) })
	member := c.NewClient(append(opts, kgo.ConsumerGroup(group), kgo.ConsumeTopics(Topic), kgo.DisableAutoCommit(), kgo.ClientID("worker"),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			if len(partitions) > 0 {
				done()
			}
		}))...)
	select {
	case <-assigned:
	case <-time.After(2 * time.Minute):
		c.t.Fatal("the member got no partitions")
	}
	return member
}

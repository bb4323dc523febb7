// Groups times spout's commands for groups against Kafka's own tool, and counts
// the requests that the lag of many groups takes. It needs a running cluster:
//
//	scripts/kafka start
//	go -C bench run ./groups -brokers localhost:9092
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/bench/internal/rig"
	"github.com/spout/spout/offsets"
)

const (
	partitions          = 12
	recordsPerPartition = 1000
)

var groupCount = flag.Int("groups", 500, "groups to create")

func main() { rig.Main(run) }

func run(ctx context.Context) (err error) {
	if *groupCount < 1 {
		return errors.New("-groups must be 1 or more")
	}
	scratch, err := os.MkdirTemp("", "spout-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	binary, err := rig.BuildCommand(ctx, scratch)
	if err != nil {
		return err
	}

	client, err := connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	topic := filepath.Base(scratch)
	groups := make([]string, *groupCount)
	for i := range groups {
		groups[i] = fmt.Sprintf("%s-%05d", topic, i)
	}
	defer func() {
		_, groupsErr := kadm.NewClient(client).DeleteGroups(ctx, groups...)
		_, topicErr := kadm.NewClient(client).DeleteTopic(ctx, topic)
		err = errors.Join(err, groupsErr, topicErr)
	}()
	if err := populate(ctx, client, topic, groups); err != nil {
		return err
	}

	spout := []string{binary, "--brokers", *rig.Brokers, "groups"}
	kafka := []string{filepath.Join(rig.Repository, "scripts", "kafka"), "tool", "kafka-consumer-groups", "--bootstrap-server", *rig.Brokers, "--timeout", "60000", "--describe"}
	fmt.Printf("%d groups on %d partitions; median (range) of %d interleaved rounds\n", len(groups), partitions, *rig.Rounds)
	if err := compare("describe one group", groups[:1], append(spout, "describe", groups[0]), append(kafka, "--group", groups[0])); err != nil {
		return err
	}
	if err := compare("lag of all groups", groups, append(spout, "list"), append(kafka, "--all-groups")); err != nil {
		return err
	}
	return errors.Join(countRequests(ctx, groups, 1), countRequests(ctx, groups, len(groups)))
}

func connect(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(rig.Seeds()...))...)
}

func commitOf(group int) int64 { return int64(group % recordsPerPartition) }

func populate(ctx context.Context, client *kgo.Client, topic string, groups []string) error {
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
		return err
	}
	records := make([]*kgo.Record, partitions*recordsPerPartition)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: make([]byte, 100)}
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	for i, group := range groups {
		var commits kadm.Offsets
		for partition := range int32(partitions) {
			commits.AddOffset(topic, partition, commitOf(i), -1)
		}
		if err := admin.CommitAllOffsets(ctx, group, commits); err != nil {
			return err
		}
	}
	return nil
}

// compare times whole processes, as a user waits for them. The first round warms caches and is not counted.
func compare(name string, groups, ours, kafkas []string) error {
	var times [2][]time.Duration
	for round := range *rig.Rounds + 1 {
		for i, command := range [][]string{ours, kafkas} {
			began := time.Now()
			out, err := exec.Command(command[0], command[1:]...).Output()
			took := time.Since(began)
			if err != nil {
				return fmt.Errorf("%q: %w", command, err)
			}
			// Kafka's tool exits 0 when it fails.
			for _, group := range groups {
				if !strings.Contains(string(out), group) || strings.Contains(string(out), "Error:") {
					return fmt.Errorf("%q did not describe %s: %.500s", command, group, out)
				}
			}
			if round > 0 {
				times[i] = append(times[i], took.Round(100*time.Microsecond))
			}
		}
	}
	var medians [2]time.Duration
	fmt.Printf("%s:\n", name)
	for i, tool := range []string{"spout", "kafka-consumer-groups"} {
		slices.Sort(times[i])
		medians[i] = times[i][*rig.Rounds/2]
		fmt.Printf("  %-22s %v (%v to %v)\n", tool, medians[i], times[i][0], times[i][*rig.Rounds-1])
	}
	fmt.Printf("  spout is %.0f times as fast\n", float64(medians[1])/float64(medians[0]))
	return nil
}

type requestCounter struct {
	sync.Mutex
	total  int
	byName map[string]int
}

func (c *requestCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	c.Lock()
	defer c.Unlock()
	c.total++
	c.byName[kmsg.NameForKey(key)]++
}

// countRequests makes the calls of "groups list" for the first n groups on a new client, and checks each lag.
func countRequests(ctx context.Context, groups []string, n int) error {
	counter := &requestCounter{byName: map[string]int{}}
	client, err := connect(kgo.WithHooks(counter))
	if err != nil {
		return err
	}
	admin := offsets.New(client)
	_, listErr := admin.List(ctx)
	described, err := admin.DescribeMany(ctx, groups[:n])
	client.Close()
	if err := errors.Join(listErr, err); err != nil {
		return err
	}
	for i, g := range described {
		if want := partitions * (recordsPerPartition - commitOf(i)); g.Lag() != want {
			return errors.Join(fmt.Errorf("%s has a lag of %d, not %d", g.Name, g.Lag(), want), g.Err)
		}
	}
	fmt.Printf("requests for the lag of %d of them: %d\n ", n, counter.total)
	for _, name := range slices.Sorted(maps.Keys(counter.byName)) {
		fmt.Printf(" %s %d", name, counter.byName[name])
	}
	fmt.Println()
	return nil
}

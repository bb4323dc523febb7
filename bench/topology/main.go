// Command topology measures a source and three steps against a plain empty handler:
//
//	go -C bench run ./topology -brokers localhost:9092
//
// Each trial is a process of its own with a new group, and trials that are
// compared take turns. Topics are deleted at the end.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/spout/spout/bench/internal/rig"
)

var records = flag.Int("records", 3_000_000, "records in the backlog; memory is also measured with four times as many")

func main() { rig.MainWithTrials(run, measure) }

func run(ctx context.Context) error {
	backlog := rig.Backlog{Records: *records, Value: rig.Noise(100), Keys: 10_000, Partitions: 8}
	return backlog.With(ctx, func(topic string) error {
		plain := trial{Name: "plain", Topic: topic, Records: int64(*records)}
		steps, wide := plain, plain
		steps.Name, steps.Topology = "topology", true
		wide.Name, wide.Topology, wide.Pending = "topology-1024-pending", true, 1024
		all, err := rig.Compare(ctx, *rig.Rounds, plain, steps, wide)
		if err != nil {
			return err
		}
		fmt.Printf("topology / plain: %s; with 1,024 pending: %s\n", rig.Spread("%.2f", all[1].Over(all[0])), rig.Spread("%.2f", all[2].Over(all[0])))

		backlog.Records *= 4
		return backlog.With(ctx, func(topic string) error {
			long := trial{Name: "topology-4x-backlog", Topology: true, Topic: topic, Records: int64(backlog.Records)}
			all, err := rig.Compare(ctx, min(*rig.Rounds, 3), steps, long)
			if err == nil {
				fmt.Printf("resident memory at four times the backlog: %+.1f%%\n", 100*(all[1].ResidentMiB()/all[0].ResidentMiB()-1))
			}
			return err
		})
	})
}

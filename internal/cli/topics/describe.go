package topics

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/spout/spout/internal/cli/cmdutil"
)

type description struct {
	Topic string `json:"topic"`
	ID    string `json:"id"`
	// Settings are those made on the topic itself.
	Settings   map[string]string `json:"settings"`
	Partitions []partition       `json:"partitions"`
}

type partition struct {
	Partition int32   `json:"partition"`
	Leader    int32   `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	InSync    []int32 `json:"in_sync"`
	// Start and End are null while the partition is offline.
	Start *int64 `json:"start"`
	End   *int64 `json:"end"`
}

func newDescribe(app *cmdutil.App) *cobra.Command {
	return &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's partitions, offsets and settings",
		Example:           "  spout topics describe orders",
		Args:              cmdutil.Args("TOPIC"),
		ValidArgsFunction: app.CompleteTopic,
		RunE: withAdmin(app, func(ctx context.Context, admin *kadm.Client, args []string) error {
			d, err := describe(ctx, app, admin, args[0])
			if err != nil {
				return err
			}
			if d.Settings, err = settings(ctx, admin, d.Topic); err != nil {
				app.Warnf("cannot read the topic's settings: %v", err)
			}
			if app.JSON {
				return app.PrintJSON(d)
			}
			return d.print(app)
		}),
	}
}

func describe(ctx context.Context, app *cmdutil.App, admin *kadm.Client, topic string) (description, error) {
	detail, err := cmdutil.Topic(ctx, admin, topic)
	if err != nil {
		return description{}, err
	}
	// An offline partition must not hide the others, so each reports for itself.
	starts, _ := admin.ListStartOffsets(ctx, topic)
	ends, _ := admin.ListEndOffsets(ctx, topic)
	d := description{Topic: topic, ID: kafkaID(detail.ID)}
	unknown := 0
	for _, p := range detail.Partitions.Sorted() {
		described := partition{
			Partition: p.Partition, Leader: p.Leader, Replicas: append([]int32{}, p.Replicas...), InSync: append([]int32{}, p.ISR...),
			Start: offsetOf(starts, p), End: offsetOf(ends, p),
		}
		if described.Start == nil || described.End == nil {
			unknown++
		}
		d.Partitions = append(d.Partitions, described)
	}
	if unknown > 0 && ctx.Err() == nil {
		app.Warnf("no leader gave the offsets of %s", cmdutil.Count(unknown, "partition"))
	}
	return d, ctx.Err()
}

// kafkaID spells a topic id as Kafka's tools do.
func kafkaID(id kadm.TopicID) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func offsetOf(listed kadm.ListedOffsets, p kadm.PartitionDetail) *int64 {
	if o, ok := listed.Lookup(p.Topic, p.Partition); ok && o.Err == nil {
		return &o.Offset
	}
	return nil
}

func settings(ctx context.Context, admin *kadm.Client, topic string) (map[string]string, error) {
	configs, err := cmdutil.TopicConfigs(ctx, admin, topic)
	if err != nil {
		return nil, err
	}
	own := map[string]string{}
	for _, c := range configs {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[c.Key] = c.MaybeValue()
		}
	}
	return own, nil
}

func (d description) print(app *cmdutil.App) error {
	app.Printf("Topic %s (id %s)", d.Topic, d.ID)
	for _, key := range slices.Sorted(maps.Keys(d.Settings)) {
		app.Printf("  %s=%s", key, d.Settings[key])
	}
	app.Printf("")
	table := app.Table("PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END")
	for _, p := range d.Partitions {
		leader := "none"
		if p.Leader >= 0 {
			leader = fmt.Sprint(p.Leader)
		}
		table.Row(p.Partition, leader, commas(p.Replicas), commas(p.InSync), optional(p.Start), optional(p.End))
	}
	return table.Flush()
}

func commas(ids []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

func optional(offset *int64) string {
	if offset == nil {
		return ""
	}
	return strconv.FormatInt(*offset, 10)
}

package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/spout/spout/internal/cli/cmdutil"
)

type deletion struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	// Records counts offsets, so compaction and transactions make it an upper bound.
	Records int64 `json:"records"`
	// Groups have committed offsets in the topic, and lose them.
	Groups   []string `json:"groups"`
	Executed bool     `json:"executed"`
}

func newDelete(app *cmdutil.App) *cobra.Command {
	var execute bool
	cmd := &cobra.Command{
		Use:               "delete TOPIC",
		Short:             "Delete a topic, after a preview",
		Long:              "Show what deleting a topic would remove, or with --execute delete it. This cannot be undone.",
		Example:           "  spout topics delete orders\n  spout topics delete orders --execute",
		Args:              cmdutil.Args("TOPIC"),
		ValidArgsFunction: app.CompleteTopic,
		RunE: withAdmin(app, func(ctx context.Context, admin *kadm.Client, args []string) error {
			d, err := preview(ctx, app, admin, args[0])
			if err != nil {
				return err
			}
			if execute {
				if resp, err := admin.DeleteTopic(ctx, d.Topic); err != nil {
					return refusal("delete", d.Topic, err, resp.ErrMessage)
				}
				d.Executed = true
			}
			return d.print(app)
		}),
	}
	cmd.Flags().BoolVar(&execute, "execute", false, "really delete the topic")
	return cmd
}

func preview(ctx context.Context, app *cmdutil.App, admin *kadm.Client, topic string) (deletion, error) {
	if slices.Contains([]string{"__consumer_offsets", "__transaction_state", "__share_group_state"}, topic) {
		return deletion{}, fmt.Errorf("topic %q is Kafka's own, and deleting it would damage the cluster", topic)
	}
	described, err := describe(ctx, app, admin, topic)
	if err != nil {
		return deletion{}, err
	}
	d := deletion{Topic: topic, Partitions: len(described.Partitions)}
	for _, p := range described.Partitions {
		if p.Start != nil && p.End != nil {
			d.Records += *p.End - *p.Start
		}
	}
	if d.Groups, err = groupsOf(ctx, admin, topic); err != nil {
		app.Warnf("more groups may use the topic: %v", err)
	}
	return d, ctx.Err()
}

// groupsOf returns the groups that it could find, even with an error.
func groupsOf(ctx context.Context, admin *kadm.Client, topic string) ([]string, error) {
	groups := []string{}
	listed, err := admin.ListGroups(ctx)
	if len(listed) == 0 {
		return groups, err
	}
	for name, offsets := range admin.FetchManyOffsets(ctx, listed.Groups()...) {
		if len(offsets.Fetched[topic]) > 0 {
			groups = append(groups, name)
		}
		// A share group, which has no such offsets, answers that it does not exist.
		if offsets.Err != nil && !errors.Is(offsets.Err, kerr.GroupIDNotFound) {
			err = offsets.Err
		}
	}
	slices.Sort(groups)
	return groups, err
}

func (d deletion) print(app *cmdutil.App) error {
	if app.JSON {
		return app.PrintJSON(d)
	}
	verb := "Would delete"
	if d.Executed {
		verb = "Deleted"
	}
	app.Printf("%s topic %s: %s and up to %s.", verb, d.Topic, cmdutil.Count(d.Partitions, "partition"), cmdutil.Count(d.Records, "record"))
	if len(d.Groups) > 0 {
		app.Printf("%s its offsets in %s: %s", verb, cmdutil.Count(len(d.Groups), "group"), strings.Join(d.Groups, ", "))
	}
	if !d.Executed {
		app.Notef("Nothing was changed. To delete it: %s", app.CommandLine("topics", "delete", d.Topic, "--execute"))
	}
	return nil
}

// Package topics is "spout topics".
package topics

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/spout/spout/internal/cli/cmdutil"
)

// timeout bounds a whole command, since each is a few requests.
const timeout = 2 * time.Minute

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topics",
		Short: "List, create, describe and delete topics",
		Example: `  spout topics list
  spout topics create orders --partitions 3`,
	}
	cmd.AddCommand(newList(app), newCreate(app), newDescribe(app), newDelete(app))
	return cmd
}

// withAdmin makes a RunE that has a connection.
func withAdmin(app *cmdutil.App, run func(context.Context, *kadm.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		client, err := app.Connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		app.WarnUnusedKeys()
		return run(ctx, kadm.NewClient(client), args)
	}
}

// refusal prefers the broker's own words, which name the setting at fault.
func refusal(action, topic string, err error, message string) error {
	if message != "" {
		return fmt.Errorf("%s topic %q: %s", action, topic, message)
	}
	return fmt.Errorf("%s topic %q: %w", action, topic, err)
}

type summary struct {
	Topic             string `json:"topic"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	Internal          bool   `json:"internal"`
}

func newList(app *cmdutil.App) *cobra.Command {
	var internal bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List topics",
		Example: "  spout topics list\n  spout topics list --internal --json",
		Args:    cmdutil.Args(),
		RunE: withAdmin(app, func(ctx context.Context, admin *kadm.Client, _ []string) error {
			details, err := admin.ListTopicsWithInternal(ctx)
			if err != nil {
				return fmt.Errorf("list topics: %w", err)
			}
			if !internal {
				details.FilterInternal()
			}
			return printList(app, details)
		}),
	}
	cmd.Flags().BoolVar(&internal, "internal", false, "include Kafka's own topics")
	return cmd
}

func printList(app *cmdutil.App, details kadm.TopicDetails) error {
	summaries := []summary{}
	table := app.Table("TOPIC", "PARTITIONS", "REPLICATION")
	for _, d := range details.Sorted() {
		if d.Err != nil {
			app.Warnf("topic %s: %v", d.Topic, d.Err)
		}
		summaries = append(summaries, summary{d.Topic, len(d.Partitions), d.Partitions.NumReplicas(), d.IsInternal})
		table.Row(d.Topic, len(d.Partitions), d.Partitions.NumReplicas())
	}
	switch {
	case app.JSON:
		return app.PrintJSON(summaries)
	case len(summaries) == 0:
		app.Notef("There are no topics.")
		return nil
	}
	return table.Flush()
}

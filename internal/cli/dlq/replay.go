package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/deadletter"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/ops"
)

type reportJSON struct {
	Executed bool `json:"executed"`
	summaryJSON
	// ToGroup is set if that group alone gets the letters.
	ToGroup         string            `json:"to_group,omitempty"`
	Destinations    []destinationJSON `json:"destinations"`
	AlreadyReplayed int64             `json:"already_replayed"`
	Unsendable      []unsendableJSON  `json:"unsendable"`
}

type destinationJSON struct {
	Topic       string `json:"topic"`
	Letters     int64  `json:"letters"`
	PlacedByKey int64  `json:"placed_by_key"`
}

type unsendableJSON struct {
	Reason    string `json:"reason"`
	Letters   int64  `json:"letters"`
	Partition int32  `json:"first_partition"`
	Offset    int64  `json:"first_offset"`
}

func newReplay(app *cmdutil.App) *cobra.Command {
	var opts deadletter.ReplayOptions
	var wait shared.Wait
	cmd := &cobra.Command{
		Use:   "replay TOPIC",
		Short: "Send dead letters again, after a preview",
		Long: `Show which dead letters would be sent again, or with --execute send them.

Each goes to the topic and partition that it came from, with its key, value and
headers. Every group that reads that topic will get it.

With --group and no --to, that group alone gets its letters, under their original
topic and key. Its running members handle them, so this needs --ops-topic. A
letter that fails again stays pending.

A letter is sent once: Kafka keeps a receipt for it, and later runs pass over it
whatever their filters. A replay that was interrupted can simply be run again.`,
		Example: `  spout dlq replay orders.dead
  spout dlq replay orders.dead --error timeout --since '2h ago' --execute
  spout dlq replay orders.dead --group billing --ops-topic spout-ops --execute
  spout dlq replay orders.dead --max 10 --to orders.test --no-receipts --execute`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			// To a script that has counted down to 0, that must not mean every letter.
			if cmd.Flags().Changed("max") && opts.Max < 1 {
				return cmdutil.Usagef("--max must be at least 1")
			}
			if opts.To != "" {
				return cmdutil.CheckTopicName(opts.To)
			}
			switch group, _ := cmd.Flags().GetString("group"); {
			case group == "":
			case opts.ByKey:
				return cmdutil.Usagef("--by-key with --group needs --to: a replay to one group keeps each record's partition")
			case app.OpsTopic == "":
				return cmdutil.Usagef("a replay to one --group needs the --ops-topic of its members; to send its letters to every reader of a topic, add --to TOPIC")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.To, "to", "", "send to this `TOPIC` instead of each letter's origin")
	app.CompleteTopicFlag(cmd, "to")
	flags.BoolVar(&opts.ByKey, "by-key", false, "choose partitions by key instead of keeping their numbers")
	flags.BoolVar(&opts.Again, "again", false, "also send letters that were replayed before")
	flags.BoolVar(&opts.NoReceipts, "no-receipts", false, "do not remember this replay")
	flags.Int64Var(&opts.Max, "max", 0, "send at most `N` letters")
	flags.BoolVar(&opts.Execute, "execute", false, "really send the letters")
	wait.AddFlag(flags)
	var place shared.Place
	place.AddFlags(cmd)
	overTopic(app, cmd, func(ctx context.Context, s *session) error {
		if opts.Filter = s.filter; opts.Filter.Group == "" || opts.To != "" {
			return s.replay(ctx, opts)
		}
		return place.WithOps(ctx, app, wait, func(client *ops.Client, _ *kgo.Client) error {
			opts.Via = client
			return s.replay(ctx, opts)
		})
	})
	flags.Lookup("group").Usage = "only failures of this consumer `GROUP`, which alone gets them unless --to is given"
	return cmd
}

func (s *session) replay(ctx context.Context, opts deadletter.ReplayOptions) error {
	stop := s.progress()
	report, err := s.queue.Replay(ctx, opts)
	stop()
	if err != nil && (!opts.Execute || report.Sent.Letters == 0) {
		return err
	}
	if printErr := s.printReport(report, opts); err == nil {
		err = printErr
	}
	switch {
	case errors.Is(err, context.Canceled) && !opts.NoReceipts && !opts.Again:
		return fmt.Errorf("interrupted after %s: run it again to send the rest", letters(report.Sent.Letters))
	case err == nil && opts.Execute && len(report.Unsendable) > 0:
		return cmdutil.ErrReported
	}
	return err
}

func (s *session) printReport(r deadletter.Report, opts deadletter.ReplayOptions) error {
	left, whom := "cannot be sent", ""
	if opts.Via != nil {
		left, whom = "still pending", fmt.Sprintf("group %q alone, as records of ", opts.Filter.Group)
	}
	for _, u := range r.Unsendable {
		s.app.Warnf("%s %s (the first is %s/%d/%d): %s", letters(u.Letters), left, s.topic, u.Partition, u.Offset, u.Reason)
	}
	if s.app.JSON {
		return s.app.PrintJSON(newReportJSON(s.topic, r, opts))
	}
	verb := "Would send"
	if opts.Execute {
		verb = "Sent"
	}
	if r.Sent.Letters == 0 {
		s.app.Printf("%s no letters.", verb)
	} else if err := printGroups(s.app, r.Sent); err != nil {
		return err
	}
	for _, d := range r.Destinations {
		s.app.Printf("%s %s to %s%s.", verb, letters(d.Letters), whom, d.Topic)
		if d.PlacedByKey > 0 && !opts.ByKey {
			s.app.Printf("Placed by key, as the original partition is unknown or missing there: %s.", letters(d.PlacedByKey))
		}
	}
	switch {
	case r.AlreadyReplayed > 0:
		s.app.Printf("Passed over %s already replayed: --again sends them too.", letters(r.AlreadyReplayed))
	case r.Sent.Letters == 0 && len(r.Unsendable) == 0:
		s.noteNothingMatched()
	}
	if !opts.Execute && r.Sent.Letters > 0 {
		s.app.Notef("Nothing was sent. To send, run it again with --execute.")
	}
	return nil
}

func newReportJSON(topic string, r deadletter.Report, opts deadletter.ReplayOptions) reportJSON {
	out := reportJSON{
		Executed: opts.Execute, summaryJSON: newSummaryJSON(topic, r.Sent), AlreadyReplayed: r.AlreadyReplayed,
		Destinations: []destinationJSON{}, Unsendable: []unsendableJSON{},
	}
	if opts.Via != nil {
		out.ToGroup = opts.Filter.Group
	}
	for _, d := range r.Destinations {
		out.Destinations = append(out.Destinations, destinationJSON(d))
	}
	for _, u := range r.Unsendable {
		out.Unsendable = append(out.Unsendable, unsendableJSON(u))
	}
	return out
}

package dlq

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/spout/spout/deadletter"
	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/recordio"
)

// maxTableRows keeps the largest groups on the screen.
const maxTableRows = 40

type summaryJSON struct {
	Topic     string      `json:"topic"`
	Letters   int64       `json:"letters"`
	Groups    []groupJSON `json:"groups"`
	Ungrouped int64       `json:"ungrouped"`
}

type groupJSON struct {
	Origin   string `json:"origin_topic"`
	Group    string `json:"group"`
	Error    string `json:"error"`
	Letters  int64  `json:"letters"`
	Replayed int64  `json:"replayed"`
	First    string `json:"first"`
	Last     string `json:"last"`
}

func newList(app *cmdutil.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list TOPIC",
		Short: "Count dead letters by error and origin",
		Long: `Count the letters of a dead-letter topic by error and origin.

Errors that differ only in numbers and ids are counted together, with * where
they differ. An error from the table can be given to --error as it is.`,
		Example: "  spout dlq list orders.dead\n  spout dlq list orders.dead --since '2h ago' --pending",
	}
	pending := addPending(cmd)
	return overTopic(app, cmd, func(ctx context.Context, s *session) error {
		s.filter.Pending = *pending
		stop := s.progress()
		summary, err := s.queue.Summarize(ctx, s.filter)
		stop()
		switch {
		case err != nil:
			return err
		case app.JSON:
			return app.PrintJSON(struct {
				summaryJSON
				Replayed int64 `json:"replayed"`
			}{newSummaryJSON(s.topic, summary), summary.Replayed})
		case summary.Letters == 0:
			s.noteNothingMatched()
			return nil
		}
		err = printGroups(app, summary)
		app.Printf("%s, %d replayed.", letters(summary.Letters), summary.Replayed)
		return err
	})
}

func addPending(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("pending", false, "only letters that have not been replayed")
}

func newSummaryJSON(topic string, s deadletter.Summary) summaryJSON {
	out := summaryJSON{Topic: topic, Letters: s.Letters, Ungrouped: s.Ungrouped, Groups: make([]groupJSON, len(s.Groups))}
	for i, g := range s.Groups {
		out.Groups[i] = groupJSON{g.Topic, g.Group, g.Error, g.Letters, g.Replayed, recordio.FormatTimestamp(g.First), recordio.FormatTimestamp(g.Last)}
	}
	return out
}

func printGroups(app *cmdutil.App, s deadletter.Summary) error {
	table := app.Table("LETTERS", "REPLAYED", "ORIGIN", "GROUP", "FIRST", "LAST", "ERROR")
	rest := s.Letters
	for _, g := range s.Groups[:min(len(s.Groups), maxTableRows)] {
		table.Row(g.Letters, g.Replayed, g.Topic, g.Group, toSecond(g.First), toSecond(g.Last), g.Error)
		rest -= g.Letters
	}
	if rest > 0 {
		table.Row(rest, "", "", "", "", "", "(other errors: narrow the filter, or use --json)")
	}
	return table.Flush()
}

func toSecond(t time.Time) string {
	if t.UnixMilli() < 0 {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

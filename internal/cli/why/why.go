// Package why is "spout why".
package why

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// New returns the command.
func New(app *cmdutil.App) *cobra.Command {
	var named []string
	var place shared.Place
	cmd := &cobra.Command{
		Use:   "why GROUP",
		Short: "Say why a group is behind, and what to do about it",
		Long: `Say why a group is behind: it has no members, is rebalancing, is out of range,
waits on an open transaction, or simply has a backlog. For a Spout group, show
each failing record with its key, attempts, error and value.

With --ops-topic it adds what only the members know: records that hang in their
handler, whole errors, an open breaker, and which process owns each partition.

This reads Kafka and --store, and changes nothing. The safest fix comes first, and
a suggested command that changes offsets shows a preview until you add --execute.`,
		Example: `  spout why billing
  spout why billing --ops-topic spout-ops --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			group, err := shared.OneGroup(args, named)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			return place.WithOps(ctx, app, 0, func(client *ops.Client, kafka *kgo.Client) error {
				d, err := client.Admin().Why(ctx, group)
				if err != nil {
					return err
				}
				r := report{app: app, place: place, Diagnosis: d}
				r.hearMembers(ctx, client)
				r.addOwnersFindings()
				r.readMissingRecords(ctx, kafka)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				if r.ReadErr != nil {
					app.Warnf("some keys and values are missing: %s", r.ReadErr)
				}
				if app.JSON {
					return app.PrintJSON(r.json())
				}
				return r.print()
			})
		},
	}
	shared.GroupFlag(cmd, app, &named, "the `GROUP`, in place of the argument")
	place.AddFlags(cmd)
	return cmd
}

type report struct {
	app   *cmdutil.App
	place shared.Place
	offsets.Diagnosis
	// owners has the partitions that a member reports on in the ops topic.
	owners map[offsets.TopicPartition]owner
}

func (r report) print() error {
	g := r.Group
	headline := fmt.Sprintf("Group %q is %s with %s", g.Name, g.State, cmdutil.Count(len(g.Members), "member"))
	if g.Lag() != offsets.None {
		headline += " and a lag of " + cmdutil.Count(g.Lag(), "record")
	}
	if g.Unfinished() != offsets.None && g.Lag() > 0 {
		headline += fmt.Sprintf(", of which %d unfinished", g.Unfinished())
	}
	r.app.Printf("%s.", headline)
	if len(r.Findings) == 0 {
		r.app.Printf("It has caught up: nothing holds it back.")
		return nil
	}
	r.printPause(r.with(causePaused))
	for _, f := range r.Findings {
		if f.Cause == offsets.CauseBehind || f.Cause == causePaused {
			continue
		}
		r.app.Printf("")
		r.app.Printf("%s", r.explain(f))
		for _, record := range f.Records {
			shared.PrintRecord(r.app, record, g.At, r.ReadErr == nil)
			if stuck, _ := r.stuck(f.Partition, record.Offset); f.Cause == causeHung {
				r.app.Printf("    hung:    in its handler for %s", shared.Span(stuck.Age))
			} else if stuck.Running {
				r.app.Printf("    now:     its handler is running")
			}
		}
		if more := f.Failing - len(f.Records); more > 0 {
			r.app.Printf("  and %d more", more)
		}
		r.printOwner(f)
	}
	if err := r.printBacklog(r.with(offsets.CauseBehind)); err != nil {
		return err
	}
	for _, fix := range r.fixes() {
		r.app.Printf("")
		r.app.Printf("%s", fix.Advice)
		r.app.Printf("  %s", fix.Command)
	}
	return nil
}

// printPause has one sentence for all, since a pause often covers the whole group.
func (r report) printPause(findings []offsets.Finding) {
	if len(findings) == 0 {
		return
	}
	var partitions []offsets.TopicPartition
	var records int64
	for _, f := range findings {
		partitions, records = append(partitions, f.Partition.TopicPartition), records+max(waiting(f.Partition), 0)
	}
	r.app.Printf("")
	r.app.Printf("It is paused in %s, with %s waiting.", strings.Join(shared.Selections(partitions), " and "), cmdutil.Count(records, "record"))
}

func (r report) printOwner(f offsets.Finding) {
	if f.Partition == nil {
		return
	}
	if m := r.owners[f.Partition.TopicPartition].member; m != nil {
		r.app.Printf("  owner: %s on %s, pid %d, with %d of %d slots busy", m.ID, m.Host, m.PID, m.Running, m.Concurrency)
	}
}

// printBacklog gives a row to each partition that is only behind, since there may be hundreds.
func (r report) printBacklog(findings []offsets.Finding) error {
	if len(findings) == 0 {
		return nil
	}
	r.app.Printf("")
	r.app.Printf("Simply behind, with no failure on record (the first record that waits is shown):")
	table := r.app.Table("  PARTITION", "WAITING", "OFFSET", "AGE", "BLOCKS", "KEY", "VALUE")
	for _, f := range findings {
		row := []any{"  " + f.Partition.Label(), waiting(f.Partition), f.Partition.Offset, "", "", "", ""}
		for _, w := range f.Records {
			row = append(row[:2], w.Offset, r.age(w.Timestamp), blocks(w), shared.Datum(w.Key, shared.KeyWidth/2, "(none)"), shared.Datum(w.Value, shared.ValueWidth/2, "(tombstone)"))
		}
		table.Row(row...)
	}
	return table.Flush()
}

func blocks(w offsets.WaitingRecord) string {
	if w.Behind == 0 {
		return ""
	}
	return fmt.Sprint(w.Behind)
}

func waiting(p *offsets.Partition) int64 {
	if p.Unfinished != offsets.None {
		return p.Unfinished
	}
	return p.Lag
}

func (r report) age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return shared.Span(r.Group.At.Sub(t))
}

func (r report) explain(f offsets.Finding) string {
	p := f.Partition
	switch f.Cause {
	case offsets.CauseNoMembers:
		return "It has no members: nothing is consuming, unless a client assigns itself partitions."
	case offsets.CauseRebalancing:
		return "It is rebalancing: partitions that change hands are not read until that ends."
	case offsets.CauseOffline:
		return fmt.Sprintf("The lag of %s is unknown: %s.", p.Label(), f.Err)
	case offsets.CauseOutOfRange:
		if p.Offset > p.End {
			return fmt.Sprintf("%s is out of range: the commit is %d, but the log ends at %d. The log was cut short, or the commit is wrong.", p.Label(), p.Offset, p.End)
		}
		return fmt.Sprintf("%s is out of range: the commit is %d, but the log starts at %d. The %s in between can no longer be read.",
			p.Label(), p.Offset, p.Start, cmdutil.Count(p.Start-p.Offset, "offset"))
	case offsets.CauseFailing:
		return fmt.Sprintf("%s is held back by %s (%d unfinished, lag %d):", p.Label(), cmdutil.Count(f.Failing, "failing record"), p.Unfinished, p.Lag)
	case causeHung:
		return fmt.Sprintf("%s is held back by %s (%d unfinished, lag %d):", p.Label(), cmdutil.Count(len(f.Records), "hung record"), waiting(p), p.Lag)
	case causeParked:
		return fmt.Sprintf("%s has %s (%d unfinished, lag %d):", p.Label(), cmdutil.Count(len(f.Records), "parked dead letter"), waiting(p), p.Lag)
	case causePaused:
		return fmt.Sprintf("%s is paused, with %s waiting.", p.Label(), cmdutil.Count(waiting(p), "record"))
	case causeOutage:
		return fmt.Sprintf("%s waits out an outage: its breaker is open, so only probes are sent and no attempt is spent.", p.Label())
	case causeUnread:
		return fmt.Sprintf("%s is not being read: %s.", p.Label(), f.Err)
	case offsets.CauseOpenTransaction:
		return fmt.Sprintf("%s waits on an open transaction at offset %d%s. A reader of committed records cannot see the %s from there on.",
			p.Label(), p.StableEnd, r.describeTransaction(f.Transaction), cmdutil.Count(p.End-p.StableEnd, "record"))
	case offsets.CauseUnassigned:
		return fmt.Sprintf("%s has %s waiting, but no member is assigned to it.", p.Label(), cmdutil.Count(waiting(p), "record"))
	case offsets.CauseBadCheckpoint:
		return fmt.Sprintf("%s: %s. A restart reads everything from offset %d on.", p.Label(), f.Err, p.Offset)
	case offsets.CauseFullCheckpoint:
		if !r.place.URL.IsKafka() {
			return p.Label() + " has a full checkpoint: fewer records are unfinished than it shows, and a restart would repeat some."
		}
		return fmt.Sprintf("%s has a full checkpoint: fewer records are unfinished than it shows, and a restart would repeat some. "+
			"Raising the brokers' offset.metadata.max.bytes gives it room.", p.Label())
	case offsets.CauseNoCommit:
		if !r.place.URL.IsKafka() {
			return fmt.Sprintf("%s has no checkpoint in the store, so its lag is unknown. The log has %s.", p.Label(), cmdutil.Count(p.End-p.Start, "record"))
		}
		return fmt.Sprintf("%s is assigned but has no commit, so its lag is unknown. The log has %s.", p.Label(), cmdutil.Count(p.End-p.Start, "record"))
	case offsets.CauseOnlyMarkers:
		return fmt.Sprintf("%s has nothing left to read: its lag of %d is transaction markers and aborted records.", p.Label(), p.Lag)
	}
	return fmt.Sprintf("%s is behind by %s.", p.Label(), cmdutil.Count(waiting(p), "record"))
}

func (r report) describeTransaction(t *offsets.Transaction) string {
	if t == nil {
		return ""
	}
	text := fmt.Sprintf("producer %d", t.ProducerID)
	if t.ID != "" {
		text = fmt.Sprintf("transactional.id %q", t.ID)
	}
	if !t.LastWrite.IsZero() {
		text += ", last write " + r.age(t.LastWrite) + " ago"
	}
	return " (" + text + ")"
}

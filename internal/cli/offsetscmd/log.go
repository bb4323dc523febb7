package offsetscmd

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/spout/spout/internal/cli/cmdutil"
	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

type logPrinter struct {
	app         *cmdutil.App
	options     offsets.LogOptions
	scope       []offsets.Selection
	onlyRewinds bool
}

func newLog(app *cmdutil.App) *cobra.Command {
	var named, topics []string
	var from string
	p := &logPrinter{app: app}
	cmd := &cobra.Command{
		Use:   "log [GROUP]",
		Short: "Decode the commits and rebalances in __consumer_offsets",
		Long: `Decode __consumer_offsets, for one group or all: commits, deletions, rebalances,
and members that come and go. A commit that moves backwards is marked REWIND.

It prints the history and ends, unless it follows. Kafka compacts the topic, so
older history has only the last commit of each partition. --json prints JSON Lines.`,
		Example: `  spout offsets log billing
  spout offsets log billing --from latest
  spout offsets log --rewinds --from "24h ago"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var err error
			if len(args)+len(named) > 0 {
				if p.options.Group, err = shared.OneGroup(args, named); err != nil {
					return err
				}
			}
			if p.scope, err = shared.ParseScope(topics); err != nil {
				return err
			}
			if err := p.startFrom(from); err != nil {
				return err
			}
			return shared.WithAdmin(cmd.Context(), app, func(admin *offsets.Admin) error { return p.run(cmd.Context(), admin) })
		},
	}
	shared.GroupFlag(cmd, app, &named, "the `GROUP`, in place of the argument")
	cmd.Flags().StringVar(&from, "from", "earliest", "`START` at earliest, a time, or latest, which implies --follow")
	cmd.Flags().BoolVarP(&p.options.Follow, "follow", "f", false, "wait for new events until interrupted")
	cmd.Flags().StringArrayVar(&topics, "topic", nil, "only commits on this `TOPIC` or TOPIC:0,1,2; repeatable")
	app.CompleteTopicFlag(cmd, "topic")
	cmd.Flags().BoolVar(&p.onlyRewinds, "rewinds", false, "only commits that move backwards")
	return cmd
}

func (p *logPrinter) startFrom(from string) error {
	switch strings.ToLower(from) {
	case "earliest":
	case "latest":
		p.options.SkipHistory, p.options.Follow = true, true
	default:
		var err error
		if p.options.Since, err = p.app.ParseTime("from", from); err != nil {
			return cmdutil.Usagef("--from takes earliest, latest or a time: %w", err)
		}
	}
	return nil
}

func (p *logPrinter) run(ctx context.Context, admin *offsets.Admin) error {
	out := bufio.NewWriter(p.app.Out)
	var read atomic.Int64
	stopProgress := func() {}
	// On a terminal the events themselves show progress, unless most are left out.
	if !p.options.Follow && (!p.app.OutIsTerminal() || p.onlyRewinds || !p.options.Since.IsZero()) {
		stopProgress = p.app.Progress(func() string { return "read " + cmdutil.Count(read.Load(), "record") })
		defer stopProgress()
	}
	p.options.Logger = p.app.Log
	p.options.Progress = func(records int64) {
		if read.Store(records); records == 0 && p.options.SkipHistory {
			p.app.Notef("Waiting for new events.")
		}
		_ = out.Flush() // a failure stays in out, for the next write to report
	}
	var events, rewinds int
	for e, err := range admin.Log(ctx, p.options) {
		if err != nil {
			if p.options.Follow && ctx.Err() != nil {
				break
			}
			return cmp.Or(out.Flush(), err)
		}
		if p.onlyRewinds && !e.Rewind() || !shared.InScope(p.scope, e.TopicPartition) {
			continue
		}
		if p.app.OutIsTerminal() {
			stopProgress()
		}
		if events++; e.Rewind() {
			rewinds++
		}
		if err := p.print(out, e); err != nil {
			return err
		}
	}
	stopProgress()
	if err := out.Flush(); err != nil {
		return err
	}
	p.app.Notef("%s, %s.", cmdutil.Count(events, "event"), cmdutil.Count(rewinds, "rewind"))
	return nil
}

const millisecondsUTC = "2006-01-02T15:04:05.000Z"

func (p *logPrinter) print(out io.Writer, e offsets.Event) error {
	if p.app.JSON {
		return cmdutil.WriteJSONLine(out, newEventJSON(e))
	}
	line := fmt.Sprintf("%s  %s  %-14s  %s", e.Time.UTC().Format(millisecondsUTC), cmp.Or(e.Group, "-"), e.Kind, detail(e))
	_, err := fmt.Fprintln(out, cmdutil.Safe(strings.TrimRight(line, " ")))
	return err
}

func detail(e offsets.Event) string {
	switch e.Kind {
	case offsets.EventCommit:
		text := fmt.Sprintf("%s  %d", e.Label(), e.Offset)
		switch {
		case e.Rewind():
			return text + fmt.Sprintf("  REWIND by %d, from %d", e.Previous-e.Offset, e.Previous)
		case e.Previous != offsets.None:
			return text + fmt.Sprintf("  +%d", e.Offset-e.Previous)
		}
		return text
	case offsets.EventCommitDeleted:
		return e.Label()
	case offsets.EventGeneration:
		if e.Type != "classic" {
			return fmt.Sprintf("epoch %d", e.Generation)
		}
		parts := []string{fmt.Sprint(e.Generation), cmdutil.Count(len(e.Members), "member")}
		for _, m := range e.Members {
			parts = append(parts, fmt.Sprintf("%s on %s [%s]", m.ID, shared.Host(m), strings.Join(shared.Selections(m.Assignment), " ")))
		}
		return strings.Join(parts, "  ")
	case offsets.EventMember:
		m := e.Members[0]
		return fmt.Sprintf("%s (%s) on %s [%s]", m.ID, m.ClientID, shared.Host(m), strings.Join(m.Topics, " "))
	case offsets.EventMemberLeft:
		return e.Members[0].ID
	case offsets.EventUnreadable:
		return fmt.Sprintf("record %d of partition %d: %s", e.LogOffset, e.LogPartition, e.Err)
	}
	return e.Type
}

type eventJSON struct {
	Kind         offsets.EventKind `json:"kind"`
	Time         time.Time         `json:"time"`
	Group        string            `json:"group"`
	LogPartition int32             `json:"log_partition"`
	LogOffset    int64             `json:"log_offset"`
	*offsets.TopicPartition
	Offset      *int64           `json:"offset,omitempty"`
	LeaderEpoch *int32           `json:"leader_epoch,omitempty"`
	Metadata    string           `json:"metadata,omitempty"`
	Previous    *int64           `json:"previous,omitempty"`
	Rewind      bool             `json:"rewind,omitempty"`
	Type        string           `json:"type,omitempty"`
	Generation  *int32           `json:"generation,omitempty"`
	Assignor    string           `json:"assignor,omitempty"`
	Leader      string           `json:"leader,omitempty"`
	Members     []offsets.Member `json:"members,omitempty"`
	Error       string           `json:"error,omitempty"`
}

func newEventJSON(e offsets.Event) eventJSON {
	view := eventJSON{
		Kind: e.Kind, Time: e.Time.UTC(), Group: e.Group, LogPartition: e.LogPartition, LogOffset: e.LogOffset,
		Offset: shared.Nullable(e.Offset), LeaderEpoch: shared.Nullable(e.LeaderEpoch), Metadata: e.Metadata,
		Previous: shared.Nullable(e.Previous), Rewind: e.Rewind(),
		Type: e.Type, Assignor: e.Assignor, Leader: e.Leader, Members: e.Members, Error: shared.ErrorText(e.Err),
	}
	if e.Topic != "" {
		view.TopicPartition = &e.TopicPartition
	}
	if e.Kind == offsets.EventGeneration {
		view.Generation = &e.Generation
	}
	return view
}

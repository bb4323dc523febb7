package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spout/spout/deadletter"
)

// letters returns the dead letters that a request chooses.
func (q request) letters() deadletter.Filter {
	filter := deadletter.Filter{Error: q.Error, Topic: q.OriginTopic, Group: q.OriginGroup}
	if q.Partition != nil {
		filter.Partitions = []int32{*q.Partition}
	}
	if q.Offset != nil {
		filter.Offsets = []int64{*q.Offset}
	}
	return filter
}

func (c *console) previewReplay(ctx context.Context, q request) (preview, error) {
	opts, report, err := c.planReplay(ctx, q)
	if err != nil {
		return preview{}, err
	}
	p := preview{Summary: "There is nothing to replay.", Warnings: leftOut(report)}
	if report.Sent.Letters == 0 {
		return p, nil
	}
	if letters := count(report.Sent.Letters, "dead letter"); opts.Via != nil {
		p.Summary = fmt.Sprintf("Hands %s to %s alone. No other group sees a replay.", letters, opts.Filter.Group)
	} else {
		p.Summary = fmt.Sprintf("Sends %s to %s.", letters, destinations(report))
		p.Warnings = append(p.Warnings, "Every group that reads there gets them again.")
	}
	p.Columns, p.Command = []string{"Error", "From", "Group", "Letters"}, c.replayCommand(q.Topic, opts, report)
	var last time.Time
	for _, g := range report.Sent.Groups {
		p.addRow(g.Error, g.Topic, g.Group, number(g.Letters))
		if g.Last.After(last) {
			last = g.Last
		}
	}

	// Letters that come after the preview are not part of it.
	opts.Execute, opts.Max = true, report.Sent.Letters
	if report.Sent.Ungrouped == 0 {
		opts.Filter.Until = last.Add(time.Nanosecond)
	}
	p.execute = func(ctx context.Context) (outcome, error) {
		report, err := c.replay(ctx, q.Topic, opts)
		sent := count(report.Sent.Letters, "dead letter")
		if err != nil {
			return outcome{}, fmt.Errorf("the replay stopped after %s, and another carries on from there: %w", sent, err)
		}
		return outcome{Summary: "Replayed " + sent + ".", Warnings: leftOut(report), Partial: report.Sent.Letters < opts.Max}, nil
	}
	return p, nil
}

// planReplay spares the other groups if the letters are all of one whose members take commands.
func (c *console) planReplay(ctx context.Context, q request) (deadletter.ReplayOptions, deadletter.Report, error) {
	opts := deadletter.ReplayOptions{Filter: q.letters()}
	report, err := c.replay(ctx, q.Topic, opts)
	if err != nil || report.Sent.Letters == 0 {
		return opts, report, err
	}
	group := report.Sent.Groups[0].Group
	mixed := report.Sent.Ungrouped > 0 || slices.ContainsFunc(report.Sent.Groups, func(g deadletter.Group) bool { return g.Group != group })
	if mixed && q.OriginGroup == "" {
		return opts, report, nil
	}
	if live, err := c.reports(ctx, group); err != nil || !live {
		return opts, report, err
	}
	opts.Filter.Group, opts.Via = group, c.ops
	report, err = c.replay(ctx, q.Topic, opts)
	return opts, report, err
}

// replayCommand is empty if no one command does the same.
func (c *console) replayCommand(topic string, opts deadletter.ReplayOptions, report deadletter.Report) string {
	args, filter := []string{"dlq", "replay", topic}, opts.Filter
	for _, flag := range [][2]string{{"--error=", filter.Error}, {"--origin=", filter.Topic}, {"--group=", filter.Group}} {
		if flag[1] != "" {
			args = append(args, flag[0]+flag[1])
		}
	}
	if len(filter.Partitions) > 0 {
		args = append(args, fmt.Sprint("--partition=", filter.Partitions[0]))
	}
	if len(filter.Offsets) > 0 {
		args = append(args, fmt.Sprint("--offset=", filter.Offsets[0]))
	}
	if filter.Group != "" && opts.Via == nil {
		if len(report.Destinations) > 1 {
			return ""
		}
		args = append(args, "--to="+report.Destinations[0].Topic)
	}
	if c.cfg.ReceiptsTopic != deadletter.DefaultReceiptsTopic {
		args = append(args, "--receipts-topic="+c.cfg.ReceiptsTopic)
	}
	return c.command(append(args, "--execute")...)
}

func (c *console) replay(ctx context.Context, topic string, opts deadletter.ReplayOptions) (deadletter.Report, error) {
	queue, err := c.openQueue(ctx, topic)
	if err != nil {
		return deadletter.Report{}, err
	}
	defer queue.Close()
	return queue.Replay(ctx, opts)
}

func destinations(report deadletter.Report) string {
	topics := make([]string, len(report.Destinations))
	for i, d := range report.Destinations {
		topics[i] = d.Topic
	}
	return shorten(strings.Join(topics, ", "), mostFieldBytes)
}

func leftOut(report deadletter.Report) []string {
	var notes []string
	if report.AlreadyReplayed > 0 {
		notes = append(notes, fmt.Sprintf("Left out: %s replayed before.", count(report.AlreadyReplayed, "letter")))
	}
	for _, u := range report.Unsendable[:min(len(report.Unsendable), mostNotes)] {
		notes = append(notes, fmt.Sprintf("Still pending: %s: %s.", count(u.Letters, "letter"), u.Reason))
	}
	return notes
}

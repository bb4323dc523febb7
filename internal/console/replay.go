package console

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spout/spout/deadletter"
)

// letters returns the dead letters that a request chooses, and the flags that say the same.
func (q request) letters() (deadletter.Filter, []string) {
	filter := deadletter.Filter{Error: q.Error, Topic: q.OriginTopic, Group: q.OriginGroup}
	var flags []string
	for _, flag := range [][2]string{{"--error=", q.Error}, {"--origin=", q.OriginTopic}, {"--group=", q.OriginGroup}} {
		if flag[1] != "" {
			flags = append(flags, flag[0]+flag[1])
		}
	}
	if q.Partition != nil {
		filter.Partitions, flags = []int32{*q.Partition}, append(flags, fmt.Sprint("--partition=", *q.Partition))
	}
	if q.Offset != nil {
		filter.Offsets, flags = []int64{*q.Offset}, append(flags, fmt.Sprint("--offset=", *q.Offset))
	}
	return filter, flags
}

func (c *console) previewReplay(ctx context.Context, q request) (preview, error) {
	filter, flags := q.letters()
	opts := deadletter.ReplayOptions{Filter: filter}
	report, err := c.replay(ctx, q.Topic, opts)
	if err != nil {
		return preview{}, err
	}
	p := preview{Summary: "There is nothing to replay.", Warnings: leftOut(report)}
	if report.Sent.Letters == 0 {
		return p, nil
	}
	p.Summary = fmt.Sprintf("Sends %s to %s.", count(report.Sent.Letters, "dead letter"), destinations(report))
	p.Warnings = append(p.Warnings, "Every group that reads there gets them again.")
	p.Columns = []string{"Error", "From", "Group", "Letters"}
	var last time.Time
	for _, g := range report.Sent.Groups {
		p.addRow(g.Error, g.Topic, g.Group, number(g.Letters))
		if g.Last.After(last) {
			last = g.Last
		}
	}
	if c.cfg.ReceiptsTopic != deadletter.DefaultReceiptsTopic {
		flags = append(flags, "--receipts-topic="+c.cfg.ReceiptsTopic)
	}
	p.Command = c.command(append(append([]string{"dlq", "replay", q.Topic}, flags...), "--execute")...)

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
		return outcome{Summary: "Replayed " + sent + ".", Warnings: leftOut(report)}, nil
	}
	return p, nil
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
		notes = append(notes, fmt.Sprintf("Left out: %s that cannot be sent: %s.", count(u.Letters, "letter"), u.Reason))
	}
	return notes
}

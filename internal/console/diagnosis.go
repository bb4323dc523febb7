package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/offsets"
)

const (
	mostStuck = 20
	mostNotes = 20
)

// stuckView is a record that holds its partition back.
type stuckView struct {
	offsets.TopicPartition
	Offset int64 `json:"offset"`
	// Reason is "failing", "hung", or "stalled" for the first that waits in a partition that does not move.
	Reason   string  `json:"reason"`
	Error    string  `json:"error,omitempty"`
	Attempts int     `json:"attempts"`
	Seconds  float64 `json:"seconds"`
	// Behind is about how many later records of its key wait for it.
	Behind int64  `json:"behind"`
	Member string `json:"member,omitempty"`
	// Record is null if it has not been read.
	Record *recordView `json:"record"`
}

type diagnosisView struct {
	// Stuck are the longest stuck.
	Stuck []stuckView `json:"stuck"`
	// Notes are the other things that are wrong, in words.
	Notes []string `json:"notes"`
}

// diagnose takes what is stuck from the survey, which is fresh, and only keys,
// values and notes from the diagnosis, which fetches records and so is made less often.
func (c *console) diagnose(ctx context.Context, w *watched) diagnosisView {
	view := diagnosisView{Stuck: w.stuckViews(), Notes: []string{}}
	if w.Err != nil {
		return view
	}
	var version strings.Builder
	version.WriteString(w.State)
	for _, s := range view.Stuck {
		fmt.Fprint(&version, " ", s.Label(), "@", s.Offset)
	}
	read, err := c.diagnoses.get(ctx, w.Name, version.String(), func(ctx context.Context) (offsets.Diagnosis, error) { return c.admin.Why(ctx, w.Name) })
	if err == nil && len(view.Stuck) > 0 {
		err = read.value.ReadErr
	}
	if err != nil {
		view.Notes = append(view.Notes, "Some records could not be read: "+explain(err))
	}
	for _, f := range read.value.Findings {
		if note := noteOf(f); note != "" && len(view.Notes) < mostNotes {
			view.Notes = append(view.Notes, note)
		}
		for _, r := range f.Records {
			i := slices.IndexFunc(view.Stuck, func(s stuckView) bool { return s.TopicPartition == f.Partition.TopicPartition && s.Offset == r.Offset })
			if i >= 0 && r.Found {
				view.Stuck[i].Behind, view.Stuck[i].Record = r.Behind, c.waitingRecordView(ctx, f.Partition.TopicPartition, r)
			}
		}
	}
	return view
}

func (w *watched) stuckViews() []stuckView {
	views := []stuckView{}
	for _, p := range w.Partitions {
		add := func(s stuckView, since time.Time) {
			s.TopicPartition, s.Seconds = p.TopicPartition, max(w.At.Sub(since), 0).Round(time.Second).Seconds()
			if p.Owner != nil {
				s.Member = p.Owner.ID
			}
			views = append(views, s)
		}
		stuck := w.stuck(p)
		for _, r := range stuck {
			add(stuckView{Offset: r.Offset, Reason: "failing", Error: r.Error, Attempts: r.Attempts}, r.FirstFailure)
		}
		if len(stuck) == 0 && w.stalled(p) {
			add(stuckView{Offset: p.Offset, Reason: "stalled"}, w.waiting[p.TopicPartition].since)
		}
	}
	slices.SortStableFunc(views, func(x, y stuckView) int { return int(y.Seconds - x.Seconds) })
	return views[:min(len(views), mostStuck)]
}

func (c *console) waitingRecordView(ctx context.Context, tp offsets.TopicPartition, r offsets.WaitingRecord) *recordView {
	record := &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}
	if len(r.Value) == r.Size {
		return new(newRecordView(c.decode(ctx, record)))
	}
	// The start of a value cannot be decoded.
	view := newRecordView(record, nil)
	view.Value = newDatum(r.Value, r.Size, mostValueBytes)
	return &view
}

// noteOf is empty for a cause that the page shows in another way.
func noteOf(f offsets.Finding) string {
	p := f.Partition
	switch f.Cause {
	case offsets.CauseOffline:
		return fmt.Sprintf("%s cannot be read: %s", p.Label(), explain(f.Err))
	case offsets.CauseOutOfRange:
		if p.Offset > p.End {
			return fmt.Sprintf("%s: the commit, %d, is past the end of the log at %d. The log was cut, or the topic was created anew.", p.Label(), p.Offset, p.End)
		}
		return fmt.Sprintf("%s: the commit is %d but the log starts at %d. The records in between were deleted before the group committed them.", p.Label(), p.Offset, p.Start)
	case offsets.CauseOpenTransaction:
		who := "a producer"
		if t := f.Transaction; t != nil && t.ID != "" {
			who = fmt.Sprintf("the producer %.200q", t.ID)
		}
		return fmt.Sprintf("%s waits at offset %d for a transaction that %s has left open.", p.Label(), p.StableEnd, who)
	case offsets.CauseUnassigned:
		return p.Label() + " has records waiting, but no member reads it."
	case offsets.CauseBadCheckpoint:
		return fmt.Sprintf("%s: the checkpoint is ignored, and the plain offset stands: %s", p.Label(), explain(f.Err))
	case offsets.CauseFullCheckpoint:
		return p.Label() + ": the checkpoint is full, so a restart would repeat some finished records."
	case offsets.CauseNoCommit:
		return p.Label() + " has records but no commit yet, so its lag is unknown."
	case offsets.CauseOnlyMarkers:
		return p.Label() + ": its lag is only transaction markers and aborted records. Nothing waits."
	}
	return ""
}

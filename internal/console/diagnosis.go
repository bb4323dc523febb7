package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spout/spout/offsets"
)

const mostNotes = 20

type diagnosisView struct {
	// Stuck are the longest stuck.
	Stuck []stuckView `json:"stuck"`
	// Notes are the other things that are wrong, in words.
	Notes []string `json:"notes"`
}

// diagnose takes what is stuck from the survey, which is fresh, and only notes and
// missing counts from the diagnosis, which fetches records and so is made less often.
func (c *console) diagnose(ctx context.Context, w *watched) diagnosisView {
	view := diagnosisView{Stuck: w.stuckViews(), Notes: []string{}}
	if w.Err != nil {
		return view
	}
	read, err := c.diagnoses.get(ctx, w.Name, w.State, func(ctx context.Context) (offsets.Diagnosis, error) { return c.admin.Why(ctx, w.Name) })
	if err = cmp.Or(err, c.addRecords(ctx, w.Name, view.Stuck)); err != nil {
		view.Notes = append(view.Notes, "Some records could not be read: "+explain(err))
	}
	for _, f := range read.value.Findings {
		if note := noteOf(f); note != "" && len(view.Notes) < mostNotes {
			view.Notes = append(view.Notes, note)
		}
		for _, r := range f.Records {
			i := slices.IndexFunc(view.Stuck, func(s stuckView) bool { return s.place() == place{f.Partition.TopicPartition, r.Offset} })
			if i >= 0 && view.Stuck[i].Behind == 0 {
				view.Stuck[i].Behind = r.Behind
			}
		}
	}
	return view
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

package why

import (
	"strings"
	"time"

	"github.com/spout/spout/internal/cli/groups/shared"
	"github.com/spout/spout/offsets"
)

type reportJSON struct {
	Group      string        `json:"group"`
	State      string        `json:"state"`
	Members    int           `json:"members"`
	Lag        *int64        `json:"lag"`
	Unfinished *int64        `json:"unfinished"`
	Findings   []findingJSON `json:"findings"`
	Fixes      []fix         `json:"fixes"`
}

type findingJSON struct {
	Cause   offsets.Cause `json:"cause"`
	Message string        `json:"message"`
	*offsets.TopicPartition
	Committed   *int64               `json:"committed,omitempty"`
	Lag         *int64               `json:"lag,omitempty"`
	Unfinished  *int64               `json:"unfinished,omitempty"`
	Owner       *ownerJSON           `json:"owner,omitempty"`
	Failing     int                  `json:"failing,omitempty"`
	Records     []recordJSON         `json:"records,omitempty"`
	Transaction *offsets.Transaction `json:"transaction,omitempty"`
}

// recordJSON adds what only the record's owner knows.
type recordJSON struct {
	shared.RecordJSON
	// Age is how long it has been hung or failing.
	Age     float64 `json:"age_seconds,omitempty"`
	Running bool    `json:"running,omitempty"`
}

type ownerJSON struct {
	ID   string    `json:"id"`
	Host string    `json:"host"`
	PID  int       `json:"pid"`
	At   time.Time `json:"reported_at"`
}

func (r report) json() reportJSON {
	g := r.Group
	view := reportJSON{
		Group: g.Name, State: g.State, Members: len(g.Members), Lag: shared.Nullable(g.Lag()), Unfinished: shared.Nullable(g.Unfinished()),
		Findings: []findingJSON{}, Fixes: append([]fix{}, r.fixes()...),
	}
	for _, f := range r.Findings {
		finding := findingJSON{Cause: f.Cause, Message: strings.TrimSuffix(r.explain(f), ":"), Failing: f.Failing, Transaction: f.Transaction}
		if p := f.Partition; p != nil {
			finding.TopicPartition = &p.TopicPartition
			finding.Committed, finding.Lag, finding.Unfinished = shared.Nullable(p.Offset), shared.Nullable(p.Lag), shared.Nullable(p.Unfinished)
			if m := r.owners[p.TopicPartition].member; m != nil {
				finding.Owner = &ownerJSON{m.ID, m.Host, m.PID, m.At}
			}
		}
		for _, w := range f.Records {
			record := recordJSON{RecordJSON: shared.NewRecordJSON(w)}
			if stuck, reported := r.stuck(f.Partition, w.Offset); reported {
				record.Age, record.Running = stuck.Age.Round(time.Millisecond).Seconds(), stuck.Running
			}
			finding.Records = append(finding.Records, record)
		}
		view.Findings = append(view.Findings, finding)
	}
	return view
}

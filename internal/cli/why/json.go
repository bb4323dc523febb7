package why

import (
	"strings"
	"time"
	"unicode/utf8"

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
	Failing     int                  `json:"failing,omitempty"`
	Records     []recordJSON         `json:"records,omitempty"`
	Transaction *offsets.Transaction `json:"transaction,omitempty"`
}

// recordJSON has a key or value as text if it is UTF-8, as base64 if not, and as neither if it is null.
type recordJSON struct {
	Offset       int64     `json:"offset"`
	Attempts     int       `json:"attempts"`
	FirstFailure time.Time `json:"first_failure,omitzero"`
	Error        string    `json:"error,omitempty"`
	Behind       int64     `json:"behind"`
	Found        bool      `json:"found"`
	Timestamp    time.Time `json:"timestamp,omitzero"`
	Key          *string   `json:"key,omitempty"`
	KeyBase64    []byte    `json:"key_base64,omitempty"`
	Value        *string   `json:"value,omitempty"`
	ValueBase64  []byte    `json:"value_base64,omitempty"`
	Size         int       `json:"size"`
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
		}
		for _, w := range f.Records {
			record := recordJSON{
				Offset: w.Offset, Attempts: w.Attempts, FirstFailure: w.FirstFailure.UTC(), Error: w.Error,
				Behind: w.Behind, Found: w.Found, Timestamp: w.Timestamp.UTC(), Size: w.Size,
			}
			record.Key, record.KeyBase64 = textOrBinary(w.Key, false)
			record.Value, record.ValueBase64 = textOrBinary(w.Value, len(w.Value) < w.Size)
			finding.Records = append(finding.Records, record)
		}
		view.Findings = append(view.Findings, finding)
	}
	return view
}

// textOrBinary does not let a cut through a character turn text into binary.
func textOrBinary(data []byte, cut bool) (*string, []byte) {
	if data == nil {
		return nil, nil
	}
	for end := len(data); end == len(data) || cut && end > max(len(data)-utf8.UTFMax, 0); end-- {
		if utf8.Valid(data[:end]) {
			return new(string(data[:end])), nil
		}
	}
	return nil, data
}

package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
)

// tally is what the handler saw. Nothing in it comes from the runtime's own counts.
type tally struct {
	// Handled counts records, once each.
	Handled int `json:"handled"`
	// Retried counts failed attempts.
	Retried int `json:"retried"`
	// Lost counts records that were produced and never handled.
	Lost int `json:"lost"`
	// Repeated counts successes of a record after its first.
	Repeated int `json:"repeated"`
	// OutOfOrder counts attempts that began before the key's previous record had finished.
	OutOfOrder int `json:"out_of_order"`
}

type place struct {
	partition int32
	offset    int64
}

// audit is a handler that holds each attempt against what was produced.
type audit struct {
	work  work
	index map[place]int
	// previous is the index of the record before each in its key, or -1.
	previous []int

	mu       sync.Mutex
	finished []bool
	tally    tally
	running  int
	// spent is the working time of earlier runs, and first and last bound this one's.
	spent       time.Duration
	first, last time.Time
}

func newAudit(records []*kgo.Record, w work) *audit {
	n := len(records)
	a := &audit{work: w, index: make(map[place]int, n), previous: make([]int, n), finished: make([]bool, n), tally: tally{Lost: n}}
	latest := map[string]int{}
	for i, r := range records {
		a.index[place{r.Partition, r.Offset}], a.previous[i] = i, -1
		if r.Key == nil {
			continue
		}
		if before, ok := latest[string(r.Key)]; ok {
			a.previous[i] = before
		}
		latest[string(r.Key)] = i
	}
	return a
}

func (a *audit) Handle(ctx context.Context, r *spout.Record) error {
	i, ok := a.index[place{r.Partition, r.Offset}]
	if !ok {
		return fmt.Errorf("the demo did not produce offset %d of partition %d", r.Offset, r.Partition)
	}
	a.begin(i)
	err := a.work.do(ctx, i, r.Attempt)
	a.end(i, err)
	return err
}

func (a *audit) begin(i int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running++; a.first.IsZero() {
		a.first = time.Now()
		a.last = a.first
	}
	if before := a.previous[i]; before >= 0 && !a.finished[before] {
		a.tally.OutOfOrder++
	}
}

func (a *audit) end(i int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running--
	a.last = time.Now()
	switch {
	case err != nil:
		a.tally.Retried++
	case a.finished[i]:
		a.tally.Repeated++
	default:
		a.finished[i] = true
		a.tally.Handled++
		a.tally.Lost--
	}
}

// pauseClock leaves out the time until the next attempt, which is spent joining the group.
func (a *audit) pauseClock() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spent += a.last.Sub(a.first)
	a.first, a.last = time.Time{}, time.Time{}
}

// reading is an audit at one instant.
type reading struct {
	tally
	running int
	elapsed time.Duration
}

func (a *audit) read() reading {
	a.mu.Lock()
	defer a.mu.Unlock()
	return reading{a.tally, a.running, a.spent + a.last.Sub(a.first)}
}

func (r reading) perSecond() float64 {
	if r.elapsed <= 0 {
		return 0
	}
	return float64(r.Handled) / r.elapsed.Seconds()
}

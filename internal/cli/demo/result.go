package demo

import (
	"fmt"
	"math"

	"github.com/spout/spout/internal/cli/cmdutil"
)

// result is the outcome, and the --json output.
type result struct {
	Records     int     `json:"records"`
	Keys        int     `json:"keys"`
	KeyField    string  `json:"key_field"`
	Partitions  int     `json:"partitions"`
	Concurrency int     `json:"concurrency"`
	HandlerMS   float64 `json:"handler_ms"`
	tally
	HandledBeforeRestart int `json:"handled_before_restart"`
	// Both rates run from a consumer's first attempt to its last, so neither counts joining the group.
	PerSecond         float64 `json:"records_per_second"`
	BaselineRecords   int     `json:"baseline_records"`
	BaselinePerSecond float64 `json:"baseline_records_per_second"`
	SpeedUp           float64 `json:"speed_up"`
	Seconds           float64 `json:"seconds"`
	PromisesKept      bool    `json:"promises_kept"`
}

func newResult(d *dataset, w work, baseline, half, end reading) result {
	r := result{
		Records: len(d.records), Keys: d.keys, KeyField: d.keyField, Partitions: partitions,
		Concurrency: w.concurrency, HandlerMS: round(w.delay.Seconds() * 1000),
		tally: end.tally, HandledBeforeRestart: half.Handled, PerSecond: round(end.perSecond()),
		BaselineRecords: baseline.Handled, BaselinePerSecond: round(baseline.perSecond()),
		PromisesKept: end.Lost == 0 && end.Repeated == 0 && end.OutOfOrder == 0,
	}
	if baseline.perSecond() > 0 {
		r.SpeedUp = round(end.perSecond() / baseline.perSecond())
	}
	return r
}

func round(x float64) float64 { return math.Round(x*100) / 100 }

func (r result) print(app *cmdutil.App) error {
	if app.JSON {
		return app.PrintJSON(r)
	}
	row := func(name, figure, remark string) { app.Printf("  %-12s %8s  %s", name, figure, remark) }
	promise := func(name string, broken int) {
		if broken == 0 {
			row(name, "0", "✓")
		} else {
			row(name, number(broken), "✗")
		}
	}
	row("handled", number(r.Handled), "of "+number(r.Records))
	row("retried", number(r.Retried), "failed attempts")
	promise("lost", r.Lost)
	promise("repeated", r.Repeated)
	promise("out of order", r.OutOfOrder)
	row("speed-up", fmt.Sprintf("%.1f×", r.SpeedUp),
		fmt.Sprintf("%s records/s, against %s one at a time", number(int(r.PerSecond)), number(int(r.BaselinePerSecond))))
	if r.PromisesKept {
		app.Printf("")
		app.Printf("Every promise held, in %.1f s. To use your own handler: spout run --help", r.Seconds)
	}
	return nil
}

package console

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spout/spout/internal/timeparse"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// mostRows bounds a preview's table. Its summary counts everything.
const mostRows = 200

// target returns where a reset goes, and the flag that says the same.
func (q request) target() (offsets.Target, string, error) {
	value := strings.TrimSpace(q.Value)
	switch q.To {
	case "earliest":
		return offsets.ToEarliest(), "--to-earliest", nil
	case "latest":
		return offsets.ToLatest(), "--to-latest", nil
	case "time":
		at, err := timeparse.Parse(value)
		if err != nil {
			return offsets.Target{}, "", badRequest("%v", err)
		}
		return offsets.ToTime(at.Time), "--to-datetime=" + at.UTC().Format(time.RFC3339Nano), nil
	case "offset", "shift":
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return offsets.Target{}, "", badRequest("%.40q is not a whole number", value)
		}
		if q.To == "shift" {
			return offsets.ShiftBy(n), fmt.Sprint("--shift-by=", n), nil
		}
		return offsets.ToOffset(n), fmt.Sprint("--to-offset=", n), nil
	}
	return offsets.Target{}, "", badRequest("%.40q is not a place to go to: use earliest, latest, offset, shift or time", q.To)
}

// scope returns the partitions that a request names, and the flag that says the same.
func (q request) scope() ([]offsets.Selection, string) {
	switch {
	case q.Topic == "":
		return nil, "--all-topics"
	case q.Partition == nil:
		return []offsets.Selection{{Topic: q.Topic}}, "--topic=" + q.Topic
	}
	return []offsets.Selection{{Topic: q.Topic, Partitions: []int32{*q.Partition}}}, fmt.Sprintf("--topic=%s:%d", q.Topic, *q.Partition)
}

func (c *console) previewReset(ctx context.Context, q request) (preview, error) {
	target, targetFlag, err := q.target()
	if err != nil {
		return preview{}, err
	}
	// A plan would create a group that does not exist, and here that is a mistake.
	g, err := c.admin.Describe(ctx, q.Group)
	if err != nil {
		return preview{}, err
	}
	scope, scopeFlag := q.scope()
	reset, err := c.admin.PlanReset(ctx, q.Group, target, scope...)
	if err != nil {
		return preview{}, err
	}
	p := describePlan(reset)
	live, err := c.reports(ctx, q.Group)
	if err != nil {
		return preview{}, err
	}
	if g.Active() && !live {
		p.Warnings = append(p.Warnings, "The group is running, and no member takes commands from an ops topic. Stop it first.")
		p.Command = c.command("groups", "reset", groupArgument(q.Group), scopeFlag, targetFlag, "--execute")
		return p, nil
	}
	plan, err := c.ops.PlanSeek(ctx, reset)
	if err != nil || len(plan.Steps) == 0 {
		return p, err
	}
	if !plan.Stopped {
		p.Warnings = append(p.Warnings, "The group keeps running, so these counts move. Handlers get a second to finish.")
	}
	plan.Reason, p.Command = q.reason, c.command("seek", groupArgument(q.Group), scopeFlag, targetFlag, "--execute")
	p.execute = func(ctx context.Context) (outcome, error) { return c.seek(ctx, plan, reset) }
	return p, nil
}

func (c *console) seek(ctx context.Context, plan *ops.Plan, reset *offsets.Plan) (outcome, error) {
	var undo Undo
	if c.cfg.SaveUndo != nil {
		var err error
		if undo, err = c.cfg.SaveUndo(reset); err != nil {
			return outcome{}, fmt.Errorf("nothing was changed, because the undo file could not be saved: %w", err)
		}
	}
	result, err := c.ops.Execute(ctx, plan)
	done, err := outcomeOf(plan, result, err)
	if err == nil && undo.Revise != nil && len(result.Undo) > 0 {
		done.Undo = undo.Command
		if err := undo.Revise(result.Undo); err != nil {
			done.Warnings = append(done.Warnings, "The undo has the offsets of the preview, so it may repeat records: "+err.Error())
		}
	}
	return done, err
}

func describePlan(plan *offsets.Plan) preview {
	p := preview{Columns: []string{"Partition", "Now", "After", "Repeats", "Skips", "Note"}}
	var repeated, skipped int64
	about := ""
	for _, change := range plan.Changes {
		repeated, skipped = repeated+max(change.Repeated, 0), skipped+max(change.Skipped, 0)
		if change.Estimated {
			about = "about "
		}
		p.addRow(change.Label(), number(change.From.Offset), number(change.To.Offset), number(change.Repeated), number(change.Skipped), clampNotes[change.Clamp])
	}
	p.Summary = fmt.Sprintf("Moving %s of %s repeats %s%s and skips %s%s.",
		count(int64(len(plan.Changes)), "partition"), plan.Group, about, count(repeated, "finished record"), about, count(skipped, "unfinished record"))
	if skipped > 0 {
		p.Warnings = append(p.Warnings, "Skipped records are never handled, and do not become dead letters.")
	}
	return p
}

var clampNotes = map[offsets.Clamp]string{
	offsets.BeforeStart:     "the log starts here",
	offsets.PastEnd:         "the log ends here",
	offsets.AfterLastRecord: "no record at or after that time",
}

func (p *preview) addRow(cells ...string) {
	if len(p.Rows) < mostRows {
		p.Rows = append(p.Rows, cells)
	} else {
		p.MoreRows++
	}
}

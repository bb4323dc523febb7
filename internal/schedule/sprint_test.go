package schedule_test

import (
	"testing"

	"github.com/spout/spout/internal/schedule"
)

func TestSprintsGoOnAfterARunOnFewKeys(t *testing.T) {
	const keys = 5
	r := newRig(t)
	r.fetchSize = 100
	r.produceEvenly(100, keys)
	r.start()
	r.read()

	var run []schedule.Task
	for task, ok := r.s.Take(r.now); ok; task, ok = r.s.Extend(run[0], r.now) {
		run = append(run, task)
	}
	for _, task := range run {
		r.s.Settle(task, schedule.Outcome{Verdict: schedule.Acked}, r.now)
	}
	r.s.Release()
	if sprint, _ := r.s.TakeSprint(100, r.now); len(run) != keys || len(sprint.Items) != 100-keys {
		t.Errorf("a run of %d and a sprint of %d, want one of each key and then all the rest", len(run), len(sprint.Items))
	}
}

package ledger

import (
	"testing"

	"github.com/spout/spout/internal/checkpoint"
)

func TestResumeTrustsWhatTheLogBearsOut(t *testing.T) {
	stored := checkpoint.Checkpoint{
		Offset: 10, Frontier: 50, LeaderEpoch: 3,
		Open:     []checkpoint.Run{{From: 10, To: 11}, {From: 40, To: 41}},
		Held:     []checkpoint.Held{{Hash: 1, From: 20}},
		Failures: []checkpoint.Failure{{Offset: 10}, {Offset: 40}},
	}
	failingAhead := checkpoint.Checkpoint{Offset: 50, Frontier: 50, LeaderEpoch: 3, Failures: []checkpoint.Failure{{Offset: 50}, {Offset: 60}}}
	type summary struct {
		offset, frontier int64
		epoch            int32
		held, failures   int
		doubt            Doubt
	}
	elected := func(end int64, sharedEpoch int32, sharedEnd int64) Log {
		return Log{End: end, LeaderEpoch: 5, SharedEpoch: sharedEpoch, SharedEnd: sharedEnd}
	}
	unchanged := Log{End: 100, LeaderEpoch: 3, SharedEpoch: -1, SharedEnd: -1}
	for name, test := range map[string]struct {
		stored checkpoint.Checkpoint
		order  checkpoint.Order
		log    Log
		want   summary
	}{
		"the same leader":            {stored, checkpoint.ByKey, unchanged, summary{10, 50, 3, 1, 2, 0}},
		"a clean election":           {stored, checkpoint.ByKey, elected(100, 3, 50), summary{10, 50, 3, 1, 2, 0}},
		"cut and regrown":            {stored, checkpoint.ByKey, elected(100, 3, 30), summary{10, 30, 5, 1, 1, LogCut}},
		"cut below a held key":       {stored, checkpoint.ByKey, elected(100, 3, 15), summary{10, 15, 5, 0, 1, LogCut}},
		"cut below the offset":       {stored, checkpoint.ByKey, elected(100, 3, 4), summary{4, 4, 5, 0, 0, LogCut}},
		"its whole epoch is gone":    {stored, checkpoint.ByKey, elected(100, 2, 70), summary{10, 10, 5, 0, 0, LogCut}},
		"cut and not regrown":        {stored, checkpoint.ByKey, elected(4, 3, 4), summary{4, 4, 5, 0, 0, FrontierPastEnd | LogCut}},
		"a frontier past the end":    {stored, checkpoint.ByKey, Log{End: 49, LeaderEpoch: 3}, summary{10, 10, 3, 0, 0, FrontierPastEnd}},
		"a plain offset past it":     {checkpoint.At(100), checkpoint.ByKey, elected(80, -1, -1), summary{100, 100, 5, 0, 0, OffsetPastEnd}},
		"a plain offset at the end":  {checkpoint.At(80), checkpoint.ByKey, elected(80, -1, -1), summary{80, 80, 5, 0, 0, 0}},
		"another order, keys held":   {stored, checkpoint.ByKeyFunc, unchanged, summary{10, 10, 3, 0, 2, OrderChanged}},
		"another order, none held":   {stored.Lower(15), checkpoint.Unordered, unchanged, summary{10, 15, 3, 0, 2, 0}},
		"cut between later failures": {failingAhead, checkpoint.ByKey, elected(100, 3, 55), summary{50, 50, 5, 0, 1, 0}},
	} {
		test.log.WrittenEpoch = test.log.LeaderEpoch
		c, doubt := Resume(test.stored, test.order, test.log)
		if got := (summary{c.Offset, c.Frontier, c.LeaderEpoch, len(c.Held), len(c.Failures), doubt}); got != test.want || c.Order != test.order {
			t.Errorf("%s: got %+v in order %d, want %+v", name, got, c.Order, test.want)
		}
	}
}

func TestResumeNeverRestsOnAnEpochWithoutRecords(t *testing.T) {
	log := Log{End: 100, LeaderEpoch: 4, WrittenEpoch: 2, SharedEpoch: -1, SharedEnd: -1}
	if got, _ := Resume(checkpoint.At(3), checkpoint.ByKey, log); got.LeaderEpoch != 2 {
		t.Errorf("epoch %d, want 2", got.LeaderEpoch)
	}
}

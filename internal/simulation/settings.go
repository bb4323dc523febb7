package simulation

import (
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/history"
	"github.com/spout/spout/internal/schedule"
)

type batching uint8

const (
	single batching = iota
	acrossKeys
	perKey
)

// settings are drawn for each seed. Most kinds of trouble are off in any one
// run, which lets the others go deep.
type settings struct {
	options schedule.Options
	// order is that of the members that start from now on.
	order                 checkpoint.Order
	partitions, groupSize int
	batching              batching
	sprintShare           float64
	metadataLimit         int
	resumeAtLatest        bool

	records, keys, hashes, fetchSize int
	largestRecord                    int32
	hotShare, nullShare, gapShare    float64
	poisonShare, oldShare            float64
	mostStuck                        int

	latency, timeout, commitEvery, drain   time.Duration
	failureShare, filteredShare, ioTrouble float64

	stormSteps  int
	faultRate   float64
	faults      []int
	commandRate float64
}

const (
	ms             = time.Millisecond
	smallestRecord = 200
	errorText      = "no"
)

func (w *world) drawSettings() {
	o := schedule.Options{
		Concurrency: pick(w, 1, 2, 4, 8, 8, 32), Adaptive: w.chance(0.1), Rate: pick(w, 0.0, 0, 0, 0, 0, 300),
		Memory:  pick[int64](w, 16, 16, 24, 32, 64, 1024) << 10,
		Backoff: pick(w, 5*ms, 30*ms, 100*ms), MaxBackoff: pick(w, 100*ms, 400*ms, 2000*ms),
		DeadLetters: w.chance(0.5), NoBreaker: w.chance(0.2),
	}
	if o.DeadLetters {
		o.Attempts = pick(w, 0, 1, 2, 3, 10)
	}
	w.settings = settings{
		order: w.drawOrder(), partitions: pick(w, 1, 1, 1, 2, 2, 3, 3, 8), groupSize: pick(w, 1, 2, 2, 3),
		batching:       pick(w, single, single, single, acrossKeys, perKey),
		metadataLimit:  pick(w, 0, 24, 40, 64, 128, 4096, 4096, 4096),
		resumeAtLatest: w.chance(0.2),

		records: pick(w, 30, 100, 200, 300), keys: pick(w, 1, 2, 4, 8, 20, 100), hashes: pick(w, 2, 5, 1000, 1000),
		fetchSize: pick(w, 2, 8, 20, 60), largestRecord: pick[int32](w, 250, 250, 600, 600, 600, 2000, 2000, 6000, 20000),
		hotShare: pick(w, 0, 0.3, 0.7), nullShare: pick(w, 0, 0, 0.1, 0.6), gapShare: pick(w, 0, 0, 0.2),
		poisonShare: pick(w, 0, 0, 0.02, 0.2), oldShare: pick(w, 0, 0, 0, 0.1), mostStuck: pick(w, 0, 1, 2, 4),

		latency: pick(w, 0, 0, 20*ms, 80*ms), timeout: pick(w, 100*ms, 500*ms),
		commitEvery: pick(w, 50*ms, 200*ms, 1000*ms), drain: pick(w, 0, 50*ms, 300*ms),
		failureShare: pick(w, 0, 0, 0.05, 0.3), filteredShare: pick(w, 0, 0, 0.5), ioTrouble: pick(w, 0, 0.05, 0.3),

		stormSteps: pick(w, 30, 80, 160), faultRate: pick(w, 0.02, 0.06, 0.2),
	}
	if w.oldShare > 0 {
		o.MaxAge = 24 * 365 * time.Hour
	}
	if w.batching == single {
		w.sprintShare = pick(w, 0, 0.3, 1)
	}
	if w.batching == perKey && w.chance(0.5) {
		o.LingerCount, o.Linger = 3, 30*ms
	}
	// A checkpoint must have room for the number of a command.
	if w.metadataLimit >= 64 && w.chance(0.5) {
		w.commandRate, o.Park = pick(w, 0.03, 0.1, 0.3), o.DeadLetters && w.chance(0.4)
	}
	w.options = o
	for i := range faults {
		if w.chance(0.4) {
			w.faults = append(w.faults, i)
		}
	}
}

func (w *world) drawOrder() checkpoint.Order {
	if w.chance(0.7) {
		return checkpoint.ByKey
	}
	return pick(w, checkpoint.ByKeyFunc, checkpoint.ByPartition, checkpoint.Unordered)
}

// memoryBound is the limit plus what may exceed it: a record for each reader,
// so that one larger than its share still moves, and the notes on failures,
// which come after their records were let in.
func (s *settings) memoryBound() int64 {
	return s.options.Memory + s.options.Memory/4 + int64(s.partitions+1)*int64(s.largestRecord)
}

func judgedOrder(order checkpoint.Order) history.Order {
	switch order {
	case checkpoint.ByPartition:
		return history.ByPartition
	case checkpoint.Unordered:
		return history.Unordered
	default:
		return history.ByKey
	}
}

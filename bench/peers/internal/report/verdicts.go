package report

import (
	"fmt"
	"math"
	"slices"
)

// KeyCounts are those of Parallel Consumer's published run, and published is
// its seconds for 10,000 records, on its authors' machine.
var (
	KeyCounts = []int{1, 2, 5, 10, 20, 50, 100, 1000, 10_000}
	published = []float64{26.7, 13.6, 5.92, 3.31, 2.24, 2.20, 2.18, 2.06, 2.13}
)

// KeysWorkload names the workload with that many keys.
func KeysWorkload(keys int) string { return fmt.Sprintf("keys-%d", keys) }

const (
	// level is the share of a peer's rate that counts as being level with it.
	level = 0.98
	// pauseNoise is by how many milliseconds a wait may exceed the longest of a calm group and not be a pause.
	pauseNoise = 50
)

// Verdict is one target, judged on medians.
type Verdict struct {
	Line    int    `json:"line"`
	Claim   string `json:"claim"`
	Target  string `json:"target"`
	Figure  string `json:"figure"`
	Outcome string `json:"outcome"`

	workload string
}

// Line is the verdict on a group of targets: met only if each was measured and met.
type Line struct {
	Line    int    `json:"line"`
	About   string `json:"about"`
	Met     int    `json:"met"`
	Checks  int    `json:"checks"`
	Outcome string `json:"outcome"`
}

var lineTitles = []string{"An empty handler", "Slow handlers", "Latency and idleness", "Cost at ten times the size", "A rolling restart"}

const met, missed, unmeasured, partly = "met", "MISSED", "not measured", "met as far as measured"

// median is NaN for what did not run or was wrong, and so is all that is derived from it.
func (r *Results) median(workload, contender string, metric Metric) float64 {
	if s, ok := r.summary(workload, contender).Figures[metric]; ok {
		return s.Median
	}
	return math.NaN()
}

type judge struct {
	*Results
	verdicts []Verdict
}

func (j *judge) add(line int, workload, claim string, figure float64, relation string, bound float64) {
	v := Verdict{workload: workload, Line: line, Claim: workload + ": " + claim, Target: fmt.Sprint(relation, " ", bound), Figure: fmt.Sprintf("%.3f", figure), Outcome: missed}
	holds := map[string]bool{"≥": figure >= bound, ">": figure > bound, "≤": figure <= bound, "<": figure < bound}
	switch {
	case j.summary(workload, Spout).Error != "":
		v.Figure = "a trial of Spout failed"
	case math.IsNaN(figure):
		v.Figure, v.Outcome = "", unmeasured
	case holds[relation]:
		v.Outcome = met
	}
	j.verdicts = append(j.verdicts, v)
}

func (j *judge) against(line int, workload, other, relation string, bound float64) {
	j.add(line, workload, "rate over that of "+other, j.median(workload, Spout, Rate)/j.median(workload, other, Rate), relation, bound)
}

func (j *judge) againstBestPeer(workload string) {
	best, rate, measured := "none", math.NaN(), 0
	for _, peer := range Peers {
		if r := j.median(workload, peer, Rate); !math.IsNaN(r) {
			if measured++; measured == 1 || r > rate {
				best, rate = peer, r
			}
		}
	}
	claim := fmt.Sprintf("rate over that of the best of %d peers (%s)", measured, best)
	j.add(2, workload, claim, j.median(workload, Spout, Rate)/rate, "≥", level)
}

func (j *judge) aboveFranzGo(workload string, metric Metric) float64 {
	return j.median(workload, Spout, metric) - j.median(workload, FranzGo, metric)
}

// Lines judges each group of targets.
func (r *Results) Lines() []Line {
	lines := make([]Line, len(lineTitles))
	for i, title := range lineTitles {
		lines[i] = Line{Line: i + 1, About: title}
	}
	for _, v := range r.allVerdicts() {
		l := &lines[v.Line-1]
		l.Checks++
		if v.Outcome == met {
			l.Met++
		}
		switch {
		case l.Outcome == missed || v.Outcome == missed:
			l.Outcome = missed
		case l.Met == l.Checks:
			l.Outcome = met
		case l.Met == 0:
			l.Outcome = unmeasured
		default:
			l.Outcome = partly
		}
	}
	return lines
}

// Verdicts judges each target whose workload was chosen.
func (r *Results) Verdicts() []Verdict {
	return slices.DeleteFunc(r.allVerdicts(), func(v Verdict) bool {
		return !slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.Name == v.workload })
	})
}

func (r *Results) allVerdicts() []Verdict {
	j := &judge{Results: r}
	j.against(1, "empty", FranzGo, "≥", 0.7)
	j.against(1, "empty", Sarama, ">", 1)
	j.against(1, "empty", KafkaGo, ">", 1)
	j.against(1, "empty", ParallelConsumer, "≥", 3)
	j.add(1, "empty", "allocations a record above franz-go's", j.aboveFranzGo("empty", Allocations), "≤", 0.1)

	var slow []string
	for _, keys := range KeyCounts {
		slow = append(slow, KeysWorkload(keys))
	}
	for _, workload := range append(slow, "10ms", "100ms", "failures") {
		j.against(2, workload, Goroutines, "≥", 0.95)
		j.againstBestPeer(workload)
	}
	j.againstBestPeer("zipf")
	j.add(2, "zipf", "percent of the ideal", r.median("zipf", Spout, IdealShare), "≥", 90)

	j.add(3, "half-load", "ms of p99 above franz-go's", j.aboveFranzGo("half-load", P99), "≤", 1)
	j.add(3, "steady", "ms of p99 above franz-go's", j.aboveFranzGo("steady", P99), "≤", 1)
	j.add(3, "idle", "percent of a core", r.median("idle", Spout, IdleCPU), "<", 1)

	for _, workload := range []string{"scale-keys", "scale-partitions", "scale-backlog"} {
		j.add(4, workload, "CPU a record over that of scale-base", r.median(workload, Spout, CPU)/r.median("scale-base", Spout, CPU), "≤", 1.2)
	}

	repeats := math.NaN()
	if s, ok := r.summary("restart", Spout).Figures[Repeats]; ok {
		repeats = s.Most
	}
	j.add(5, "restart", "repeats in the worst trial", repeats, "≤", 0)
	j.add(5, "restart", "ms by which partitions that stay wait longer than in calm",
		r.median("restart", Spout, StayingPause)-r.median("restart", Spout, CalmWait), "≤", pauseNoise)
	return j.verdicts
}

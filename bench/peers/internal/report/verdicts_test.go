package report

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestALineIsMetOnlyIfEachCheckIs(t *testing.T) {
	trial := func(contender string, rate float64) Trial {
		return Trial{Workload: "empty", Contender: contender, Figures: Figures{Rate: rate, Allocations: 1}}
	}
	peers := []Trial{trial(FranzGo, 100), trial(Sarama, 50), trial(KafkaGo, 40), trial(ParallelConsumer, 10)}
	with := func(spout ...Trial) []Trial { return slices.Concat(peers, spout) }
	for name, c := range map[string]struct {
		trials []Trial
		want   string
	}{
		"fast enough":          {with(trial(Spout, 70)), met},
		"too slow":             {with(trial(Spout, 69)), missed},
		"one lucky trial":      {with(trial(Spout, 60), trial(Spout, 200), trial(Spout, 65)), missed},
		"fast, and once wrong": {with(trial(Spout, 90), Trial{Workload: "empty", Contender: Spout, Error: "broke key order"}), missed},
		"a peer is missing":    {with(trial(Spout, 90))[1:], partly},
		"without Spout":        {peers, unmeasured},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := (&Results{Workloads: []Workload{{Name: "empty", Headline: Rate}}, Trials: c.trials}).Save(dir); err != nil {
				t.Fatal(err)
			}
			r, err := Load(filepath.Join(dir, "results.json"))
			if err != nil {
				t.Fatal(err)
			}
			if lines := r.Lines(); lines[0].Outcome != c.want || lines[1].Outcome != unmeasured {
				t.Errorf("want the first line %s, and the second %s; got %+v", c.want, unmeasured, lines)
			}
		})
	}
}

package telemetry

import "github.com/spout/spout/topology"

// stepped is a consumer that has steps: a [*topology.Topology].
type stepped interface{ Steps() []topology.StepStatus }

type step = topology.StepStatus

// stepDefinitions are the further metrics of a topology.
var stepDefinitions = []definition{
	perStep(gauge, "queued", "{value}", "Inputs that wait for a task.", func(s *step) sample { return sample{value: float64(s.Queued)} }),
	perStep(gauge, "open", "{value}", "Inputs that are being handled or held.", func(s *step) sample { return sample{value: float64(s.Open)} }),
	{name: "spout.step.inputs", unit: "{value}", help: "Inputs that are done with, by outcome.", kind: counter, labels: []string{"step", "outcome"}, read: stepOutcomes},
	perStep(counter, "emitted", "{value}", "Values that the step has emitted.", func(s *step) sample { return sample{value: float64(s.Emitted)} }),
	perStep(histogram, "duration", "s", "Time of a call that takes an input.", func(s *step) sample { return sample{latencies: s.Latency} }),
}

func perStep(kind kind, name, unit, help string, value func(*step) sample) definition {
	read := func(r *reading) (samples []sample) {
		for i := range r.steps {
			s := value(&r.steps[i])
			s.labels = []string{r.steps[i].Name}
			samples = append(samples, s)
		}
		return samples
	}
	return definition{name: "spout.step." + name, unit: unit, help: help, kind: kind, labels: []string{"step"}, read: read}
}

func stepOutcomes(r *reading) (samples []sample) {
	for _, s := range r.steps {
		samples = append(samples,
			sample{labels: []string{s.Name, "acked"}, value: float64(s.Acked)},
			sample{labels: []string{s.Name, "failed"}, value: float64(s.Failed)},
			sample{labels: []string{s.Name, "dropped"}, value: float64(s.Dropped)})
	}
	return samples
}

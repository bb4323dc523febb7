package telemetry

import (
	"strconv"
	"strings"

	"github.com/spout/spout"
)

type kind int

const (
	gauge kind = iota
	counter
	histogram
)

// definition is one metric, for Prometheus and OpenTelemetry alike. Its name,
// unit and labels are public API.
type definition struct {
	name, unit, help string
	kind             kind
	// labels come after "group", which every metric has.
	labels []string
	read   func(*reading) []sample
}

// reading is a consumer at one instant.
type reading struct {
	spout.Status
	ready bool
	steps []step
}

// sample is one series. A histogram has latencies, and the other kinds a value.
type sample struct {
	labels    []string
	value     float64
	latencies spout.Latencies
}

type partition = spout.PartitionStatus

var definitions = []definition{
	perPartition("earliest_offset", "{offset}", "First offset in the log.", func(p *partition) float64 { return float64(p.Start) }),
	perPartition("latest_offset", "{offset}", "Offset up to which the log can be read.", func(p *partition) float64 { return float64(p.End) }),
	perPartition("committed_offset", "{offset}", "The group's offset. Absent before the first commit.", func(p *partition) float64 { return float64(p.Committed) }),
	perPartition("frontier_offset", "{offset}", "Offset from which no record has been looked at.", func(p *partition) float64 { return float64(p.Frontier) }),
	perPartition("lag", "{record}", "Latest less committed offset, as Kafka's tools show it.", lag),
	perPartition("unfinished", "{record}", "Records that really remain.", unfinished),
	perPartition("oldest_open_age", "s", "Age of the oldest unfinished record in memory, by its timestamp.", func(p *partition) float64 { return p.OldestAge.Seconds() }),
	perPartition("stuck", "{record}", "Records that have failed and are not finished, or have run for over 5 s.", func(p *partition) float64 { return float64(p.StuckCount) }),
	perPartition("held_keys", "{key}", "Keys whose backlog is left in Kafka.", func(p *partition) float64 { return float64(p.HeldKeys) }),
	perPartition("paused", "", "1 if the partition is paused.", func(p *partition) float64 { return flag(p.Paused) }),
	perPartition("checkpoint_degraded", "", "1 if the last checkpoint left out finished records.", func(p *partition) float64 { return flag(p.Degraded) }),
	perPartition("unreadable", "", "1 if an error keeps the partition from being read.", func(p *partition) float64 { return flag(p.ReadError != "") }),
	{name: "spout.breaker.open", help: "1 while the topic waits for the downstream to come back.", labels: []string{"topic"}, read: breakers},

	single(gauge, "lag", "{record}", "Lag of all of this member's partitions.", sum(lag)),
	single(gauge, "unfinished", "{record}", "Records that really remain in all of this member's partitions.", sum(unfinished)),
	single(gauge, "assigned_partitions", "{partition}", "Partitions that this member has and has loaded.", func(r *reading) float64 { return float64(len(r.Partitions)) }),
	single(gauge, "ready", "", "1 if the member is in its group, reaches Kafka and is not stopping.", func(r *reading) float64 { return flag(r.ready) }),
	single(gauge, "handler.running", "{call}", "Slots in use.", func(r *reading) float64 { return float64(r.Running) }),
	single(gauge, "handler.limit", "{call}", "Most calls that may run at once.", func(r *reading) float64 { return float64(r.Concurrency) }),
	single(gauge, "buffered", "By", "Records in memory, as counted against the memory limit.", func(r *reading) float64 { return float64(r.BufferedBytes) }),

	{name: "spout.records", unit: "{record}", help: "Records that are done with, by outcome.", kind: counter, labels: []string{"outcome"}, read: outcomes},
	{name: "spout.failures", unit: "{attempt}", help: "Attempts that failed, by reason.", kind: counter, labels: []string{"reason"}, read: failures},
	count("timeouts", "{attempt}", "Attempts that ran into the timeout. They are among the failures too.", func(c *spout.Counts) int64 { return c.TimedOut }),
	count("retries", "{attempt}", "Deliveries whose attempt number is above 1.", func(c *spout.Counts) int64 { return c.Retried }),
	count("late_results", "{result}", "Results that came too late to count, or twice.", func(c *spout.Counts) int64 { return c.Late }),
	count("emitted", "{record}", "Outputs that were committed exactly once.", func(c *spout.Counts) int64 { return c.Emitted }),
	count("refetched", "By", "What was read again for held keys and evicted records.", func(c *spout.Counts) int64 { return c.RefetchedBytes }),
	count("rebalances", "{change}", "Times that partitions were assigned, revoked or lost.", func(c *spout.Counts) int64 { return c.Rebalances }),
	count("commit_failures", "{commit}", "Commits that failed.", func(c *spout.Counts) int64 { return c.FailedCommits }),
	count("offset_resets", "{reset}", "Positions that were out of range.", func(c *spout.Counts) int64 { return c.Resets }),
	count("checkpoints.ignored", "{checkpoint}", "Checkpoints that were foreign, damaged or stale.", func(c *spout.Counts) int64 { return c.IgnoredCheckpoints }),
	count("checkpoints.degraded", "{checkpoint}", "Checkpoints that did not fit whole.", func(c *spout.Counts) int64 { return c.DegradedCheckpoints }),

	timing("handler.duration", "Time of a handler's call.", func(r *reading) spout.Latencies { return r.HandlerLatency }),
	timing("fetch.duration", "Time of a fetch request, which waits up to 100 ms when there is nothing new.", func(r *reading) spout.Latencies { return r.FetchLatency }),
}

func lag(p *partition) float64        { return float64(p.Lag) }
func unfinished(p *partition) float64 { return float64(p.Unfinished) }

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func sum(value func(*partition) float64) func(*reading) float64 {
	return func(r *reading) (total float64) {
		for i := range r.Partitions {
			total += value(&r.Partitions[i])
		}
		return total
	}
}

func breakers(r *reading) (samples []sample) {
	for i, p := range r.Partitions {
		if i == 0 || p.Topic != r.Partitions[i-1].Topic {
			samples = append(samples, labelled(p.Topic, 0))
		}
		if p.Outage {
			samples[len(samples)-1].value = 1
		}
	}
	return samples
}

func outcomes(r *reading) []sample {
	c := &r.Counts
	return []sample{
		labelled("acked", c.Acked), labelled("filtered", c.Filtered), labelled("dead_lettered", c.DeadLettered),
		labelled("skipped", c.Skipped), labelled("vanished", c.Vanished),
	}
}

func failures(r *reading) []sample {
	c := &r.Counts
	return []sample{labelled("error", c.Failed-c.Permanent-c.Unavailable), labelled("permanent", c.Permanent), labelled("unavailable", c.Unavailable)}
}

func labelled(label string, n int64) sample {
	return sample{labels: []string{label}, value: float64(n)}
}

// perPartition defines a gauge that leaves out negative values, which stand for "unknown".
func perPartition(name, unit, help string, value func(*partition) float64) definition {
	read := func(r *reading) []sample {
		samples := make([]sample, 0, len(r.Partitions))
		for i := range r.Partitions {
			p := &r.Partitions[i]
			if v := value(p); v >= 0 {
				samples = append(samples, sample{labels: []string{p.Topic, strconv.Itoa(int(p.Partition))}, value: v})
			}
		}
		return samples
	}
	return definition{name: "spout.partition." + name, unit: unit, help: help, labels: []string{"topic", "partition"}, read: read}
}

func single(kind kind, name, unit, help string, value func(*reading) float64) definition {
	read := func(r *reading) []sample { return []sample{{value: value(r)}} }
	return definition{name: "spout." + name, unit: unit, help: help, kind: kind, read: read}
}

func count(name, unit, help string, value func(*spout.Counts) int64) definition {
	return single(counter, name, unit, help, func(r *reading) float64 { return float64(value(&r.Counts)) })
}

func timing(name, help string, value func(*reading) spout.Latencies) definition {
	read := func(r *reading) []sample { return []sample{{latencies: value(r)}} }
	return definition{name: "spout." + name, unit: "s", help: help, kind: histogram, read: read}
}

// prometheusName translates as OpenTelemetry's own tools do, so that one
// dashboard serves metrics that reached Prometheus either way.
func (d *definition) prometheusName() string {
	name := strings.ReplaceAll(d.name, ".", "_")
	switch d.unit {
	case "s":
		name += "_seconds"
	case "By":
		name += "_bytes"
	}
	if d.kind == counter {
		name += "_total"
	}
	return name
}

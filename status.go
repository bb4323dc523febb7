package spout

import (
	"time"

	"github.com/spout/spout/internal/checkpoint"
)

// Status is a consumer's state at one instant.
type Status struct {
	// Partitions are those that this member has and has loaded, in order.
	Partitions []PartitionStatus `json:"partitions"`
	// Running is how many of Concurrency slots are in use.
	Running     int `json:"running"`
	Concurrency int `json:"concurrency"`
	// BufferedBytes is what counts against Config.MaxMemory.
	BufferedBytes int64  `json:"buffered_bytes"`
	Counts        Counts `json:"counts"`
	// HandlerLatency is of calls: deliveries, batches, or records. Records of a
	// handler that averages under 10 µs are timed a few dozen at a time.
	HandlerLatency Latencies `json:"handler_latency"`
	// FetchLatency is of fetch requests, which wait up to 100 ms when there is nothing new.
	FetchLatency Latencies `json:"fetch_latency"`
}

// PartitionStatus is the state of one partition.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Start is the first offset in the log, as of a moment ago.
	Start int64 `json:"start"`
	// Committed is the group's offset, or -1 before the first commit.
	Committed int64 `json:"committed"`
	// Frontier is the offset from which no record has been looked at.
	Frontier int64 `json:"frontier"`
	// End is how far the log could be read a moment ago.
	End int64 `json:"end"`
	// Lag is End less Committed, as Kafka's tools show it.
	Lag int64 `json:"lag"`
	// Unfinished is how many records really remain. Gaps in what has not been read count too.
	Unfinished int64 `json:"unfinished"`
	// OldestAge is that of the oldest unfinished record in memory, by its timestamp.
	OldestAge time.Duration `json:"oldest_age_ns"`
	// Running is how many attempts are under way.
	Running int `json:"running"`
	// HeldKeys is how many keys have their backlog left in Kafka.
	HeldKeys int `json:"held_keys"`
	// Paused is by [Consumer.Pause] or by an operator.
	Paused bool `json:"paused"`
	// Outage says that the topic's breaker is open.
	Outage bool `json:"outage"`
	// Degraded says that the last checkpoint had to leave out finished records.
	Degraded bool `json:"degraded"`
	// ReadError is why the partition is not being read, if it is not.
	ReadError string `json:"read_error,omitempty"`
	// Stuck is the oldest 1,000 of StuckCount records that have failed and are
	// not finished, or have been running for over 5 s.
	Stuck      []StuckRecord `json:"stuck"`
	StuckCount int           `json:"stuck_count"`
}

// StuckRecord is a record that keeps its key waiting.
type StuckRecord struct {
	Offset int64 `json:"offset"`
	// Key is cut to 256 bytes.
	Key []byte `json:"key"`
	// Attempts is how many it has spent.
	Attempts int    `json:"attempts"`
	Error    string `json:"error"`
	// Age is the time since its first failure, or since it started.
	Age time.Duration `json:"age_ns"`
	// Behind is how many of the records read so far wait for it.
	Behind  int64 `json:"behind"`
	Running bool  `json:"running"`
	// Parked says that it has a dead letter, and waits for an operator; see Config.ParkDeadLetters.
	Parked bool `json:"parked,omitempty"`
}

// Counts are totals since Run began.
type Counts struct {
	Acked int64 `json:"acked"`
	// Filtered counts records that were finished by [ErrFiltered].
	Filtered int64 `json:"filtered"`
	// Retried counts the attempts after a record's first.
	Retried int64 `json:"retried"`
	// Emitted counts the outputs that were committed.
	Emitted int64 `json:"emitted"`
	// Failed counts attempts, those of the next three included.
	Failed       int64 `json:"failed"`
	Permanent    int64 `json:"permanent"`
	Unavailable  int64 `json:"unavailable"`
	TimedOut     int64 `json:"timed_out"`
	DeadLettered int64 `json:"dead_lettered"`
	// Skipped counts records past Config.MaxAge or Config.MaxLag, and those that operators skipped.
	Skipped int64 `json:"skipped"`
	// Vanished counts offsets that left the log unfinished, or that the out-of-range policy jumped.
	Vanished int64 `json:"vanished"`
	// Late counts results that came too late, or twice.
	Late int64 `json:"late"`
	// Rebalances counts the times that partitions were assigned, revoked or lost.
	Rebalances int64 `json:"rebalances"`
	// Resets counts positions that were out of range.
	Resets              int64 `json:"resets"`
	IgnoredCheckpoints  int64 `json:"ignored_checkpoints"`
	DegradedCheckpoints int64 `json:"degraded_checkpoints"`
	FailedCommits       int64 `json:"failed_commits"`
	// RefetchedBytes is what was read a second time for held keys and evicted
	// records, counted as for Config.MaxMemory.
	RefetchedBytes int64 `json:"refetched_bytes"`
}

// Status reports the consumer's state. It asks Kafka nothing. After Run, only the counts remain.
func (c *Consumer) Status() Status { return c.status(1000) }

func (c *Consumer) status(mostStuck int) Status {
	const slowAfter = 5 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	now, core := time.Now(), c.core.Counts()
	status := Status{BufferedBytes: c.core.Buffered(), Counts: c.counts, Partitions: []PartitionStatus{}}
	status.Concurrency, status.Running = c.core.Concurrency()
	status.HandlerLatency, status.FetchLatency = c.handlerTimes.report(), c.fetchTimes.report()
	counts := &status.Counts
	counts.Filtered, counts.Permanent, counts.Unavailable = core.Filtered, core.Permanent, core.Unavailable
	counts.Acked, counts.Failed, counts.DeadLettered = core.Acked, core.Failed, core.DeadLettered
	counts.Skipped, counts.Vanished, counts.RefetchedBytes = core.TooOld+core.Skipped, counts.Vanished+core.Vanished, core.Refetched
	for _, a := range c.assignments() {
		l := a.lease
		if l == nil {
			continue
		}
		s := l.core.Status(mostStuck, now.Add(-slowAfter))
		p := PartitionStatus{
			Topic: a.Topic, Partition: a.ID, Start: l.logStart, Committed: l.stored.Offset, Frontier: s.Frontier, End: s.End,
			Lag: s.Unfinished, Unfinished: s.Unfinished, Running: s.Running, HeldKeys: s.HeldKeys, Paused: c.paused.has(a.Partition) || l.core.Halted(),
			Outage: s.Outage, Degraded: l.stored.loss == checkpoint.LostFinished,
			Stuck: make([]StuckRecord, 0, len(s.Stuck)), StuckCount: s.StuckCount,
		}
		if c.restored != nil {
			p.Committed = max(p.Committed, l.mirrored.Offset)
		}
		if s.Oldest >= 0 {
			p.OldestAge = max(0, now.Sub(time.UnixMilli(s.Oldest)))
		}
		if p.Committed >= 0 {
			p.Lag = max(0, p.End-p.Committed)
		}
		if l.trouble != nil {
			p.ReadError = l.trouble.Error()
		}
		for _, r := range s.Stuck {
			stuck := StuckRecord{Offset: r.Offset, Key: r.Key, Attempts: r.Attempts, Error: r.Error, Behind: r.Behind, Running: r.Running, Parked: r.Parked}
			if !r.Since.IsZero() {
				stuck.Age = now.Sub(r.Since)
			}
			p.Stuck = append(p.Stuck, stuck)
		}
		status.Partitions = append(status.Partitions, p)
	}
	return status
}

package offsets

// Backlog is what a checkpoint says of the records from the commit on. A record
// below Frontier is finished, unless it is in Open or is one of the Held.
type Backlog struct {
	// Frontier is the offset from which every record is unfinished.
	Frontier int64
	// Open are the unfinished stretches below Frontier, ascending.
	Open []Span
	// Held is about how many more wait behind stuck keys, somewhere in HeldSpan.
	Held     int64
	HeldSpan Span
	// Failing are the unfinished records that have failed, ascending. They have
	// only what the checkpoint says; [Admin.Why] also reads their keys and values.
	Failing []WaitingRecord
	// Paused says that an operator has paused the partition.
	Paused bool
}

// Span is the offsets from From up to, but not including, To.
type Span struct{ From, To int64 }

// Backlog returns false if the commit carries no valid checkpoint.
func (p Partition) Backlog() (Backlog, bool) {
	cp := p.checkpoint
	if cp == nil {
		return Backlog{}, false
	}
	b := Backlog{Frontier: cp.Frontier, Paused: cp.Ops.Paused}
	for _, run := range cp.Open {
		b.Open = append(b.Open, Span(run))
	}
	for _, held := range cp.Held {
		b.Held, b.HeldSpan = b.Held+held.Waiting, Span{cp.Held[0].From, cp.Frontier}
	}
	for _, f := range cp.Failures {
		b.Failing = append(b.Failing, WaitingRecord{Offset: f.Offset, Attempts: f.Attempts, FirstFailure: f.First, Error: f.Error, Parked: f.Parked})
	}
	return b, true
}

package simulation

// Situation is something rare that the seeds must reach to prove anything about it.
type Situation uint8

// The situations.
const (
	KeyHeld Situation = iota
	CaughtUp
	Evicted
	Rewound
	PartitionStalled
	HeldKeyInherited
	CrashInCatchUp
	CheckpointDegraded
	CheckpointRefused
	OrderChangedWhileHeld
	CutFoundOnLoad
	CutFoundMidStream
	OpenRecordVanished
	UnreadRecordExpired
	Narrowed
	CommitFenced
	AckAfterTimeout
	AckAfterDrop
	BreakerOpened
	LetterWritten
	LetterRefused
	Joined
	Followed
	BatchSplit
	SkippedAsOld
	Sprinted
	SkippedByOperator
	HandlerAbandoned
	Sought
	LetterReplayed
	ParkedKeyReplayed
	CommandRefused
	AnswerInherited
	situations
)

func (s Situation) String() string {
	return [situations]string{
		"key held", "caught up", "evicted", "rewound", "partition stalled", "held key inherited",
		"crash in catch-up", "checkpoint degraded", "checkpoint refused", "order changed while held",
		"cut found on load", "cut found mid-stream", "open record vanished", "unread record expired",
		"narrowed", "commit fenced", "ack after timeout", "ack after drop", "breaker opened",
		"letter written", "letter refused", "joined", "followed", "batch split", "skipped as old", "sprinted",
		"skipped by an operator", "handler abandoned", "sought", "letter replayed", "parked key replayed", "command refused", "answer inherited",
	}[s]
}

// Coverage says which situations a run reached.
type Coverage [situations]bool

func (w *world) reachIf(reached bool, s Situation) { w.coverage[s] = w.coverage[s] || reached }

package spout

import (
	"context"
	"errors"
)

// Store keeps a group's checkpoints somewhere other than Kafka. Package store
// opens the ones that come with Spout, and storetest checks one of your own.
// Its methods are called from many goroutines, and must return when ctx ends.
type Store interface {
	// Load returns every checkpoint of a group, in any order. A store that is
	// down must fail, never answer with fewer. If some cannot be read it returns
	// the others, with an error that wraps [ErrDamaged].
	Load(ctx context.Context, group string) ([]Checkpoint, error)
	// Claim makes the caller the owner of a partition, whether or not it has a
	// checkpoint and even if that is damaged. Once it has returned, no write
	// under an earlier claim of that partition takes effect.
	Claim(ctx context.Context, group, topic string, partition int32) (Claim, error)
	// Save replaces the partition's checkpoint, durably, and as a whole or not at
	// all. It fails with an error that wraps [ErrFenced] if there is a later claim.
	Save(ctx context.Context, claim Claim, checkpoint Checkpoint) error
	// Reset is Save for a position that was chosen instead of reached. It also
	// forgets whatever else the store knows of which records are finished.
	Reset(ctx context.Context, claim Claim, checkpoint Checkpoint) error
}

// Checkpoint is a group's progress in one partition.
type Checkpoint struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the lowest that may be unfinished, as in a Kafka commit.
	Offset int64 `json:"offset"`
	// LeaderEpoch is -1 if it is unknown.
	LeaderEpoch int32 `json:"leader_epoch"`
	// TopicID is the topic's id in hexadecimal, or empty if it is unknown.
	TopicID string `json:"topic_id,omitempty"`
	// Metadata says what is finished above Offset. It is ASCII, at most
	// [MaxStoredMetadata] bytes long, and may be empty.
	Metadata string `json:"metadata,omitempty"`
	// StartedOver is the last Config.StartOver that was applied to the partition.
	StartedOver string `json:"started_over,omitempty"`
}

// MaxStoredMetadata is the longest Checkpoint.Metadata that a [Store] is given.
const MaxStoredMetadata = 256 << 10

// Claim is the ownership of one partition in a [Store].
type Claim struct {
	Group, Topic string
	Partition    int32
	// Token differs from that of every earlier claim of the partition.
	Token int64
}

type claimKey struct{}

// ClaimOf returns the claim under which a handler's record was delivered, if
// Config.Store is set. A handler that writes to the same database as the store
// can check it there, so that a former owner's writes are refused too.
func ClaimOf(ctx context.Context) (Claim, bool) {
	claim, ok := ctx.Value(claimKey{}).(Claim)
	return claim, ok
}

// ErrFenced is wrapped by the error of a write under a claim that is no longer
// the latest. A handler that returns it spends no attempt, and its partition is loaded again.
var ErrFenced = errors.New("another owner has claimed the partition")

// ErrDamaged is wrapped by the error of a [Store] that holds what it cannot read.
var ErrDamaged = errors.New("the stored checkpoint is damaged")

package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// transactionTimeout is how long a member that died in a transaction holds up
// its successor and those who read its output.
const transactionTimeout = 10 * time.Second

// ErrUnknownOutcome is wrapped by the error of a transaction that may or may not have committed.
var ErrUnknownOutcome = errors.New("the transaction's outcome is unknown")

// OutputError is the failure of one of a transaction's records. It does not
// wrap Err, which must not be taken to be about the partition being committed.
type OutputError struct {
	Index int
	Topic string
	Err   error
}

func (e *OutputError) Error() string { return fmt.Sprintf("write to topic %q: %v", e.Topic, e.Err) }

// Transactor writes records and commits together. It is not safe for concurrent use.
type Transactor struct {
	dialer Dialer
	id     string
	client client // made afresh after any failure
}

// Transactor returns one with a transactional id. It connects when first used.
func (d Dialer) Transactor(id string) *Transactor { return &Transactor{dialer: d, id: id} }

// Close abandons any open transaction to its timeout.
func (t *Transactor) Close() {
	t.client.close()
	t.client = client{}
}

func (t *Transactor) connect(ctx context.Context) (err error) {
	if t.client.Client != nil {
		return nil
	}
	// From version 5 the offsets request belongs to another transaction protocol,
	// and a request sent from outside franz-go cannot learn which is in use.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	t.client, err = t.dialer.dial([]kgo.Opt{kgo.TransactionTimeout(transactionTimeout), kgo.UnknownTopicRetries(1)},
		kgo.TransactionalID(t.id), kgo.MaxVersions(versions))
	if err == nil {
		// This also ends whatever the last client of this id left open.
		_, _, err = t.client.ProducerID(ctx)
	}
	return err
}

// Commit writes records, of which there must be some, and commits in one
// transaction. After an error nothing of it took effect, unless that wraps ErrUnknownOutcome.
func (t *Transactor) Commit(ctx context.Context, as Membership, records []*kgo.Record, commits map[Partition]Commit) (refused map[Partition]error, err error) {
	if !as.Joined() {
		return nil, ErrNotMember
	}
	if err := t.connect(ctx); err != nil {
		t.Close()
		return nil, err
	}
	// Only closing the client ends the wait for a record that has been sent.
	closeClient := sync.OnceFunc(t.client.close)
	keep := context.AfterFunc(ctx, closeClient)
	if refused, err = t.prepare(ctx, as, records, commits); err == nil {
		if err = t.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
			err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
	} else {
		_ = t.client.EndTransaction(ctx, kgo.TryAbort) // the next client does it otherwise
	}
	if !keep() || err != nil {
		closeClient()
		t.client = client{}
	}
	return refused, err
}

func (t *Transactor) prepare(ctx context.Context, as Membership, records []*kgo.Record, commits map[Partition]Commit) (map[Partition]error, error) {
	if err := t.client.BeginTransaction(); err != nil {
		return nil, err
	}
	for _, result := range t.client.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return nil, &OutputError{Index: slices.Index(records, result.Record), Topic: result.Record.Topic, Err: result.Err}
		}
	}
	producer, epoch, err := t.client.ProducerID(ctx)
	if err != nil {
		return nil, err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = t.id, producer, epoch, as.group
	added, err := add.RequestWith(ctx, t.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return nil, err
	}

	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = t.id, producer, epoch
	req.Group, req.MemberID, req.Generation, req.InstanceID = as.group, as.member, as.generation, as.instance
	partitions := map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	for partition, commit := range commits {
		p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = partition.ID, commit.Offset, commit.LeaderEpoch, &commit.Metadata
		partitions[partition.Topic] = append(partitions[partition.Topic], p)
	}
	for name, p := range partitions {
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: name, Partitions: p})
	}
	resp, err := req.RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	refused, answered := map[Partition]error{}, 0
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if answered++; p.ErrorCode != 0 {
				err = kerr.ErrorForCode(p.ErrorCode)
				refused[Partition{topic.Topic, p.Partition}] = err
			}
		}
	}
	if err == nil && answered != len(commits) {
		err = errLeftOut
	}
	return refused, err
}

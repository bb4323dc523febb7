package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/reader"
)

const receiptVersion = 1

// receipt says that Kafka acknowledged the replay of some letters. Receipts
// name letters, not a position, so runs with different filters add up; and they
// are records, not committed offsets, which would expire and have a size limit.
//
// The key is TOPIC/TOPIC-ID/HASH. The id keeps a recreated topic from inheriting
// receipts, and the hash of the value keeps compaction from removing any.
type receipt struct {
	Version   int       `json:"version"`
	Partition int32     `json:"partition"`
	Runs      []run     `json:"runs"`
	To        string    `json:"to,omitempty"` // empty: each letter's origin
	At        time.Time `json:"at"`
}

// run is the first and last of consecutive offsets.
type run [2]int64

var errNewerReceipt = errors.New("it was written by a newer Spout: upgrade to read it")

func (r receipt) record(topic, keyPrefix string) (*kgo.Record, error) {
	value, err := json.Marshal(r)
	hash := sha256.Sum256(value)
	return &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, "%s%x", keyPrefix, hash[:16]), Value: value}, err
}

func parseReceipt(key, value []byte) (receipt, error) {
	var r receipt
	err := json.Unmarshal(value, &r)
	if r.Version > receiptVersion {
		return receipt{}, errNewerReceipt
	}
	hash := sha256.Sum256(value)
	if err != nil || r.Version != receiptVersion || !bytes.HasSuffix(key, fmt.Appendf(nil, "/%x", hash[:16])) ||
		slices.ContainsFunc(r.Runs, func(r run) bool { return r[0] < 0 || r[1] < r[0] }) {
		return receipt{}, errors.New("it is damaged")
	}
	return r, nil
}

// mergeRuns sorts runs and joins those that touch.
func mergeRuns(runs []run) []run {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a[0], b[0]) })
	merged := runs[:0]
	for _, r := range runs {
		if last := len(merged) - 1; last >= 0 && r[0]-1 <= merged[last][1] {
			merged[last][1] = max(merged[last][1], r[1])
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// receiptBook is all receipts of one dead-letter topic.
type receiptBook struct {
	keyPrefix string
	runs      map[int32][]run
}

func (b *receiptBook) covers(partition int32, offset int64) bool {
	runs := b.runs[partition]
	i, _ := slices.BinarySearchFunc(runs, offset, func(r run, offset int64) int { return cmp.Compare(r[1], offset) })
	return i < len(runs) && runs[i][0] <= offset
}

func (q *Queue) loadReceipts(ctx context.Context) (*receiptBook, error) {
	topic, err := q.describe(ctx, q.cfg.Topic)
	if err != nil {
		return nil, err
	}
	book := &receiptBook{keyPrefix: fmt.Sprintf("%s/%x/", q.cfg.Topic, topic.id), runs: map[int32][]run{}}
	for record, err := range q.records(ctx, reader.Config{Topic: q.cfg.ReceiptsTopic}) {
		if errors.Is(err, reader.ErrNoTopic) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("read the receipts of earlier replays: %w", err)
		}
		if record.Value == nil || !bytes.HasPrefix(record.Key, []byte(book.keyPrefix)) {
			continue
		}
		r, err := parseReceipt(record.Key, record.Value)
		if errors.Is(err, errNewerReceipt) {
			return nil, fmt.Errorf("receipt %s/%d/%d: %w", record.Topic, record.Partition, record.Offset, err)
		}
		if err != nil {
			q.cfg.Logger.Warn("a receipt is damaged, so its letters count as not replayed",
				"topic", record.Topic, "partition", record.Partition, "offset", record.Offset)
			continue
		}
		book.runs[r.Partition] = append(book.runs[r.Partition], r.Runs...)
	}
	for partition, runs := range book.runs {
		book.runs[partition] = mergeRuns(runs)
	}
	return book, nil
}

// prepareReceipts proves that receipts can be written before a letter is sent
// that would then go unremembered.
func (q *Queue) prepareReceipts(ctx context.Context, book *receiptBook) error {
	topic := q.cfg.ReceiptsTopic
	_, err := q.describe(ctx, topic)
	if errors.Is(err, reader.ErrNoTopic) {
		_, err = kadm.NewClient(q.client).CreateTopic(ctx, 1, -1, map[string]*string{"cleanup.policy": new("compact")}, topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			err = nil
		}
	} else if strings.Contains(q.setting(ctx, topic, "cleanup.policy"), "delete") {
		q.cfg.Logger.Warn("retention may delete receipts, and their letters would be sent again: set cleanup.policy=compact", "topic", topic)
	}
	if err == nil {
		err = q.client.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(book.keyPrefix + "probe")}).FirstErr()
	}
	if err != nil {
		return fmt.Errorf("nothing was sent, as %q cannot take the receipts: create it with cleanup.policy=compact and allow writes, or name another topic: %w", topic, err)
	}
	return nil
}

func (q *Queue) writeReceipts(ctx context.Context, book *receiptBook, sent []*Letter, to string) error {
	runs := map[int32][]run{}
	for _, l := range sent {
		runs[l.Partition] = append(runs[l.Partition], run{l.Offset, l.Offset})
	}
	var records []*kgo.Record
	now := time.Now().UTC().Truncate(time.Millisecond)
	for partition, runs := range runs {
		record, err := receipt{receiptVersion, partition, mergeRuns(runs), to, now}.record(q.cfg.ReceiptsTopic, book.keyPrefix)
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	return q.client.ProduceSync(ctx, records...).FirstErr()
}

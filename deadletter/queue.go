// Package deadletter lists, reads and replays the dead letters in a Kafka
// topic. It reads those of Spout, Spring Kafka and Kafka Connect.
//
// Nothing here changes the dead-letter topic or joins a consumer group. What
// has been replayed is remembered in Kafka, in a compacted topic of receipts.
package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/diagnose"
	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/reader"
)

// DefaultReceiptsTopic serves all dead-letter topics of a cluster. Its name
// keeps it out of the patterns that consumers subscribe to.
const DefaultReceiptsTopic = "_spout-dlq-receipts"

// stallLimit is how long a partition may be unavailable to a read or a write.
const stallLimit = time.Minute

// Config names a dead-letter topic. Only Topic is required.
type Config struct {
	Topic string
	// ReceiptsTopic is where replays are remembered. The first replay creates
	// it. The default is [DefaultReceiptsTopic].
	ReceiptsTopic string
	// Logger gets warnings. The default is [slog.Default].
	Logger *slog.Logger
	// OnRead, if set, is called with each letter read, whether or not it
	// matches, so that a long scan can show progress.
	OnRead func()
}

// Queue is an open dead-letter topic. It is safe for concurrent use, but two
// replays at once may both send a letter.
type Queue struct {
	cfg    Config
	client *kgo.Client
	// batchLimits maps a destination to its max.message.bytes.
	batchLimits sync.Map
}

// Open connects with opts, which give the seed brokers and any security
// settings, and checks that the topic exists. The caller closes the Queue.
func Open(ctx context.Context, cfg Config, opts ...kgo.Opt) (*Queue, error) {
	cfg.ReceiptsTopic = cmp.Or(cfg.ReceiptsTopic, DefaultReceiptsTopic)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	for _, name := range []string{cfg.Topic, cfg.ReceiptsTopic} {
		if err := letter.CheckTopic(name); err != nil {
			return nil, err
		}
	}
	if cfg.Topic == cfg.ReceiptsTopic {
		return nil, fmt.Errorf("%q cannot hold both the letters and their receipts", cfg.Topic)
	}
	q := &Queue{cfg: cfg}
	var err error
	q.client, err = kgo.NewClient(append(slices.Clone(opts),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytesFn(q.batchLimit),
		// A write of unknown fate gets no receipt, so giving up on it can only repeat it.
		kgo.AllowIdempotentProduceCancellation(),
	)...)
	if err != nil {
		return nil, err
	}
	if err = diagnose.Reach(ctx, q.client); err == nil {
		_, err = q.describe(ctx, cfg.Topic)
	}
	if err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Close releases the connections.
func (q *Queue) Close() { q.client.Close() }

// Letters iterates over the letters that match, up to the end that the topic
// has now. Each partition's come in order. An error comes last, with a nil letter.
func (q *Queue) Letters(ctx context.Context, filter Filter) iter.Seq2[*Letter, error] {
	return func(yield func(*Letter, error) bool) {
		receipts, err := q.loadReceipts(ctx)
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			q.cfg.Logger.Warn("the receipts may not be read, so no letter shows as replayed", "topic", q.cfg.ReceiptsTopic)
			receipts, err = &receiptBook{}, nil
		}
		if err != nil {
			yield(nil, err)
			return
		}
		q.scan(ctx, filter, receipts)(yield)
	}
}

func (q *Queue) scan(ctx context.Context, filter Filter, receipts *receiptBook) iter.Seq2[*Letter, error] {
	return func(yield func(*Letter, error) bool) {
		cfg := reader.Config{Topic: q.cfg.Topic, Partitions: filter.Partitions}
		if len(filter.Offsets) > 0 {
			cfg.To = reader.Offset(max(0, slices.Max(filter.Offsets)+1))
			if len(filter.Partitions) == 1 {
				cfg.From = reader.Offset(slices.Min(filter.Offsets))
			}
		}
		matches := filter.compile()
		for record, err := range q.records(ctx, cfg) {
			if err != nil {
				yield(nil, err)
				return
			}
			if q.cfg.OnRead != nil {
				q.cfg.OnRead()
			}
			l := Parse(record)
			l.Replayed = receipts.covers(l.Partition, l.Offset)
			if matches(l) && !yield(l, nil) {
				return
			}
		}
	}
}

// records reads to cfg.To, or else to the present end.
func (q *Queue) records(ctx context.Context, cfg reader.Config) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		cfg.To = cmp.Or(cfg.To, reader.Latest())
		cfg.StallLimit, cfg.Logger = stallLimit, q.cfg.Logger
		r, err := reader.Open(ctx, q.client, cfg)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		r.All(ctx)(yield)
	}
}

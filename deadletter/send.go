package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/ops"
)

// A batch is what a crash can repeat, and what a replay holds in memory.
const (
	maxBatchLetters = 500
	maxBatchBytes   = 8 << 20
)

func (r *replay) send(ctx context.Context, o outgoing) error {
	if !r.opts.Execute {
		r.count(o)
		return nil
	}
	r.batch = append(r.batch, o)
	r.batchBytes += o.detach()
	most := maxBatchLetters
	if r.opts.Via != nil {
		most = ops.MaxReplay
	}
	if len(r.batch) < most && r.batchBytes < maxBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

// detach copies the record's bytes and returns their size. They point into a
// whole fetch, which a rare match would otherwise keep in memory.
func (o outgoing) detach() int {
	o.letter.Key, o.letter.Value, o.letter.Headers, o.letter.StackTrace = nil, nil, nil, ""
	o.record.Key, o.record.Value = bytes.Clone(o.record.Key), bytes.Clone(o.record.Value)
	size := len(o.record.Key) + len(o.record.Value) + len(o.letter.Error)
	for i, h := range o.record.Headers {
		o.record.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// flush sends the batch, then writes receipts for what was acknowledged.
func (r *replay) flush(ctx context.Context) error {
	batch := r.batch
	r.batch, r.batchBytes = nil, 0
	if len(batch) == 0 {
		return nil
	}
	if !r.receiptsReady && !r.opts.NoReceipts {
		limited, cancel := context.WithTimeout(ctx, stallLimit)
		defer cancel()
		if err := r.q.prepareReceipts(limited, r.receipts); err != nil {
			return err
		}
		r.receiptsReady = true
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Stopping between a letter and its receipt would repeat the letter.
	ctx = context.WithoutCancel(ctx)
	transport := r.produce
	if r.opts.Via != nil {
		transport = r.deliver
	}
	sent, failure := transport(ctx, batch)
	if r.opts.NoReceipts {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	if err := r.q.writeReceipts(ctx, r.receipts, sent, r.opts.To); err != nil {
		return errors.Join(failure, fmt.Errorf("the last %d letters were sent but got no receipt in %q, so the next replay may repeat them: %w",
			len(sent), r.q.cfg.ReceiptsTopic, err))
	}
	return failure
}

// produce returns the letters that Kafka acknowledged, and the first failure
// that is not the letter's own fault.
func (r *replay) produce(ctx context.Context, batch []outgoing) (sent []*Letter, failure error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	results := make([]error, len(batch))
	var pending sync.WaitGroup
	pending.Add(len(batch))
	for i, o := range batch {
		r.q.client.Produce(ctx, o.record, func(_ *kgo.Record, err error) {
			results[i] = err
			pending.Done()
		})
	}
	_ = r.q.client.Flush(ctx) // only cuts the linger short; each record reports for itself
	pending.Wait()

	for i, o := range batch {
		switch err := results[i]; {
		case err == nil:
			r.count(o)
			sent = append(sent, o.letter)
		case errors.Is(err, kerr.MessageTooLarge):
			r.refuse(o.letter, fmt.Sprintf("too large for topic %q: raise its max.message.bytes", o.record.Topic))
		case failure == nil:
			failure = fmt.Errorf("send letter %d/%d to %q: %w", o.letter.Partition, o.letter.Offset, o.record.Topic, err)
		}
	}
	return sent, failure
}

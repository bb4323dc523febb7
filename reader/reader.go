package reader

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"
)

const defaultFetchBytes = 8 << 20

// NoEnd is Range.To for a reader that follows the topic.
const NoEnd int64 = -1

// Range is the offsets [From, To) of one partition.
type Range struct {
	Partition int32
	From, To  int64
}

// Reader hands out the records of a range. Each partition's come in offset
// order, and partitions interleave in no fixed way. It is not safe for concurrent use.
type Reader struct {
	topic  *topic
	starts []cursor
	scan   *scan
	queue  []*kgo.Record
	count  int64
	err    error
}

// Open fixes the range that cfg describes. ctx covers only that.
//
// The client needs no consumer options and stays the caller's to close. Readers
// can share one, but a reader that follows an idle topic delays that client's
// other fetches by up to half a second.
func Open(ctx context.Context, client *kgo.Client, cfg Config) (*Reader, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.FetchBytes = cmp.Or(cfg.FetchBytes, defaultFetchBytes)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	t := &topic{client: client, cfg: cfg}
	starts, err := t.resolve(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{topic: t, starts: starts, scan: newScan(t, starts)}, nil
}

// Ranges returns the offsets that Open settled on, by partition.
func (r *Reader) Ranges() []Range {
	ranges := make([]Range, len(r.starts))
	for i, c := range r.starts {
		ranges[i] = Range{Partition: c.partition, From: c.next, To: c.end}
	}
	return ranges
}

// Next returns the next record, which the caller may keep, or [io.EOF] at the
// end of the range. If ctx ends it returns ctx's error, and can be called again.
// Any other error is final until Rewind.
func (r *Reader) Next(ctx context.Context) (*kgo.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if limit := r.topic.cfg.Max; limit > 0 && r.count == limit && r.err == nil {
		r.stop(io.EOF)
	}
	for len(r.queue) == 0 {
		if r.err != nil {
			return nil, r.err
		}
		var err error
		if r.queue, err = r.scan.next(ctx); err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			r.stop(err)
		}
	}
	record := r.queue[0]
	r.queue = r.queue[1:]
	r.count++
	return record, nil
}

// All iterates over the remaining records. An error comes last, with a nil record.
func (r *Reader) All(ctx context.Context) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for {
			record, err := r.Next(ctx)
			if err == io.EOF || !yield(record, err) || err != nil { //nolint:errorlint // a broken connection wraps io.EOF
				return
			}
		}
	}
}

// Buffered returns how many fetched records are waiting. At 0 the next call to
// Next may block, so that is the time to flush output.
func (r *Reader) Buffered() int { return len(r.queue) }

// Rewind starts again on the same Ranges, whatever has been written since. If
// retention has taken the start of one, Next returns an [OutOfRangeError].
func (r *Reader) Rewind() {
	if errors.Is(r.err, ErrClosed) {
		return
	}
	r.stop(nil)
	for i := range r.starts {
		r.starts[i].floating = false
	}
	r.scan, r.count = newScan(r.topic, r.starts), 0
}

// Close ends the reader's fetches. It may be called twice.
func (r *Reader) Close() { r.stop(ErrClosed) }

func (r *Reader) stop(err error) {
	r.scan.close()
	r.queue, r.err = nil, err
}

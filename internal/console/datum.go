package console

import (
	"context"
	"encoding/hex"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What is shown of a record.
const (
	mostValueBytes = 16 << 10
	mostFieldBytes = 1 << 10
	mostErrorBytes = 8 << 10
	mostHeaders    = 50
)

// A datum is a key, a value or a header, for reading. A null one is a nil *datum.
type datum struct {
	// Text is hexadecimal if the bytes are not UTF-8.
	Text   string `json:"text"`
	Binary bool   `json:"binary,omitempty"`
	// Size is that of the whole, of which Text is only the start if Cut.
	Size int  `json:"size"`
	Cut  bool `json:"cut,omitempty"`
}

// newDatum shows up to limit bytes of data, which is the start of size bytes.
func newDatum(data []byte, size, limit int) *datum {
	if data == nil {
		return nil
	}
	data = data[:min(len(data), limit)]
	d := &datum{Size: size, Cut: len(data) < size}
	text := data
	// A cut through a character does not make text binary.
	for d.Cut && len(text) > 0 && len(data)-len(text) < utf8.UTFMax-1 && !utf8.Valid(text) {
		text = text[:len(text)-1]
	}
	if d.Binary = !utf8.Valid(text); d.Binary {
		d.Text = hex.EncodeToString(data)
	} else {
		d.Text = string(text)
	}
	return d
}

func wholeDatum(data []byte, limit int) *datum { return newDatum(data, len(data), limit) }

type headerView struct {
	Key   *datum `json:"key"`
	Value *datum `json:"value"`
}

type recordView struct {
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp time.Time    `json:"timestamp,omitzero"`
	Key       *datum       `json:"key"`
	Value     *datum       `json:"value"`
	Headers   []headerView `json:"headers"`
	// MoreHeaders is how many were left out.
	MoreHeaders int `json:"more_headers,omitempty"`
	// Problem is why the key or value could not be decoded.
	Problem string `json:"problem,omitempty"`
}

func (c *console) decode(ctx context.Context, r *kgo.Record) (*kgo.Record, error) {
	if c.cfg.Decode == nil {
		return r, nil
	}
	return c.cfg.Decode(ctx, r)
}

func newRecordView(r *kgo.Record, problem error) recordView {
	v := recordView{
		Partition: r.Partition, Offset: r.Offset, Timestamp: showable(r.Timestamp),
		Key: wholeDatum(r.Key, mostFieldBytes), Value: wholeDatum(r.Value, mostValueBytes),
		Headers: []headerView{}, MoreHeaders: max(len(r.Headers)-mostHeaders, 0), Problem: explain(problem),
	}
	for _, h := range r.Headers[:len(r.Headers)-v.MoreHeaders] {
		v.Headers = append(v.Headers, headerView{wholeDatum([]byte(h.Key), mostFieldBytes), wholeDatum(h.Value, mostFieldBytes)})
	}
	return v
}

// showable drops a time that a producer left out or that JSON cannot hold.
func showable(t time.Time) time.Time {
	if t = t.UTC(); t.Unix() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit] + "…"
}

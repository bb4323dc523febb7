package decoding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/registry"
	"github.com/spout/spout/internal/recordio"
)

// View is a record as read and dlq show print it.
type View struct {
	// Record has each field that was decoded as JSON on one line, and the others as they were.
	*kgo.Record
	// Problem is why the record could not be decoded or filtered.
	Problem            error
	jsonKey, jsonValue bool
}

// View decodes and filters a record, and says whether to show it. One that has a
// problem is shown. The error is about the registry, and not the record.
func (p *Pipeline) View(ctx context.Context, record *kgo.Record) (v View, show bool, _ error) {
	if !p.decodesKey && !p.decodesValue && !p.Filters() {
		return View{Record: record}, true, nil
	}
	r := &spout.Record{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp,
		Key: record.Key, Value: record.Value, Headers: record.Headers,
	}
	if p.tagged != nil && !p.tagged(r) {
		return v, false, nil
	}
	var keyErr, valueErr error
	if p.decodesKey && r.Key != nil {
		key, err := p.converter.Key.Key(ctx, r)
		if keyErr, v.jsonKey = err, err == nil; v.jsonKey {
			r.Key = compact(key)
		}
	}
	if p.decodesValue && r.Value != nil {
		value, err := p.converter.Value.Value(ctx, r)
		if valueErr, v.jsonValue = err, err == nil; v.jsonValue {
			r.Value = compact(value)
		}
	}
	for _, err := range []error{keyErr, valueErr} {
		if _, bad := errors.AsType[*decode.Error](err); err != nil && !bad && !errors.Is(err, registry.ErrUnknownSchema) {
			return v, false, fmt.Errorf("%s/%d/%d: %w", r.Topic, r.Partition, r.Offset, err)
		}
	}
	v.Record = new(*record)
	v.Key, v.Value, v.Problem = r.Key, r.Value, cmp.Or(valueErr, keyErr)
	if v.Problem == nil && p.expression != nil {
		show, v.Problem = p.expression.Match(r)
		return v, show || v.Problem != nil, nil
	}
	return v, true, nil
}

func compact(text []byte) []byte {
	var out bytes.Buffer
	if json.Compact(&out, text) != nil {
		return text
	}
	return out.Bytes()
}

// Envelope is recordio.Envelope with decoded fields as JSON instead of strings.
// It repeats the fields from the key on, to keep their order.
type Envelope struct {
	recordio.Envelope
	Key         json.Marshaler `json:"key,omitzero"`
	KeyBase64   []byte         `json:"key_base64,omitzero"`
	Value       json.Marshaler `json:"value,omitzero"`
	ValueBase64 []byte         `json:"value_base64,omitzero"`
	Headers     any            `json:"headers"`
	Problem     string         `json:"problem,omitempty"`
}

// Envelope returns the view as one line of JSON output.
func (v View) Envelope() Envelope {
	plain := recordio.NewEnvelope(v.Record)
	e := Envelope{Envelope: plain, KeyBase64: plain.KeyBase64, ValueBase64: plain.ValueBase64, Headers: plain.Headers}
	if v.jsonKey {
		e.Key = json.RawMessage(v.Key)
	} else if !plain.Key.IsZero() {
		e.Key = plain.Key
	}
	if v.jsonValue {
		e.Value = json.RawMessage(v.Value)
	} else if !plain.Value.IsZero() {
		e.Value = plain.Value
	}
	if v.Problem != nil {
		e.Problem = v.Problem.Error()
	}
	return e
}

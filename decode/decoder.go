// Package decode turns keys and values into Go values for a handler.
//
// A [Decoder] reads one format, and [Value], [KeyValue] and [Each] make handlers
// of decoders. Bytes that do not decode are a permanent failure, and so is a
// tombstone unless [Optional] or [Tombstones] says what it means.
//
// This package has strings and JSON. Its subpackages have Avro, Protobuf, JSON
// Schema and the Schema Registry, so that a program links only what it uses.
package decode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"

	"github.com/spout/spout"
	"github.com/spout/spout/decode/internal/limit"
)

// Field is a record's key or value.
type Field struct {
	// Data must not be changed.
	Data   []byte
	IsKey  bool
	Record *spout.Record
}

func (f Field) name() string {
	if f.IsKey {
		return "key"
	}
	return "value"
}

// Decoder reads keys or values as a T. It is safe for concurrent use.
type Decoder[T any] struct {
	read      func(context.Context, Field) (T, error)
	takesNull bool
}

// Func makes a decoder of a function, which never gets a null. Its error makes
// the record a permanent failure, unless it is a network error, is marked with
// [spout.Unavailable] or [spout.RetryAfter], or is [spout.ErrFiltered].
func Func[T any](read func(context.Context, Field) (T, error)) Decoder[T] {
	return Decoder[T]{read: read}
}

// Optional decodes a null key or a tombstone as nil, and anything else with d.
func Optional[T any](d Decoder[T]) Decoder[*T] {
	if d.read == nil {
		return Decoder[*T]{}
	}
	return Decoder[*T]{takesNull: true, read: func(ctx context.Context, f Field) (*T, error) {
		if f.Data == nil {
			return nil, nil
		}
		value, err := d.read(ctx, f)
		return &value, err
	}}
}

// ErrNull is the cause of an [Error] for a tombstone or null key that was not provided for.
var ErrNull = errors.New("it is null; decode.Optional accepts that")

// Error says that a key or value will never decode. It comes marked as
// [spout.Permanent]. Other errors of a decoder may pass with time.
type Error struct {
	IsKey bool
	Err   error
}

func (e *Error) Error() string {
	return fmt.Sprintf("decode %s: %.500v", Field{IsKey: e.IsKey}.name(), e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Key decodes a record's key. The error is fit to return from a handler, or to
// give to Batch.Fail or Delivery.Fail.
func (d Decoder[T]) Key(ctx context.Context, r *spout.Record) (T, error) {
	return d.decode(ctx, Field{Data: r.Key, IsKey: true, Record: r})
}

// Value is like [Decoder.Key] for the value.
func (d Decoder[T]) Value(ctx context.Context, r *spout.Record) (T, error) {
	return d.decode(ctx, Field{Data: r.Value, Record: r})
}

func (d Decoder[T]) decode(ctx context.Context, f Field) (value T, err error) {
	switch {
	case d.read == nil:
		return value, errors.New("decode: the Decoder is the zero value")
	case f.Data == nil && !d.takesNull:
		err = ErrNull
	case len(f.Data) > limit.Bytes:
		err = limit.ErrBytes
	default:
		if value, err = d.read(ctx, f); err == nil {
			return value, nil
		}
	}
	var zero T
	switch {
	case filtered(err):
		return zero, err
	case ctx.Err() != nil || mayPass(err):
		return zero, fmt.Errorf("decode %s: %w", f.name(), err)
	}
	return zero, spout.Permanent(&Error{IsKey: f.IsKey, Err: err})
}

// The runtime does not export the types of its marks.
var passingMarks = []reflect.Type{reflect.TypeOf(spout.Unavailable(nil)), reflect.TypeOf(spout.RetryAfter(0, nil))}

func mayPass(err error) bool {
	for _, mark := range passingMarks {
		if errors.As(err, reflect.New(mark).Interface()) {
			return true
		}
	}
	// An address that does not parse is a net.Error too.
	cause, network := errors.AsType[net.Error](err)
	switch cause := cause.(type) { // only the outermost counts
	case *net.ParseError, *net.AddrError:
		return false
	case *url.Error:
		return cause.Op != "parse"
	}
	return network
}

func filtered(err error) bool {
	return err == spout.ErrFiltered //nolint:errorlint // only the bare sentinel counts
}

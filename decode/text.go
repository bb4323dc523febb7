package decode

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/spout/spout/decode/internal/limit"
)

var errNotText = errors.New("it is not UTF-8")

// Bytes passes the record's own bytes on.
func Bytes() Decoder[[]byte] {
	return Func(func(_ context.Context, f Field) ([]byte, error) { return f.Data, nil })
}

// String decodes UTF-8 text, and refuses other bytes.
func String() Decoder[string] {
	return Func(func(_ context.Context, f Field) (string, error) {
		if !utf8.Valid(f.Data) {
			return "", errNotText
		}
		return string(f.Data), nil
	})
}

// JSON decodes as [UnmarshalJSON] does.
func JSON[T any]() Decoder[T] {
	return Func(func(_ context.Context, f Field) (T, error) { return UnmarshalJSON[T](f.Data) })
}

// UnmarshalJSON is encoding/json within this package's limits. It passes over a
// byte order mark, and refuses invalid UTF-8, and null for a T that cannot be nil.
func UnmarshalJSON[T any](data []byte) (value T, err error) {
	data = trimMark(data)
	switch {
	case len(data) >= 5 && data[0] == 0:
		return value, errors.New("it is not JSON, and begins like a Schema Registry record")
	case !utf8.Valid(data):
		return value, errNotText
	case string(bytes.TrimSpace(data)) == "null" && !nillable(reflect.TypeFor[T]()):
		return value, fmt.Errorf("JSON null is not a %T", value)
	}
	if err := measureJSON(data); err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("as JSON: %w", err)
	}
	return value, nil
}

func trimMark(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

func nillable(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Pointer || kind == reflect.Interface || kind == reflect.Map || kind == reflect.Slice
}

// measureJSON leaves the syntax to the parser.
func measureJSON(data []byte) error {
	var tally limit.Tally
	depth, deepest, quoted := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == ',':
			tally.Values++
		case c == '{' || c == '[':
			if c == '{' {
				tally.Objects++
			}
			tally.Values++
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return tally.Check(deepest)
}

// Lines decodes each line that is not blank with d, for [Each]. With [JSON] that
// is JSON Lines. A line for which d returns spout.ErrFiltered is left out.
func Lines[T any](d Decoder[T]) Decoder[[]T] {
	if d.read == nil {
		return Decoder[[]T]{}
	}
	return Func(func(ctx context.Context, f Field) (values []T, _ error) {
		number := 0
		for line := range bytes.Lines(trimMark(f.Data)) {
			if number++; len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			f.Data = bytes.TrimRight(line, "\r\n")
			switch value, err := d.read(ctx, f); {
			case filtered(err):
			case err != nil:
				return nil, fmt.Errorf("line %d: %w", number, err)
			case len(values) == limit.Objects:
				return nil, fmt.Errorf("it has more than %d lines", limit.Objects)
			default:
				values = append(values, value)
			}
		}
		return values, nil
	})
}

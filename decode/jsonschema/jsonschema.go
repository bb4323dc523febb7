// Package jsonschema decodes JSON, and validates it against its schema in a
// Schema Registry. registry.UncheckedJSON does without the validation.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/internal/limit"
	"github.com/spout/spout/decode/registry"
)

const (
	rootURL     = "registry://schemas/(root)"
	oppositeURL = "registry://schemas/(opposite)"

	// The validator keeps every reason why a document is not valid, each with its whole
	// path, and under a recursive choice they multiply at each level.
	explainedDepth = 8
)

// JSON passes on records that are valid.
func JSON() registry.Format[json.RawMessage] { return Into[json.RawMessage]() }

// Into reads records that are valid, as [decode.JSON] does. A schema that names
// no draft is draft 7. A $ref is only looked for among the schema's references.
func Into[T any]() registry.Format[T] {
	return registry.Format[T]{Type: sr.TypeJSON, Compile: func(s registry.Schema) (registry.Reader[T], error) {
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(jsonschema.Draft7)
		compiler.UseLoader(loader(s))
		schema, err := compiler.Compile(rootURL)
		if err != nil {
			return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
		}
		// Under "not" the validator keeps no reasons.
		if err := compiler.AddResource(oppositeURL, map[string]any{"not": map[string]any{"$ref": rootURL}}); err != nil {
			return nil, err
		}
		opposite, err := compiler.Compile(oppositeURL)
		if err != nil {
			return nil, err
		}
		return func(p registry.Payload) (T, error) {
			defer limit.Turn(len(p.Data))()
			value, err := decode.UnmarshalJSON[T](p.Data)
			if err == nil {
				err = validate(schema, opposite, p.Data)
			}
			return value, err
		}, nil
	}}
}

// loader keeps a schema from reading files or the network.
type loader registry.Schema

// Load matches the end of the URL, since an $id changes how a relative name begins.
func (l loader) Load(url string) (any, error) {
	text, longest := "", 0
	for _, ref := range l.References {
		name := strings.TrimLeft(ref.Name, "./")
		if len(name) > longest && (url == name || strings.HasSuffix(url, "/"+name)) {
			text, longest = ref.Text, len(name)
		}
	}
	if url == rootURL {
		text = l.Text
	}
	if text == "" {
		return nil, errors.New("it is not among the schema's references")
	}
	return jsonschema.UnmarshalJSON(strings.NewReader(text))
}

func validate(schema, opposite *jsonschema.Schema, data []byte) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	if err != nil {
		return err
	}
	if hasHugeNumber(document) {
		return errors.New("a number has over 1000 digits, or an exponent past 999")
	}
	if depth(document) > explainedDepth {
		if opposite.Validate(document) == nil {
			return errors.New("not valid, and nested too deep to say where")
		}
		return nil
	}
	err = schema.Validate(document)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(invalid.Causes) > 0 {
			invalid = invalid.Causes[0]
		}
		return fmt.Errorf("not valid %w", invalid)
	}
	return err
}

func depth(document any) (deepest int) {
	switch v := document.(type) {
	case []any:
		for _, item := range v {
			deepest = max(deepest, 1+depth(item))
		}
	case map[string]any:
		for _, item := range v {
			deepest = max(deepest, 1+depth(item))
		}
	}
	return deepest
}

// hasHugeNumber guards the validator, which expands 1e999999 to all its digits.
func hasHugeNumber(document any) bool {
	switch v := document.(type) {
	case json.Number:
		e := strings.IndexAny(string(v), "eE")
		return len(v) > 1000 || e >= 0 && len(strings.TrimLeft(string(v[e+1:]), "+-0")) > 3
	case []any:
		for _, item := range v {
			if hasHugeNumber(item) {
				return true
			}
		}
	case map[string]any:
		for _, item := range v {
			if hasHugeNumber(item) {
				return true
			}
		}
	}
	return false
}

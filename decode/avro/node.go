package avro

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// node is a type, with names resolved. A recursive type is a cycle.
type node struct {
	kind, logical string
	size, scale   int
	// labels are a record's field names or an enum's symbols.
	labels []string
	// parts are the fields, the branches, or the one type of items or values.
	parts []*node
}

// names are the types defined so far, by full name.
type names map[string]*node

func (known names) build(s *avro.SchemaNode, namespace string) (*node, error) {
	n := &node{kind: s.Type, logical: s.LogicalType, size: s.Size, scale: s.Scale}
	var parts []*avro.SchemaNode
	switch s.Type {
	case "null", "boolean", "int", "long", "float", "double", "string", "bytes":
	case "enum", "fixed":
		known.define(s, n)
		n.labels = s.Symbols
	case "record", "error":
		n.kind, namespace = "record", known.define(s, n)
		for i, field := range s.Fields {
			n.labels, parts = append(n.labels, field.Name), append(parts, &s.Fields[i].Type)
		}
	case "array":
		parts = append(parts, s.Items)
	case "map":
		parts = append(parts, s.Values)
	case "union":
		for i := range s.Branches {
			parts = append(parts, &s.Branches[i])
		}
	default:
		return known.find(s.Type, namespace)
	}
	for _, part := range parts {
		built, err := known.build(part, namespace)
		if err != nil {
			return nil, err
		}
		n.parts = append(n.parts, built)
	}
	return n, nil
}

func (known names) define(s *avro.SchemaNode, n *node) (namespace string) {
	namespace, name := s.Namespace, s.Name
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		namespace, name = name[:dot], name[dot+1:]
	}
	known[namespace+"."+name] = n
	return namespace
}

func (known names) find(name, namespace string) (*node, error) {
	for _, full := range []string{name, namespace + "." + name, "." + name} {
		if n := known[full]; n != nil {
			return n, nil
		}
	}
	return nil, fmt.Errorf("unknown type %q", name)
}

// isNull reports whether data, which the walker has accepted, is a null as a whole.
func (n *node) isNull(data []byte) bool {
	if n.kind == "union" {
		branch, _ := binary.Varint(data)
		n = n.parts[branch]
	}
	return n.kind == "null"
}

// unframe restores the length that Confluent's serializers leave out when the whole schema is "bytes".
func (n *node) unframe(data []byte) []byte {
	if n.kind != "bytes" {
		return data
	}
	return append(binary.AppendVarint(nil, int64(len(data))), data...)
}

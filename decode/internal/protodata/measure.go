package protodata

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spout/spout/decode/internal/limit"
)

const anyName = "google.protobuf.Any"

var errDamaged = errors.New("the Protobuf data is damaged or cut short")

// measure counts what a message would become: two bytes on the wire can be a whole struct.
type measure struct {
	limit.Tally
	types Types
	// forJSON also counts absent fields, which are written out, and what each Any holds.
	forJSON bool
	sawAny  bool
}

func (m *measure) message(data []byte, d protoreflect.MessageDescriptor, depth int) error {
	if m.Objects++; m.forJSON {
		m.Values += d.Fields().Len()
	}
	m.sawAny = m.sawAny || d.FullName() == anyName
	for {
		if err := m.Check(depth); err != nil || len(data) == 0 {
			return err
		}
		number, wire, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return errDamaged
		}
		data = data[tagSize:]
		size := protowire.ConsumeFieldValue(number, wire, data)
		if size < 0 {
			return errDamaged
		}
		if field := m.field(d, number); field != nil {
			if err := m.value(data[:size], field, wire, depth); err != nil {
				return err
			}
		}
		data = data[size:]
	}
}

func (m *measure) field(d protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if d.ExtensionRanges().Has(number) {
		if extension, err := m.types.FindExtensionByNumber(d.FullName(), number); err == nil {
			return extension.TypeDescriptor()
		}
	}
	return d.Fields().ByNumber(number)
}

func (m *measure) value(data []byte, field protoreflect.FieldDescriptor, wire protowire.Type, depth int) error {
	if field.IsList() || !m.forJSON {
		m.Values++
	}
	switch wire {
	case protowire.BytesType:
		data, _ = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		data, _ = protowire.ConsumeGroup(field.Number(), data)
	default:
		return nil
	}
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return m.message(data, field.Message(), depth+1)
	case protoreflect.StringKind, protoreflect.BytesKind:
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		m.Values += len(data) / 4
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		m.Values += len(data) / 8
	default:
		for _, b := range data {
			m.Values += int(^b >> 7) // the last byte of a packed varint
		}
	}
	return nil
}

// unpack measures the contents of each Any. It goes by the decoded message,
// since on the wire an Any may come in pieces.
func (m *measure) unpack(message protoreflect.Message, depth int) (err error) {
	if message.Descriptor().FullName() == anyName {
		return m.unpackAny(message, depth)
	}
	visit := func(v protoreflect.Value) bool {
		if inner, ok := v.Interface().(protoreflect.Message); ok {
			err = m.unpack(inner, depth+1)
		}
		return err == nil
	}
	message.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool { return visit(v) })
		case field.IsList():
			for i := 0; i < v.List().Len() && err == nil; i++ {
				visit(v.List().Get(i))
			}
		default:
			visit(v)
		}
		return err == nil
	})
	return err
}

func (m *measure) unpackAny(message protoreflect.Message, depth int) error {
	var (
		url  string
		data []byte
	)
	message.Range(func(_ protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch v := v.Interface().(type) {
		case string:
			url = v
		case []byte:
			data = v
		}
		return true
	})
	if url == "" {
		return nil
	}
	inner, err := m.types.FindMessageByURL(url)
	if err != nil {
		return fmt.Errorf("an Any holds %.100q, which the schema does not import", url)
	}
	// Each level of nesting copies all that is below it.
	m.Values += len(data) / (limit.Bytes / limit.Values)
	return m.unmarshal(data, inner.New(), depth+1)
}

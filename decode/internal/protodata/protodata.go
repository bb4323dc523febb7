// Package protodata reads Protobuf messages within the limits of package decode.
package protodata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/spout/spout/decode/internal/limit"
)

// Unmarshal is proto.Unmarshal into a new M, within the limits of package decode.
func Unmarshal[M proto.Message](data []byte) (message M, _ error) {
	defer limit.Turn(len(data))()
	fresh := message.ProtoReflect().New()
	m := measure{types: protoregistry.GlobalTypes}
	if err := m.unmarshal(data, fresh, 0); err != nil {
		return message, err
	}
	return fresh.Interface().(M), nil
}

// Types finds the types of extensions and of what a google.protobuf.Any holds.
type Types interface {
	protoregistry.MessageTypeResolver
	protoregistry.ExtensionTypeResolver
}

// ToJSON turns a message into Protobuf's standard JSON, with fields named as in
// the .proto file and zero values written out. If types is nil, those linked
// into the program are used.
func ToJSON(data []byte, descriptor protoreflect.MessageDescriptor, types Types) (json.RawMessage, error) {
	defer limit.Turn(len(data))()
	if types == nil {
		types = protoregistry.GlobalTypes
	}
	message := dynamicpb.NewMessage(descriptor)
	m := measure{types: types, forJSON: true}
	if err := m.unmarshal(data, message, 0); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Resolver: types}.Marshal(message)
	if err != nil {
		return nil, err
	}
	if len(text) > limit.Bytes {
		return nil, limit.ErrBytes
	}
	// protojson varies its spaces on purpose.
	var compact bytes.Buffer
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}

func (m *measure) unmarshal(data []byte, into protoreflect.Message, depth int) error {
	if len(data) >= 5 && data[0] == 0 && depth == 0 {
		return errors.New("it is not a bare Protobuf message, and begins like a Schema Registry record")
	}
	err := m.message(data, into.Descriptor(), depth)
	if err == nil {
		err = proto.UnmarshalOptions{Resolver: m.types}.Unmarshal(data, into.Interface())
	}
	if err != nil {
		return fmt.Errorf("as %s: %w", into.Descriptor().FullName(), err)
	}
	if m.forJSON && m.sawAny {
		return m.unpack(into, depth)
	}
	return nil
}

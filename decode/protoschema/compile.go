package protoschema

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/spout/spout/decode/internal/protodata"
)

// wellKnown declares imports that serializers take for granted and do not register.
var wellKnown = map[string]string{
	"confluent/meta.proto": `package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
		message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
	"confluent/type/decimal.proto": `package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"google/type/date.proto":       `package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/timeofday.proto":  `package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
	"google/type/money.proto":      `package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
	"google/type/latlng.proto":     `package google.type; message LatLng { double latitude = 1; double longitude = 2; }`,
	"google/type/decimal.proto":    `package google.type; message Decimal { string value = 1; }`,
}

// compile builds a file, and the types of it and all that it imports.
func compile(name string, find protocompile.ResolverFunc) (protoreflect.FileDescriptor, protodata.Types, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(
		func(name string) (protocompile.SearchResult, error) {
			found, err := find(name)
			if !errors.Is(err, fs.ErrNotExist) {
				return found, err
			}
			if text, ok := wellKnown[name]; ok {
				return protocompile.SearchResult{Source: strings.NewReader(`syntax = "proto3"; ` + text)}, nil
			}
			return found, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}))}
	compiled, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, nil, err
	}
	files := new(protoregistry.Files)
	return compiled[0], dynamicpb.NewTypes(files), register(files, compiled[0])
}

func register(files *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := files.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := register(files, file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return files.RegisterFile(file)
}

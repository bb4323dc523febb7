// Package protobuf decodes bare Protobuf messages. Package protoschema reads
// those of a Schema Registry, and .proto files.
package protobuf

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/internal/protodata"
)

// Message decodes into a generated type, as in Message[*orderpb.Order]().
func Message[M proto.Message]() decode.Decoder[M] {
	return decode.Func(func(_ context.Context, f decode.Field) (M, error) { return protodata.Unmarshal[M](f.Data) })
}

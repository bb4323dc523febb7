package protobuf_test

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/protobuf"
)

func ExampleMessage() {
	handler := decode.Value(protobuf.Message[*durationpb.Duration](), func(_ context.Context, _ *spout.Record, d *durationpb.Duration) error {
		fmt.Println("wait", d.AsDuration())
		return nil
	})
	fmt.Println(handler.Handle(context.Background(), &spout.Record{Value: []byte{0x08, 90}}))
	// Output:
	// wait 1m30s
	// <nil>
}

package registry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/avro"
	"github.com/spout/spout/decode/registry"
)

func ExampleDecoder() {
	fake := srfake.New()
	defer fake.Close()
	fake.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[{"name":"item","type":"string"}]}`})

	client, err := registry.New(registry.Config{URLs: []string{fake.URL()}})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	type Order struct {
		Item string `avro:"item"`
	}
	handler := decode.Value(registry.Decoder(client, avro.Into[Order]()), func(_ context.Context, _ *spout.Record, o Order) error {
		fmt.Println("ship", o.Item)
		return nil
	})

	// A consumer from spout.New would make this call.
	fmt.Println(handler.Handle(context.Background(), &spout.Record{Value: []byte("\x00\x00\x00\x00\x07\x06tea")}))
	// Output:
	// ship tea
	// <nil>
}

package decode_test

import (
	"context"
	"fmt"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
)

// deliver stands for a consumer from spout.New.
func deliver(handler spout.Handler, records ...*spout.Record) {
	for _, r := range records {
		if err := handler.Handle(context.Background(), r); err != nil {
			fmt.Println(err)
		}
	}
}

func ExampleKeyValue() {
	type Price struct{ Cents int }
	handler := decode.KeyValue(decode.String(), decode.Optional(decode.JSON[Price]()),
		func(_ context.Context, _ *spout.Record, sku string, price *Price) error {
			if price == nil {
				fmt.Println("delete", sku)
			} else {
				fmt.Println("set", sku, price.Cents)
			}
			return nil
		})
	deliver(handler, &spout.Record{Key: []byte("tea"), Value: []byte(`{"cents":250}`)}, &spout.Record{Key: []byte("tea")})
	// Output:
	// set tea 250
	// delete tea
}

func ExampleEach() {
	handler := decode.Each(decode.JSON[[]string](), func(_ context.Context, _ *spout.Record, address string) error {
		fmt.Println("mail", address)
		return nil
	})
	deliver(handler, &spout.Record{Value: []byte(`["a@example.com","b@example.com"]`)}, &spout.Record{Value: []byte(`[]`)})
	// Output:
	// mail a@example.com
	// mail b@example.com
	// filtered out
}

func ExampleTombstones() {
	ignore := spout.HandlerFunc(func(context.Context, *spout.Record) error { return spout.ErrFiltered })
	greet := decode.Value(decode.String(), func(_ context.Context, _ *spout.Record, name string) error {
		fmt.Println("hello", name)
		return nil
	})
	deliver(spout.Wrap(greet, decode.Tombstones(ignore)), &spout.Record{Value: []byte("world")}, &spout.Record{})
	// Output:
	// hello world
	// filtered out
}

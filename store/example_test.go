package store_test

import (
	"context"
	"fmt"
	"os"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
	"github.com/spout/spout/store"
)

// A consumer that starts again goes on from the checkpoint in its folder.
func ExampleOpen() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	broker := spouttest.NewStandalone()
	defer broker.Close()

	offsets := must(store.Open(ctx, "file:"+dir))
	defer offsets.Close()
	cfg := broker.Config("billing", "orders")
	cfg.Store = offsets

	for _, order := range []string{"tea", "cake"} {
		broker.Produce("orders", "ada", order)
		broker.Run(cfg, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
			fmt.Printf("handled %s\n", r.Value)
			return nil
		}))
		fmt.Println("stored offset", must(offsets.Load(ctx, "billing"))[0].Offset)
	}
	// Output:
	// handled tea
	// stored offset 1
	// handled cake
	// stored offset 2
}

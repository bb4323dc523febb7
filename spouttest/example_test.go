package spouttest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
)

type Order struct {
	Total int `json:"total"`
}

func charge(_ context.Context, _ *spout.Record, o Order) error {
	if o.Total < 0 {
		return spout.Permanent(errors.New("the total is negative"))
	}
	return nil
}

func Example() {
	b := spouttest.NewStandalone() // in a test: spouttest.New(t), with no Close
	defer b.Close()
	b.ProduceJSON("orders", "ada", Order{12}, Order{-1}, Order{30})

	cfg := b.Config("billing", "orders")
	cfg.DeadLetterTopic = "orders.dead"
	status := b.Run(cfg, spout.JSON(charge))

	fmt.Println("charged:", status.Counts.Acked)
	for _, letter := range b.DeadLetters("orders.dead") {
		fmt.Printf("dead: %s: %s\n", letter.Value, letter.Error)
	}
	fmt.Println("committed:", b.Committed("billing", "orders")[0])
	// Output:
	// charged: 2
	// dead: {"total":-1}: the total is negative
	// committed: 3
}

func ExampleBroker_Start() {
	b := spouttest.NewStandalone()
	defer b.Close()
	b.CreateTopic("orders", 3)
	member := b.Start(b.Config("billing", "orders"), spout.JSON(charge))

	b.ProduceJSON("orders", "ada", Order{12})
	fmt.Println(member.Wait().Counts.Acked)
	b.ProduceJSON("orders", "bob", Order{7}, Order{8})
	fmt.Println(member.Wait().Counts.Acked)
	// Output:
	// 1
	// 3
}

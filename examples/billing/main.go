// Billing is the README's example, made whole. To try it:
//
//	spout dev --topic orders:3 --topic orders.dead &
//	echo '{"customer": "ada", "item": "tea"}' | spout produce orders --key customer
//	go run ./examples/billing
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spout/spout"
)

// Order is a record's value.
type Order struct {
	Customer string `json:"customer"`
	Item     string `json:"item"`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := spout.New(spout.Config{
		Brokers:         []string{"localhost:9092"},
		Group:           "billing",
		Topics:          []string{"orders"},
		Concurrency:     256,
		DeadLetterTopic: "orders.dead",
	}, spout.JSON(func(ctx context.Context, r *spout.Record, o Order) error {
		return charge(ctx, o) // nil finishes the record; an error retries it
	}))
	if err != nil {
		return err
	}
	return c.Run(ctx) // nil after a clean stop
}

func charge(_ context.Context, o Order) error {
	_, err := fmt.Printf("charged %q for %q\n", o.Customer, o.Item)
	return err
}

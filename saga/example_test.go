package saga_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spout/spout/saga"
	"github.com/spout/spout/spouttest"
	"github.com/spout/spout/store/sqlstore"
)

type Order struct{ Status string }

type Event struct{ OrderID string }

func byOrder(e Event) string { return e.OrderID }

func submitted(_ context.Context, o *saga.Instance[Order], e Event) error {
	o.State.Status = "awaiting payment"
	o.Send("invoices", o.ID, e)
	o.Schedule("unpaid", 24*time.Hour)
	return nil
}

func paid(_ context.Context, o *saga.Instance[Order], e Event) error {
	o.State.Status = "paid"
	o.Send("shipments", o.ID, e)
	o.Complete() // which cancels the timeout
	return nil
}

func unpaid(_ context.Context, o *saga.Instance[Order]) error {
	o.State.Status = "cancelled"
	o.Send("cancellations", o.ID, Event{o.ID})
	o.Complete()
	return nil
}

func Example() {
	b := spouttest.NewStandalone()
	defer b.Close()
	for _, topic := range []string{"orders.saga", "invoices", "shipments", "cancellations"} {
		b.CreateTopic(topic, 1)
	}
	b.ProduceJSON("payments", "card-7", Event{"A1"}) // it may well be handled first
	b.ProduceJSON("submissions", "ada", Event{"A1"})

	if err := runOrders(b); err != nil {
		fmt.Println(err)
	}
	fmt.Println(len(b.Records("invoices")), "invoice,", len(b.Records("shipments")), "shipment")
	// Output:
	// paid true
	// 1 invoice, 1 shipment
}

func runOrders(b *spouttest.Broker) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "sagas")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db"), sqlstore.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	cfg := b.Config("orders")
	cfg.UntilEnd = true

	cfg.Store = db
	orders, err := saga.New(ctx, cfg, saga.Options{Name: "orders"},
		saga.Start("submissions", byOrder, submitted),
		saga.On("payments", byOrder, paid),
		saga.OnTimeout("unpaid", unpaid),
	)
	if err != nil {
		return err
	}
	if err := orders.Run(ctx); err != nil {
		return err
	}

	order, completed, err := orders.Load(ctx, "A1")
	fmt.Println(order.Status, completed)
	return err
}

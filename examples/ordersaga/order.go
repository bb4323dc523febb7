package main

import (
	"context"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/saga"
)

// order is the saga's state.
type order struct {
	Status    string        `json:"status"`
	Price     int           `json:"price"`
	Paid      int           `json:"paid"`
	PayWithin time.Duration `json:"pay_within_ns"`
}

// event is what the shop, the warehouse and the bank say of an order.
type event struct {
	Order     string        `json:"order"`
	Cents     int           `json:"cents,omitempty"`
	PayWithin time.Duration `json:"pay_within_ns,omitempty"`
}

// command is what the saga asks of them.
type command struct {
	Order string `json:"order"`
	Do    string `json:"do"`
	Cents int    `json:"cents,omitempty"`
}

func newOrders(ctx context.Context, cfg spout.Config) (*saga.Runner[order], error) {
	byOrder := func(e event) string { return e.Order }
	return saga.New(ctx, cfg, saga.Options{Name: *name},
		saga.Start(topic("submitted"), byOrder, submit),
		saga.On(topic("accepted"), byOrder, accept),
		saga.On(topic("paid"), byOrder, pay).EvenIfCompleted(),
		saga.On(topic("shipped"), byOrder, ship),
		saga.OnTimeout("reminder", remind),
		saga.OnTimeout("payment", cancel),
	)
}

func submit(_ context.Context, o *saga.Instance[order], e event) error {
	o.State = order{Status: "submitted", Price: e.Cents, PayWithin: e.PayWithin}
	send(o, "reserve", 0)
	return nil
}

func accept(_ context.Context, o *saga.Instance[order], _ event) error {
	if o.State.Status != "submitted" {
		return spout.ErrFiltered
	}
	o.State.Status = "accepted"
	send(o, "charge", o.State.Price)
	o.Schedule("reminder", o.State.PayWithin/2)
	return nil
}

// pay takes instalments, so it relies on message ids to tell a repeat from the next one.
func pay(_ context.Context, o *saga.Instance[order], e event) error {
	switch o.State.Status {
	case "submitted":
		return saga.ErrNotYet
	case "accepted":
		if o.State.Paid += e.Cents; o.State.Paid >= o.State.Price {
			o.State.Status = "paid"
			o.Cancel("reminder")
			o.Cancel("payment")
			send(o, "ship", 0)
		}
	default:
		send(o, "refund", e.Cents)
	}
	return nil
}

func ship(_ context.Context, o *saga.Instance[order], _ event) error {
	if o.State.Status != "paid" {
		return saga.ErrNotYet
	}
	o.State.Status = "shipped"
	send(o, "thank", 0)
	o.Complete()
	return nil
}

func remind(_ context.Context, o *saga.Instance[order]) error {
	send(o, "remind", 0)
	o.Schedule("payment", o.State.PayWithin/2)
	return nil
}

// cancel compensates for what has been done so far.
func cancel(_ context.Context, o *saga.Instance[order]) error {
	o.State.Status = "cancelled"
	if o.State.Paid > 0 {
		send(o, "refund", o.State.Paid)
		o.State.Paid = 0
	}
	send(o, "release", 0)
	o.Complete()
	return nil
}

func send(o *saga.Instance[order], do string, cents int) {
	o.Send(topic("commands"), o.ID, command{Order: o.ID, Do: do, Cents: cents})
}

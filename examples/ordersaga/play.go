package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/spout/spout"
	"github.com/spout/spout/saga"
)

const price = 1200

var customers = []struct {
	name, habit string
	payWithin   time.Duration
}{
	{"ada", "pays when asked", time.Hour},
	{"bob", "pays before the order exists", time.Hour},
	{"cyd", "pays in halves, and each message comes twice", time.Hour},
	{"dee", "never pays", time.Second},
}

// partners plays the shop, the warehouse and the bank.
type partners struct {
	client *kgo.Client
	out    io.Writer
	// run ends each order's id, so that a database can be used again.
	run      string
	finished chan string
}

// play runs the saga and its partners until each customer's order has ended.
func play(ctx context.Context, out io.Writer, orders *saga.Runner[order], client *kgo.Client, cfg spout.Config) error {
	p := partners{client, out, "-" + rand.Text(), make(chan string)}
	cfg.Topics, cfg.Concurrency, cfg.Drain = []string{topic("commands")}, 1, spout.None
	consumer, err := spout.New(cfg, spout.JSON(p.obey))
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	all, running := errgroup.WithContext(running)
	all.Go(func() error { return orders.Run(running) })
	all.Go(func() error { return consumer.Run(running) })
	all.Go(func() error {
		defer stop()
		return p.shop(running)
	})
	if err := all.Wait(); err != nil {
		return err
	}
	fmt.Fprintln(out)
	for _, c := range customers {
		state, _, err := orders.Load(ctx, c.name+p.run)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s %s: %s, %d paid\n", c.name, c.habit, state.Status, state.Paid)
	}
	return nil
}

func (p partners) shop(ctx context.Context) error {
	if err := p.tell(ctx, "paid", "early", event{Order: "bob" + p.run, Cents: price}); err != nil {
		return err
	}
	for _, c := range customers {
		if err := p.tell(ctx, "submitted", "cart", event{Order: c.name + p.run, Cents: price, PayWithin: c.payWithin}); err != nil {
			return err
		}
	}
	for finished := map[string]bool{}; len(finished) < len(customers); {
		select {
		case customer := <-p.finished:
			finished[customer] = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p partners) obey(ctx context.Context, r *spout.Record, c command) error {
	customer, ours := strings.CutSuffix(c.Order, p.run)
	if !ours {
		return spout.ErrFiltered
	}
	fmt.Fprintf(p.out, "%s: %s\n", customer, c.Do)
	// An answer carries its command's id, so the answer to a repeat is a repeat too.
	header, _ := r.Header(saga.MessageIDHeader)
	id := string(header)
	switch {
	case c.Do == "reserve":
		return p.tell(ctx, "accepted", id, event{Order: c.Order})
	case c.Do == "charge" && customer == "ada":
		return p.tell(ctx, "paid", id, event{Order: c.Order, Cents: c.Cents})
	case c.Do == "charge" && customer == "cyd":
		for _, half := range []string{"/1", "/1", "/2", "/2"} {
			if err := p.tell(ctx, "paid", id+half, event{Order: c.Order, Cents: c.Cents / 2}); err != nil {
				return err
			}
		}
	case c.Do == "ship":
		return p.tell(ctx, "shipped", id, event{Order: c.Order})
	case c.Do == "thank" || c.Do == "release":
		select {
		case p.finished <- customer:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p partners) tell(ctx context.Context, kind, id string, e event) error {
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return p.client.ProduceSync(ctx, &kgo.Record{
		Topic: topic(kind), Key: []byte(e.Order), Value: value,
		Headers: []kgo.RecordHeader{{Key: saga.MessageIDHeader, Value: []byte(id)}},
	}).FirstErr()
}

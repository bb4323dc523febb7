package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/cli/cmdutil"
)

const (
	shopTopic       = "orders"
	shopDeadLetters = "orders.dead"
	shopOpsTopic    = "spout-ops"
	shopPartitions  = 4

	openingOrders = 4000
	ordersPerTick = 10
	shopTick      = 100 * time.Millisecond
	// shopHours ends the orders, since the broker keeps them all in memory.
	shopHours = time.Hour

	// One order of the best customer can never be billed.
	bestCustomer = "customer-042"
	poisonOrder  = 3900
)

// shop is the live workload that the console's demo shows.
type shop struct {
	brokers []string
	client  *kgo.Client
	orders  int
	// refused has the orders that became dead letters, which pass when they are replayed.
	refused sync.Map
}

type shopOrder struct {
	ID       int    `json:"order"`
	Cents    int    `json:"cents"`
	Currency string `json:"currency"`
}

// openShop writes the first orders, and leaves the plain consumers early among them.
func openShop(ctx context.Context, brokers []string) (*shop, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(shopTopic))
	if err != nil {
		return nil, err
	}
	s := &shop{brokers: brokers, client: client}
	var commits kadm.Offsets
	for partition := range int32(shopPartitions) {
		commits.AddOffset(shopTopic, partition, 500, -1)
	}
	if err = s.order(ctx, openingOrders); err == nil {
		admin := kadm.NewClient(client)
		err = errors.Join(admin.CommitAllOffsets(ctx, "audit", commits), admin.CommitAllOffsets(ctx, "search", commits))
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *shop) close() { s.client.Close() }

func (s *shop) order(ctx context.Context, n int) error {
	records := make([]*kgo.Record, n)
	for i := range records {
		s.orders++
		customer, currency := fmt.Sprintf("customer-%03d", 100+rand.N(400)), "EUR"
		if s.orders == poisonOrder {
			currency = "XEU"
		}
		if s.orders == poisonOrder || s.orders > poisonOrder && rand.N(25) == 0 {
			customer = bestCustomer
		}
		records[i] = &kgo.Record{
			Key: []byte(customer), Value: fmt.Appendf(nil, `{"order":%d,"cents":%d,"currency":%q}`, s.orders, 500+rand.N(20_000), currency),
			Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web-shop")}},
		}
	}
	return s.client.ProduceSync(ctx, records...).FirstErr()
}

func (s *shop) takeOrders(ctx context.Context, app *cmdutil.App) error {
	for range shopHours / shopTick {
		if err := pause(ctx, shopTick); err != nil {
			return err
		}
		if err := s.order(ctx, ordersPerTick); err != nil {
			return err
		}
	}
	app.Notef("No more orders come after %v. The console stays open.", shopHours)
	return nil
}

// bill is the group that runs Spout. With no limit on attempts, a plain error sticks.
func (s *shop) bill(ctx context.Context) error {
	consumer, err := spout.New(spout.Config{
		Brokers: s.brokers, Group: "billing", Topics: []string{shopTopic}, DeadLetterTopic: shopDeadLetters, OpsTopic: shopOpsTopic,
		Concurrency: 100, Attempts: spout.Unlimited, MaxBackoff: 5 * time.Second, Logger: slog.New(slog.DiscardHandler),
	}, spout.JSON(s.charge))
	if err != nil {
		return err
	}
	return consumer.Run(ctx)
}

func (s *shop) charge(ctx context.Context, _ *spout.Record, o shopOrder) error {
	if err := pause(ctx, 20*time.Millisecond+rand.N(100*time.Millisecond)); err != nil {
		return err
	}
	var refusal error
	switch {
	case o.Currency != "EUR":
		return fmt.Errorf("charge order %d: no exchange rate for the currency %q", o.ID, o.Currency)
	case o.ID%701 == 0:
		refusal = fmt.Errorf("charge order %d: the card was declined", o.ID)
	case o.ID%1103 == 0:
		refusal = fmt.Errorf("tax service: no rate for the address of order %d", o.ID)
	default:
		return nil
	}
	if _, again := s.refused.LoadOrStore(o.ID, true); again {
		return nil
	}
	return spout.Permanent(refusal)
}

// index is a plain consumer that is only a little faster than the orders.
func (s *shop) index(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.ClientID("search"),
		kgo.ConsumerGroup("search"), kgo.ConsumeTopics(shopTopic), kgo.AutoCommitInterval(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		if err := client.PollRecords(ctx, ordersPerTick+2).Err(); err != nil {
			return err
		}
		if err := pause(ctx, shopTick); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

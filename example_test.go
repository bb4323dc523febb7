package spout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
)

// The examples run against an embedded broker. A real program gives Kafka's
// address, leaves out UntilEnd, and ends the context of Run to stop.
func Example() {
	type Order struct {
		Item  string `json:"item"`
		Total int    `json:"total"`
	}
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.ProduceJSON("orders", "ada", Order{"tea", 4}, Order{"kettle", 30})

	c, err := spout.New(spout.Config{
		Brokers:     broker.Addrs(),
		Group:       "billing",
		Topics:      []string{"orders"},
		Concurrency: 256,
		UntilEnd:    true,
	}, spout.JSON(func(_ context.Context, r *spout.Record, o Order) error {
		fmt.Printf("charge %s %d for %s\n", r.Key, o.Total, o.Item)
		return nil
	}))
	if err != nil {
		log.Panic(err)
	}
	if err := c.Run(context.Background()); err != nil {
		log.Panic(err)
	}
	// Output:
	// charge ada 4 for tea
	// charge ada 30 for kettle
}

// An error retries the record, and the later records of its key wait for it.
func ExampleHandlerFunc() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("parcels", "parcel-7", "packed", "shipped")

	handler := spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
		fmt.Printf("%s, attempt %d\n", r.Value, r.Attempt)
		if r.Offset == 0 && r.Attempt == 1 {
			return errors.New("deadlock detected")
		}
		return nil
	})
	broker.Run(broker.Config("tracking", "parcels"), handler)
	// Output:
	// packed, attempt 1
	// packed, attempt 2
	// shipped, attempt 1
}

func ExampleNewPuller() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("parcels", "parcel-7", "packed", "shipped")

	cfg := broker.Config("tracking", "parcels")
	cfg.UntilEnd = true
	p, err := spout.NewPuller(cfg)
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			d, err := p.Next(ctx)
			if err != nil {
				return // spout.ErrStopped: Run has returned
			}
			workers.Go(func() { // any goroutine may settle it
				fmt.Printf("%s\n", d.Record.Value)
				if err := d.Ack(); err != nil {
					log.Print(err) // too late: the record will come again
				}
			})
		}
	})
	if err := p.Run(ctx); err != nil {
		log.Panic(err)
	}
	workers.Wait()
	// Output:
	// packed
	// shipped
}

func ExamplePermanent() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("payments", "ada", "12", "-5", "30")

	cfg := broker.Config("billing", "payments")
	cfg.DeadLetterTopic = "payments.dead"
	broker.Run(cfg, spout.JSON(func(_ context.Context, _ *spout.Record, amount int) error {
		if amount < 0 {
			return spout.Permanent(errors.New("the amount is negative"))
		}
		fmt.Println("paid", amount)
		return nil
	}))
	for _, letter := range broker.DeadLetters("payments.dead") {
		fmt.Printf("dead after %d attempt: %s (%s)\n", letter.Attempts, letter.Value, letter.Error)
	}
	// Output:
	// paid 12
	// paid 30
	// dead after 1 attempt: -5 (the amount is negative)
}

// RetryAfter replaces the back-off, and still spends an attempt.
func ExampleRetryAfter() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("exports", "report-1", "pdf")

	cfg := broker.Config("mailer", "exports")
	cfg.DeadLetterTopic, cfg.Attempts = "exports.dead", 3
	broker.Run(cfg, spout.HandlerFunc(func(context.Context, *spout.Record) error {
		return spout.RetryAfter(25*time.Millisecond, errors.New("the file is not ready"))
	}))
	for _, letter := range broker.DeadLetters("exports.dead") {
		fmt.Printf("%s is dead after %d attempts: %s\n", letter.Key, letter.Attempts, letter.Error)
	}
	// Output:
	// report-1 is dead after 3 attempts: the file is not ready
}

// An outage spends no attempts, so even a record that has only one outlasts it.
func ExampleUnavailable() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("payments", "ada", "12")

	cfg := broker.Config("billing", "payments")
	cfg.DeadLetterTopic, cfg.Attempts = "payments.dead", 1
	calls := 0
	status := broker.Run(cfg, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
		if calls++; calls <= 3 {
			return spout.Unavailable(errors.New("the database is restarting"))
		}
		fmt.Printf("paid on call %d, which is attempt %d\n", calls, r.Attempt)
		return nil
	}))
	fmt.Println("dead letters:", status.Counts.DeadLettered)
	// Output:
	// paid on call 4, which is attempt 1
	// dead letters: 0
}

func ExampleNewBatch() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("readings", "sensor-1", "18", "19", "21", "20", "22", "23")

	cfg := broker.Config("archive", "readings")
	cfg.UntilEnd = true
	batching := spout.Batching{MinSize: 3, MaxSize: 3, MaxWait: time.Minute, PerKey: true}
	c, err := spout.NewBatch(cfg, batching, func(_ context.Context, b *spout.Batch) error {
		var rows []string
		for _, r := range b.Records {
			rows = append(rows, string(r.Value))
		}
		fmt.Println("insert", rows) // b.Fail(i, err) would fail a single record
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	if err := c.Run(context.Background()); err != nil {
		log.Panic(err)
	}
	// Output:
	// insert [18 19 21]
	// insert [20 22 23]
}

// Kafka's lag counts all that follows a stuck record. Status says what is really left, and why.
func ExampleConsumer_Status() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("orders", "ada", "tea", "kettle")
	broker.Produce("orders", "bob", "bread", "butter", "jam")

	member := broker.Start(broker.Config("billing", "orders"), spout.HandlerFunc(func(_ context.Context, r *spout.Record) error {
		if string(r.Key) == "ada" {
			return errors.New("card declined")
		}
		return nil
	}))
	member.WaitFor(func(s spout.Status) bool { return s.Counts.Acked == 3 && s.Counts.Failed > 0 })

	for _, p := range member.Status().Partitions {
		fmt.Printf("%s/%d: lag %d, unfinished %d\n", p.Topic, p.Partition, p.Lag, p.Unfinished)
		for _, r := range p.Stuck {
			fmt.Printf("offset %d of %s: %s, with %d behind it\n", r.Offset, r.Key, r.Error, r.Behind)
		}
	}
	// Output:
	// orders/0: lag 5, unfinished 2
	// offset 0 of ada: card declined, with 1 behind it
}

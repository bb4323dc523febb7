// Command bank is a group member that applies transfers exactly once, for the stores' tests to kill.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/store/sqlstore"
)

type transfer struct{ From, To, Amount, Sequence int64 }

// apply is not idempotent, and also counts the transfers that come out of their sender's order.
func apply(ctx context.Context, tx *sql.Tx, _ *spout.Record, t transfer) error {
	debit := func() error {
		_, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance - $2, sent = sent + 1,
			disordered = disordered + (sent <> $3)::int WHERE id = $1`, t.From, t.Amount, t.Sequence)
		return err
	}
	credit := func() error {
		_, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + $2 WHERE id = $1`, t.To, t.Amount)
		return err
	}
	first, second := debit, credit
	if t.To < t.From {
		first, second = credit, debit // each deadlock would cost a second
	}
	if err := first(); err != nil {
		return err
	}
	return second()
}

func main() {
	brokers, url := flag.String("brokers", "", "Kafka"), flag.String("store", "", "PostgreSQL")
	group, topic := flag.String("group", "", "consumer group"), flag.String("topic", "", "topic of transfers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *url, spout.Config{
		Brokers: strings.Split(*brokers, ","), Group: *group, Topics: []string{*topic},
		Concurrency: 12, SessionTimeout: 1500 * time.Millisecond, HeartbeatInterval: 150 * time.Millisecond,
		MaxBackoff: time.Second, CommitInterval: 500 * time.Millisecond,
	})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, cfg spout.Config) error {
	db, err := sqlstore.Open(ctx, url, sqlstore.Options{})
	if err != nil {
		return err
	}
	defer db.Close()
	fmt.Println("opened")
	cfg.Store = db
	consumer, err := spout.New(cfg, sqlstore.JSON(db, apply))
	if err != nil {
		return err
	}
	return consumer.Run(ctx)
}

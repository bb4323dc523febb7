// Command postgres keeps account balances in PostgreSQL from a topic of payments.
// Each payment is added exactly once, however often the service is killed.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spout/spout"
	"github.com/spout/spout/store/sqlstore"
	"github.com/spout/spout/telemetry"
)

var (
	brokers  = flag.String("brokers", "localhost:9092", "comma-separated Kafka brokers")
	group    = flag.String("group", "balances", "consumer group")
	topic    = flag.String("topic", "payments", "topic to consume; TOPIC.dead must exist too")
	instance = flag.String("instance", "", "a name that stays the same over restarts, so that the partitions come straight back")
	listen   = flag.String("listen", "9464", "address for /metrics, /healthz, /readyz and /status")
)

type payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// credit runs in a transaction that also marks the record as finished.
func credit(ctx context.Context, tx *sql.Tx, r *spout.Record, p payment) error {
	switch {
	case r.Tombstone():
		return spout.ErrFiltered
	case p.Account == "":
		return spout.Permanent(errors.New("the payment names no account"))
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO balances (account, cents) VALUES ($1, $2)
		ON CONFLICT (account) DO UPDATE SET cents = balances.cents + excluded.cents`, p.Account, p.Cents)
	return err
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store, err := sqlstore.Open(ctx, cmp.Or(os.Getenv("DATABASE_URL"), "postgres://localhost/postgres"), sqlstore.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, `CREATE TABLE IF NOT EXISTS balances (account text PRIMARY KEY, cents bigint NOT NULL)`); err != nil {
		return err
	}

	consumer, err := spout.New(spout.Config{
		Brokers:         strings.Split(*brokers, ","),
		Group:           *group,
		Topics:          []string{*topic},
		DeadLetterTopic: *topic + ".dead",
		InstanceID:      *instance,
		Store:           store,
		Concurrency:     16,
	}, sqlstore.JSON(store, credit))
	if err != nil {
		return err
	}

	server, err := telemetry.Listen(*listen, telemetry.NewHandler(*group, consumer))
	if err != nil {
		return err
	}
	defer server.Close()
	return consumer.Run(ctx)
}

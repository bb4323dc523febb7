// Package stores tests the checkpoint stores and exactly-once into SQL on real PostgreSQL, ZooKeeper and Kafka.
package stores

import (
	"context"
	"database/sql"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/services"
	"github.com/spout/spout/store"
	"github.com/spout/spout/store/storetest"
)

func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) store.Store {
	t.Helper()
	s, err := store.Open(harness.Context(t), url)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// crashable is a store whose outage is a crash of its server.
func crashable(server *services.Server, url string) storetest.Subject {
	script := func(command string) func(context.Context) error {
		return func(context.Context) error {
			_, err := server.Run(command)
			return err
		}
	}
	return storetest.Subject{
		Open: func(ctx context.Context) (spout.Store, error) { return store.Open(ctx, url) },
		Stop: script("kill"), Start: script("restart"),
	}
}

func count(t testing.TB, db *sql.DB, query string, args ...any) (n int) {
	t.Helper()
	check(t, db.QueryRowContext(harness.Context(t), query, args...).Scan(&n))
	return n
}

// topicOf makes a topic of one partition on real Kafka, with records of distinct keys.
func topicOf(t *testing.T, records int) string {
	cluster := harness.Shared(t)
	topic := cluster.Topic(t, 1)
	batch := make([]*kgo.Record, records)
	for i := range batch {
		batch[i] = &kgo.Record{Key: []byte{byte(i), byte(i >> 8)}, Value: []byte("{}")}
	}
	cluster.Produce(t, topic, batch...)
	return topic
}

func config(t *testing.T, s spout.Store, group, topic string) spout.Config {
	return spout.Config{
		Brokers: harness.Shared(t).Brokers, Group: group, Topics: []string{topic}, Store: s, UntilEnd: true,
		CommitInterval: 50 * time.Millisecond, Backoff: 5 * time.Millisecond, MaxBackoff: 200 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	}
}

func consume(t *testing.T, cfg spout.Config, handler spout.Handler) spout.Counts {
	t.Helper()
	c := must(spout.New(cfg, handler))
	check(t, c.Run(harness.Context(t)))
	return c.Status().Counts
}

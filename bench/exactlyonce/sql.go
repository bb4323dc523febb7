package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/spout/spout"
	"github.com/spout/spout/store/sqlstore"
)

// compareSQL times exactly-once into PostgreSQL against one transaction at a time per partition.
func compareSQL(ctx context.Context) error {
	db, err := sqlstore.Open(ctx, *postgres, sqlstore.Options{MaxTransactions: *concurrency})
	if err != nil {
		return fmt.Errorf("%w (scripts/postgres start runs a server)", err)
	}
	defer db.Close()
	db.DB().SetMaxIdleConns(partitions)
	b := sqlBench{db}
	// The baseline gets fewer records only so that both run for about as long.
	return compare(ctx,
		contender{"one transaction at a time per partition", max(*records/20, partitions), b.checked(b.serial)},
		contender{"Spout, exactly once into PostgreSQL", *records, b.checked(b.spout)})
}

type sqlBench struct{ *sqlstore.Store }

// checked gives a trial its tables, and fails it unless each record had one effect.
func (b sqlBench) checked(run trial) trial {
	return func(ctx context.Context, topic string, n int, clock *stopwatch) error {
		_, err := b.DB().ExecContext(ctx, fmt.Sprintf(`
			CREATE TABLE spout_bench_counts AS SELECT generate_series(0, %d) AS id, 0 AS n;
			ALTER TABLE spout_bench_counts ADD PRIMARY KEY (id);
			CREATE TABLE spout_bench_offsets AS SELECT generate_series(0, %d) AS id, 0::bigint AS next`, keys-1, partitions-1))
		if err != nil {
			return err
		}
		defer func() { _, _ = b.DB().Exec(`DROP TABLE spout_bench_counts, spout_bench_offsets`) }()
		if err := run(ctx, topic, n, clock); err != nil {
			return err
		}
		var effects int
		if err := b.DB().QueryRowContext(ctx, `SELECT sum(n) FROM spout_bench_counts`).Scan(&effects); err != nil || effects == n {
			return err
		}
		return fmt.Errorf("%d records had %d effects", n, effects)
	}
}

// work is the handler of both contenders. It waits inside the transaction.
func work(ctx context.Context, tx *sql.Tx, key []byte, clock *stopwatch) error {
	clock.mark()
	defer clock.mark()
	time.Sleep(*handlerTime)
	id, _ := strconv.Atoi(string(key))
	_, err := tx.ExecContext(ctx, `UPDATE spout_bench_counts SET n = n + 1 WHERE id = $1`, id)
	return err
}

func (b sqlBench) spout(ctx context.Context, topic string, _ int, clock *stopwatch) error {
	cfg := config(topic)
	cfg.Store = b.Store
	consumer, err := spout.New(cfg, b.ExactlyOnce(func(ctx context.Context, tx *sql.Tx, r *spout.Record) error {
		return work(ctx, tx, r.Key, clock)
	}))
	if err != nil {
		return err
	}
	return consumer.Run(ctx)
}

// serial is the usual recipe: each partition has a loop that commits a record's effect with its offset.
func (b sqlBench) serial(ctx context.Context, topic string, n int, clock *stopwatch) error {
	client, err := connect(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	var backlog [partitions][]*kgo.Record
	for fetched := 0; fetched < n; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { backlog[r.Partition] = append(backlog[r.Partition], r) })
		fetched += fetches.NumRecords()
	}
	loops, ctx := errgroup.WithContext(ctx)
	for _, records := range backlog {
		loops.Go(func() error {
			for _, r := range records {
				if err := b.transact(ctx, r, clock); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return loops.Wait()
}

func (b sqlBench) transact(ctx context.Context, r *kgo.Record, clock *stopwatch) error {
	tx, err := b.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(ctx, tx, r.Key, clock); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE spout_bench_offsets SET next = $1 WHERE id = $2`, r.Offset+1, r.Partition); err != nil {
		return err
	}
	return tx.Commit()
}

package stores

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/spout/spout"
	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/store/sqlstore"
)

// counters is a store with the counters 0 and 1, and a topic to consume.
type counters struct {
	*sqlstore.Store
	cfg spout.Config
	d   database
}

// ask runs a query on one of the tables as the superuser, who has no limit on connections.
func (c counters) ask(t *testing.T, what, table string) int {
	t.Helper()
	return count(t, c.d.admin, fmt.Sprintf(`SELECT %s FROM %s.%s`, what, c.d.role, table))
}

func newCounters(t *testing.T, d database, options sqlstore.Options, records int) counters {
	s := d.open(t, options)
	must(s.DB().Exec(`CREATE TABLE counters (id int PRIMARY KEY, n int); INSERT INTO counters VALUES (0, 0), (1, 0)`))
	return counters{s, config(t, s, harness.Name(t), topicOf(t, records)), d}
}

func raise(ctx context.Context, tx *sql.Tx, id int64) error {
	_, err := tx.ExecContext(ctx, `UPDATE counters SET n = n + 1 WHERE id = $1`, id)
	return err
}

// run consumes the topic, and fails the test if a record spends an attempt or the counters do not add up.
func (c counters) run(t *testing.T, total int, handle func(context.Context, *sql.Tx, *spout.Record) error) {
	t.Helper()
	c.cfg.DisableBreaker = true // it would refund attempts
	consume(t, c.cfg, c.ExactlyOnce(func(ctx context.Context, tx *sql.Tx, r *spout.Record) error {
		if r.Attempt != 1 {
			t.Errorf("offset %d is at attempt %d", r.Offset, r.Attempt)
		}
		return handle(ctx, tx, r)
	}))
	if got := c.ask(t, "sum(n)", "counters"); got != total {
		t.Errorf("the counters add up to %d, want %d", got, total)
	}
	if left := c.ask(t, "count(*)", "spout_finished"); left != 0 {
		t.Errorf("%d rows were not pruned", left)
	}
}

// meeting lets its callers go on once n have come.
func meeting(n int32) func(context.Context) {
	var come atomic.Int32
	met := make(chan struct{})
	return func(ctx context.Context) {
		if come.Add(1) == n {
			close(met)
		}
		select {
		case <-met:
		case <-ctx.Done():
		}
	}
}

func runsKeysAtOnceAndStillSaves(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{MaxTransactions: 8}, 40)
	allInside := meeting(8)
	var first sync.Once
	c.run(t, 40, func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error {
		allInside(ctx)
		// Every handler's connection is taken until this returns.
		first.Do(func() {
			claim, _ := spout.ClaimOf(ctx)
			if err := c.Save(ctx, claim, spout.Checkpoint{Topic: claim.Topic}); err != nil {
				t.Errorf("Save with the pool full: %v", err)
			}
		})
		return raise(ctx, tx, 0)
	})
}

func savesOnACrowdedServer(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{MaxTransactions: 8}, 200)
	allInside := meeting(8)
	var first sync.Once
	c.run(t, 200, func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error {
		allInside(ctx)
		// Leaves the handlers with all the connections that the role may have.
		first.Do(func() {
			must(d.admin.Exec(`ALTER ROLE ` + d.role + ` CONNECTION LIMIT 8`))
			must(d.admin.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE usename = $1 AND query NOT LIKE '%INSERT INTO spout_finished%'`, d.role))
		})
		return raise(ctx, tx, 0)
	})
}

func spendsNoAttemptOnADeadlock(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{}, 2)
	bothLocked := meeting(2)
	var calls atomic.Int32
	c.run(t, 4, func(ctx context.Context, tx *sql.Tx, r *spout.Record) error {
		calls.Add(1)
		if err := raise(ctx, tx, r.Offset); err != nil {
			return err
		}
		bothLocked(ctx)
		return raise(ctx, tx, 1-r.Offset)
	})
	if calls.Load() < 3 {
		t.Error("there was no deadlock")
	}
}

func spendsNoAttemptOnASerializationFailure(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{Isolation: sql.LevelSerializable}, 40)
	someRead := meeting(8)
	c.run(t, 40, func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error {
		var n int
		if err := tx.QueryRowContext(ctx, `SELECT n FROM counters WHERE id = 0`).Scan(&n); err != nil {
			return err
		}
		someRead(ctx)
		_, err := tx.ExecContext(ctx, `UPDATE counters SET n = $1 WHERE id = 0`, n+1)
		return err
	})
}

func spendsNoAttemptOnAnOutage(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{MaxTransactions: 4}, 20)
	var crash sync.Once
	c.run(t, 20, func(ctx context.Context, tx *sql.Tx, r *spout.Record) error {
		if r.Offset == 10 {
			crash.Do(func() { must(d.server.Run("restart")) })
		}
		if err := raise(ctx, tx, 0); err != nil {
			return errors.New("an error that hides its cause")
		}
		return nil
	})
}

func spendsAttemptsOnARefusedCommit(t *testing.T, d database) {
	c := newCounters(t, d, sqlstore.Options{}, 2)
	must(c.DB().Exec(`CREATE TABLE late (id int REFERENCES counters DEFERRABLE INITIALLY DEFERRED)`))
	c.cfg.Attempts, c.cfg.DeadLetterFunc = 2, func(context.Context, spout.DeadLetter) error { return nil }
	counts := consume(t, c.cfg, c.ExactlyOnce(func(ctx context.Context, tx *sql.Tx, r *spout.Record) error {
		err := raise(ctx, tx, r.Offset)
		_, _ = tx.ExecContext(ctx, []string{`INSERT INTO late VALUES (7)`, `SELECT 1/0`}[r.Offset])
		return err
	}))
	if total := c.ask(t, "sum(n)", "counters"); counts.DeadLettered != 2 || total != 0 {
		t.Errorf("%d dead letters and a total of %d, want 2 and 0", counts.DeadLettered, total)
	}
}

func resolvesACommitWithNoAnswer(t *testing.T, d database) {
	link := newLink(t, d.server.Addr)
	d.url = strings.Replace(d.url, d.server.Addr, link.addr, 1)
	c := newCounters(t, d, sqlstore.Options{}, 1)
	calls := 0
	handler := c.ExactlyOnce(func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error {
		calls++
		link.set(loseCommitAnswer)
		return raise(ctx, tx, 0)
	})
	ctx, r := delivered(t, c)
	if err := handler.Handle(ctx, r); err == nil {
		t.Fatal("the commit's answer was not lost")
	}
	check(t, handler.Handle(ctx, r))
	if total := c.ask(t, "sum(n)", "counters"); calls != 1 || total != 1 {
		t.Errorf("%d calls and a total of %d, want 1 and 1", calls, total)
	}
}

// delivered returns the first record and its context from a consumer that has
// stopped without finishing it, for a test to play that consumer's part.
func delivered(t *testing.T, c counters) (context.Context, *spout.Record) {
	running, stop := context.WithCancel(harness.Context(t))
	defer stop()
	var kept context.Context
	var record *spout.Record
	c.cfg.UntilEnd = false
	check(t, must(spout.New(c.cfg, spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error {
		kept, record = context.WithoutCancel(ctx), r
		stop()
		return spout.Unavailable(errors.New("not now"))
	}))).Run(running))
	return kept, record
}

func endsAFrozenOwnersTransaction(t *testing.T, d database) {
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelSerializable} {
		t.Run(fmt.Sprint(level), func(t *testing.T) {
			d := newDatabase(t, d.server)
			former := newCounters(t, d, sqlstore.Options{Isolation: level}, 1)
			ctx, r := delivered(t, former)
			frozen, thaw, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			handler := former.ExactlyOnce(func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error {
				err := raise(ctx, tx, 0)
				close(frozen)
				<-thaw
				return err
			})
			go func() { result <- handler.Handle(ctx, r) }()
			<-frozen

			// The frozen transaction has no deadline, and holds the record's row and the counter's.
			next := counters{d.open(t, sqlstore.Options{}), former.cfg, d}
			next.cfg.Store = next.Store
			next.run(t, 1, func(ctx context.Context, tx *sql.Tx, _ *spout.Record) error { return raise(ctx, tx, 0) })

			close(thaw)
			if err := <-result; err == nil {
				t.Error("the former owner committed")
			}
			r.Offset++
			if err := handler.Handle(ctx, r); !errors.Is(err, spout.ErrFenced) {
				t.Errorf("the former owner's next record returned %v, want ErrFenced", err)
			}
			if total := next.ask(t, "sum(n)", "counters"); total != 1 {
				t.Errorf("the total is %d, want 1", total)
			}
		})
	}
}

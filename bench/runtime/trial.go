package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
)

// trial is one measured process.
type trial struct {
	Name   string
	Engine string // "spout", "franz-go" or "goroutines"
	Topic  string
	// The trial ends when Records are handled, not counting those of hotKey, or after For.
	Records     int64
	For         time.Duration
	Work        time.Duration // of each record, but those of hotKey
	Concurrency int
	MaxMemory   int64
	HotKeyFails bool
}

// result is what a trial measured. Its parent adds CPU.
type result struct {
	Records       int64
	Elapsed       time.Duration // from before the client is made
	Fetched       int64         // records, whether or not they were used
	Allocations   uint64
	CPU           time.Duration
	ResidentBytes int64
}

// meter is the handler's work, and the clock.
type meter struct {
	trial
	handled atomic.Int64
	end     time.Time
	fetched atomic.Int64
	done    context.CancelFunc
}

func (m *meter) handle(key []byte) error {
	if string(key) == hotKey && m.HotKeyFails {
		return errors.New("stuck")
	} else if string(key) == hotKey {
		return nil
	}
	if m.Work > 0 {
		time.Sleep(m.Work)
	}
	if m.handled.Add(1) == m.Records {
		m.end = time.Now()
		m.done()
	}
	return nil
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (m *meter) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	m.fetched.Add(int64(batch.NumRecords))
}

func runTrial(ctx context.Context, spec string) error {
	m := &meter{}
	if err := json.Unmarshal([]byte(spec), &m.trial); err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(filepath.Join(*profile, m.Name+".prof"))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	limit := m.For
	if limit == 0 {
		limit = 10 * time.Minute
	}
	ctx, m.done = context.WithTimeout(ctx, limit)
	defer m.done()
	began := time.Now()
	engines := map[string]func(context.Context) error{"spout": m.spout, "franz-go": m.franzGo, "goroutines": m.goroutines}
	if err := engines[m.Engine](ctx); err != nil {
		return err
	}
	if m.end.IsZero() && m.For == 0 {
		return fmt.Errorf("handled only %d of %d records", m.handled.Load(), m.Records)
	} else if m.end.IsZero() {
		m.end, m.Records = time.Now(), m.handled.Load()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	peak, err := peakResident(os.Getpid())
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result{
		Records: m.Records, Elapsed: m.end.Sub(began), Fetched: m.fetched.Load(), Allocations: stats.Mallocs, ResidentBytes: peak,
	})
}

func (m *meter) spout(ctx context.Context) error {
	c, err := spout.New(spout.Config{
		Brokers: seeds(), Group: "bench-" + rand.Text(), Topics: []string{m.Topic}, Concurrency: m.Concurrency, MaxMemory: m.MaxMemory,
		KafkaOptions: []kgo.Opt{kgo.WithHooks(m)},
		Logger:       slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error { return m.handle(r.Key) }))
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

// franzGo is a bare poll loop in a group, with franz-go's defaults.
func (m *meter) franzGo(ctx context.Context) error {
	cl, err := kgo.NewClient(kgo.SeedBrokers(seeds()...), kgo.ConsumerGroup("bench-"+rand.Text()), kgo.ConsumeTopics(m.Topic), kgo.WithHooks(m))
	if err != nil {
		return err
	}
	defer cl.Close()
	for ctx.Err() == nil {
		cl.PollFetches(ctx).EachRecord(func(r *kgo.Record) { _ = m.handle(r.Key) })
	}
	return nil
}

// goroutines is the same work with no Kafka and no order: what timers and the machine allow.
func (m *meter) goroutines(ctx context.Context) error {
	var workers sync.WaitGroup
	for range m.Concurrency {
		workers.Go(func() {
			for ctx.Err() == nil {
				_ = m.handle(nil)
			}
		})
	}
	workers.Wait()
	return nil
}

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/push"
)

// The kinds of trial.
const (
	// bare sends only a content type, and has no timeout.
	bare = "bare"
	// sameHeaders shows how much of the gap is the cost of saying which record it is.
	sameHeaders = "same-headers"
	withSpout   = "spout"
)

// trial is one measured process.
type trial struct{ Kind, Topic, URL string }

// result is what a trial measured. Its parent adds CPU.
type result struct {
	// Rate is from the first answer to the last, and so leaves out joining the group.
	Rate        float64
	Allocations uint64
	CPU         time.Duration
}

type meter struct {
	trial
	answered    atomic.Int64
	first, last time.Time
	end         context.CancelCauseFunc
}

func (m *meter) count(err error) error {
	if err != nil {
		m.end(err)
		return err
	}
	switch m.answered.Add(1) {
	case 1:
		m.first = time.Now()
	case *records:
		m.last = time.Now()
		m.end(nil)
	}
	return nil
}

func runTrial(ctx context.Context, spec string) error {
	m := &meter{}
	if err := json.Unmarshal([]byte(spec), &m.trial); err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(filepath.Join(*profile, m.Kind+".prof"))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, m.end = context.WithCancelCause(ctx)
	defer m.end(nil)
	if m.Kind != withSpout {
		m.netHTTP(ctx)
	} else if err := m.spout(ctx); err != nil {
		return err
	}
	if m.last.IsZero() {
		return fmt.Errorf("only %d of %d were answered: %w", m.answered.Load(), *records, context.Cause(ctx))
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return json.NewEncoder(os.Stdout).Encode(result{Rate: float64(*records-1) / m.last.Sub(m.first).Seconds(), Allocations: stats.Mallocs})
}

func (m *meter) spout(ctx context.Context) error {
	group := "bench-" + rand.Text()
	h, err := push.NewEndpoint(push.EndpointOptions{URL: m.URL, Group: group})
	if err != nil {
		return err
	}
	defer h.Close()
	c, err := spout.New(spout.Config{
		Brokers: seeds(), Group: group, Topics: []string{m.Topic}, Concurrency: *concurrency,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}, spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error { return m.count(h.Handle(ctx, r)) }))
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

func (m *meter) netHTTP(ctx context.Context) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *concurrency, DisableCompression: true}}
	value, header := order(), http.Header{"Content-Type": {"application/json"}}
	if m.Kind == sameHeaders {
		maps.Copy(header, http.Header{
			"Spout-Topic": {m.Topic}, "Spout-Partition": {"0"}, "Spout-Offset": {"1000"}, "Spout-Attempt": {"1"},
			"Spout-Key": {"key-1000"}, "Idempotency-Key": {fmt.Sprintf("%032d", 0)},
		})
	}
	post := func() error {
		req, err := http.NewRequest(http.MethodPost, m.URL, bytes.NewReader(value))
		if err != nil {
			return err
		}
		req.Header = header
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
	var senders sync.WaitGroup
	for range *concurrency {
		senders.Go(func() {
			for ctx.Err() == nil {
				_ = m.count(post())
			}
		})
	}
	senders.Wait()
}

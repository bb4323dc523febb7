package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/internal/rig"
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

func (t trial) Label() string { return t.Kind }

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

// measure times from the first answer to the last, and so leaves out joining the group.
func measure(ctx context.Context, t trial) (r rig.Result, err error) {
	m := &meter{trial: t}
	ctx, m.end = context.WithCancelCause(ctx)
	defer m.end(nil)
	if m.Kind != withSpout {
		m.netHTTP(ctx)
	} else if err := m.spout(ctx); err != nil {
		return r, err
	}
	if m.last.IsZero() {
		return r, fmt.Errorf("only %d of %d were answered: %w", m.answered.Load(), *records, context.Cause(ctx))
	}
	return rig.Result{Records: *records - 1, Elapsed: m.last.Sub(m.first)}, nil
}

func (m *meter) spout(ctx context.Context) error {
	group := "bench-" + rand.Text()
	h, err := push.NewEndpoint(push.EndpointOptions{URL: m.URL, Group: group})
	if err != nil {
		return err
	}
	defer h.Close()
	c, err := spout.New(spout.Config{
		Brokers: rig.Seeds(), Group: group, Topics: []string{m.Topic}, Concurrency: *concurrency,
		Logger: rig.Logger(),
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

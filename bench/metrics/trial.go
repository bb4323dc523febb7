package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/internal/rig"
	"github.com/spout/spout/telemetry"
)

type result struct {
	// rate is from the first record to the last, since joining the group would hide a cost.
	rate    float64
	scrapes int
}

func trial(ctx context.Context, topic string, scraped bool) (r result, err error) {
	runtime.GC()
	ctx, done := context.WithTimeout(ctx, 10*time.Minute)
	defer done()
	var handled atomic.Int64
	var began, ended time.Time
	started, group := make(chan struct{}), "bench-"+rand.Text()
	consumer, err := spout.New(spout.Config{
		Brokers: rig.Seeds(), Group: group, Topics: []string{topic},
		Logger: rig.Logger(),
	}, spout.HandlerFunc(func(context.Context, *spout.Record) error {
		switch handled.Add(1) {
		case 1:
			began = time.Now()
			close(started)
		case *records:
			ended = time.Now()
			done()
		}
		return nil
	}))
	if err != nil {
		return r, err
	}

	var scraper sync.WaitGroup
	var scrapeErr error
	if scraped {
		server, err := telemetry.Listen(":0", telemetry.NewHandler(group, consumer))
		if err != nil {
			return r, err
		}
		defer server.Close()
		scraper.Go(func() {
			select {
			case <-started:
				r.scrapes, scrapeErr = scrapeUntil(ctx, "http://"+server.Addr()+"/metrics")
			case <-ctx.Done():
			}
		})
	}
	err = consumer.Run(ctx)
	done()
	scraper.Wait()
	if err == nil && ended.IsZero() {
		err = fmt.Errorf("handled only %d of %d records", handled.Load(), *records)
	}
	r.rate = float64(*records) / ended.Sub(began).Seconds()
	return r, errors.Join(err, scrapeErr)
}

func scrapeUntil(ctx context.Context, url string) (scrapes int, err error) {
	for ticks := time.Tick(*interval); ; {
		answer, err := http.Get(url)
		if err != nil {
			return scrapes, err
		}
		body, err := io.ReadAll(answer.Body)
		answer.Body.Close()
		if err != nil || !bytes.Contains(body, []byte("spout_records_total")) {
			return scrapes, errors.Join(fmt.Errorf("a scrape got %s and no metrics", answer.Status), err)
		}
		scrapes++
		select {
		case <-ticks:
		case <-ctx.Done():
			return scrapes, nil
		}
	}
}

package demo

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/cli/cmdutil"
)

// show is the three runs of a consumer, on records that are already in the topic.
type show struct {
	options
	app   *cmdutil.App
	stage *stage
	data  *dataset
	work  work
}

func (s *show) perform(ctx context.Context) (result, error) {
	total := len(s.data.records)

	s.app.Notef("1. One record at a time per partition, as a plain consumer works")
	plain := newAudit(s.data.records, s.work)
	cfg := s.config(s.stage.baselineGroup())
	cfg.Order = spout.OrderByPartition
	if err := s.consume(ctx, cfg, plain, func(r reading) bool { return r.elapsed >= s.baseline || r.Handled == total }); err != nil {
		return result{}, err
	}
	before := plain.read()
	if before.Handled < total && before.Handled > 0 {
		whole := before.elapsed * time.Duration(total) / time.Duration(before.Handled)
		s.app.Notef("   %s in %.1f s; at that pace, all would take %v", number(before.Handled), before.elapsed.Seconds(), whole.Round(time.Second))
	} else {
		s.noteHandled(before)
	}

	s.app.Notef("2. Spout: up to %s at once, each key in order", number(s.work.concurrency))
	audit := newAudit(s.data.records, s.work)
	cfg = s.config(s.stage.name)
	if err := s.consume(ctx, cfg, audit, func(r reading) bool { return 2*r.Handled >= total }); err != nil {
		return result{}, err
	}
	half := audit.read()
	s.noteHandled(half)

	s.app.Notef("3. Restart: a new consumer carries on, knowing only what is in Kafka")
	cfg.UntilEnd, cfg.StallLimit = true, patience
	if err := s.consume(ctx, cfg, audit, func(reading) bool { return false }); err != nil {
		return result{}, err
	}
	after := audit.read()
	s.app.Notef("   %s more in %.1f s", number(after.Handled-half.Handled), (after.elapsed - half.elapsed).Seconds())
	s.app.Notef("")
	return newResult(s.data, s.work, before, half, after), nil
}

func (s *show) noteHandled(r reading) {
	s.app.Notef("   %s in %.1f s", number(r.Handled), r.elapsed.Seconds())
}

func (s *show) config(group string) spout.Config {
	return spout.Config{
		Brokers: s.stage.brokers, KafkaOptions: s.stage.options, Group: group, Topics: []string{s.stage.name},
		Concurrency: s.work.concurrency, Backoff: backoff, Logger: slog.New(surprises{s.app.Log.Handler()}),
		MaxMemory: 4 * maxFileBytes, // the largest input fits, so no run waits for memory
	}
}

// consume runs a consumer until it ends by itself, or stops it cleanly once it has done enough.
func (s *show) consume(ctx context.Context, cfg spout.Config, a *audit, enough func(reading) bool) error {
	consumer, err := s.newConsumer(cfg, a)
	if err != nil {
		return err
	}
	defer a.pauseClock()
	defer s.app.Progress(func() string { return s.progress(a.read()) })()
	running, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- consumer.Run(running) }()

	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	handled, progressAt := 0, time.Now()
	for {
		select {
		case err := <-done:
			if err != nil {
				return err
			}
			return ctx.Err()
		case <-ticker.C:
		}
		switch r := a.read(); {
		case enough(r):
			stop()
		case r.Handled > handled:
			handled, progressAt = r.Handled, time.Now()
		case time.Since(progressAt) > patience:
			stop()
			<-done
			return fmt.Errorf("no record was handled for %v: --log-level debug shows the consumer's log", patience)
		}
	}
}

func (s *show) progress(r reading) string {
	const width = 20
	total := len(s.data.records)
	filled := width * r.Handled / total
	return fmt.Sprintf("   %s%s %s/%s  %s/s  %d running  %s retried", strings.Repeat("█", filled), strings.Repeat("░", width-filled),
		number(r.Handled), number(total), number(int(r.perSecond())), r.running, number(r.Retried))
}

// surprises keeps the runtime's routine and the handler's planned failures out
// of the log, unless it is at the debug level.
type surprises struct{ slog.Handler }

func (s surprises) Handle(ctx context.Context, r slog.Record) error {
	expected := r.Level < slog.LevelWarn
	r.Attrs(func(a slog.Attr) bool {
		expected = expected || a.Value.String() == errFlaky.Error()
		return !expected
	})
	if expected && !s.Enabled(ctx, slog.LevelDebug) {
		return nil
	}
	return s.Handler.Handle(ctx, r)
}

func (s surprises) WithAttrs(attrs []slog.Attr) slog.Handler {
	return surprises{s.Handler.WithAttrs(attrs)}
}

func (s surprises) WithGroup(name string) slog.Handler { return surprises{s.Handler.WithGroup(name)} }

package spout_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/behavior"
)

// In virtual time a handler takes none, so it is sure to be given sprints.

func TestEachWayToEndACallCountsInASprint(t *testing.T) {
	inVirtualTime(t, func(s *behavior.Scene, _ *kfake.Cluster) {
		const n, every = 60_000, 6000
		s.Fill(1, behavior.Spread(n, 500, 1))
		tally := s.Tally()
		m := s.Start(s.Config(behavior.UntilEnd), tally.Handler(func(_ context.Context, r *spout.Record) error {
			switch at := r.Offset % every; {
			case r.Attempt > 1:
			case at == 1001:
				return errors.New("no")
			case at == 2002:
				panic("boom")
			case at == 3003:
				runtime.Goexit()
			case at%10 == 4:
				return spout.ErrFiltered
			}
			return nil
		}))
		s.Must(m.Wait())
		counts := m.Status().Counts
		s.Equal("acked, filtered and failed", []int64{counts.Acked, counts.Filtered, counts.Failed}, []int64{n - n/10, n / 10, 3 * n / every})
		s.Equal("calls", tally.Calls(), n+3*n/every)
		s.Equal("commit", s.Commit(0).At, n)
	})
}

func TestCallThatOutlivesItsTimeoutInASprintIsRetried(t *testing.T) {
	inVirtualTime(t, func(s *behavior.Scene, _ *kfake.Cluster) {
		const n, slow = 30_000, 20_001
		s.Fill(1, behavior.Spread(n, 500, 1))
		tally := s.Tally()
		m := s.Start(s.Config(behavior.UntilEnd, func(cfg *spout.Config) { cfg.Timeout = time.Second }), tally.Handler(func(ctx context.Context, r *spout.Record) error {
			if r.Offset != slow || r.Attempt > 1 {
				return nil
			}
			<-ctx.Done()
			if acked, behind := tally.Acked(), (n-slow+499)/500; acked != n-behind {
				s.Errorf("%d were acked meanwhile, want all but the key's last %d", acked, behind)
			}
			return ctx.Err()
		}))
		s.Must(m.Wait())
		s.Equal("acked, calls and timeouts", []int{tally.Acked(), tally.Calls(), int(m.Status().Counts.TimedOut)}, []int{n, n + 1, 1})
	})
}

func TestStopInASprintRepeatsNothing(t *testing.T) {
	inVirtualTime(t, func(s *behavior.Scene, _ *kfake.Cluster) {
		const n, last = 30_000, 20_001
		s.Fill(1, behavior.Spread(n, 500, 1))
		tally := s.Tally()
		m := s.Start(s.Config(behavior.NoDrain), tally.Handler(behavior.HangAt(last)))
		tally.Await(last)
		s.Must(m.Stop())
		s.Must(s.Start(s.Config(behavior.UntilEnd), tally.Handler(nil)).Wait())
		s.Equal("acked and calls", []int{tally.Acked(), tally.Calls()}, []int{n, n + 1})
	})
}

func TestPauseFromAQuickHandlerLetsNoOtherCallBegin(t *testing.T) {
	inVirtualTime(t, func(s *behavior.Scene, _ *kfake.Cluster) {
		const n, last = 30_000, 20_001
		s.Fill(1, behavior.Spread(n, 500, 1))
		// A limit on lag rules sprints out, and leaves runs of several records.
		for _, maxLag := range []int64{0, 2 * n} {
			tally := s.Tally()
			var m atomic.Pointer[behavior.Member]
			m.Store(s.Start(s.Config(func(cfg *spout.Config) {
				cfg.Group, cfg.Concurrency, cfg.MaxLag = fmt.Sprint(cfg.Group, maxLag), 1, maxLag
			}), tally.Handler(func(_ context.Context, r *spout.Record) error {
				if r.Offset == last {
					return m.Load().Pause(r.Topic)
				}
				return nil
			})))
			tally.Await(last + 1)
			time.Sleep(time.Second)
			s.Equal("calls up to the pause", tally.Calls(), last+1)
			s.Must(m.Load().Resume(s.Topic))
			tally.Await(n)
			s.Must(m.Load().Stop())
			s.Equal("calls", tally.Calls(), n)
		}
	})
}

func TestSnapshotAndStatusAmidSprintsAreExact(t *testing.T) {
	inVirtualTime(t, func(s *behavior.Scene, _ *kfake.Cluster) {
		const n, every = 40_000, 2001
		s.Fill(1, behavior.Spread(n, 500, 1))
		var handled atomic.Int64
		asked := make(chan struct{}, n/every+1)
		cfg := s.Config(func(cfg *spout.Config) {
			cfg.Restore, cfg.Sharing, cfg.Concurrency = &spout.Snapshot{}, spout.Static(0, 1), 1
		})
		m := s.Start(cfg, spout.HandlerFunc(func(context.Context, *spout.Record) error {
			if count := handled.Add(1); count%every == 0 || count == n {
				asked <- struct{}{}
				runtime.Gosched()
			}
			return nil
		}))
		for range cap(asked) {
			<-asked
			if acked := m.Status().Counts.Acked; acked > handled.Load() {
				s.Errorf("%d are acked, and %d handled", acked, handled.Load())
			}
			s.Must(m.Snapshot(context.Background(), func(snapshot spout.Snapshot) error {
				s.Equal("the snapshot's offset", snapshot.Checkpoints[0].Offset, handled.Load())
				return nil
			}))
		}
		s.Must(m.Stop())
		s.Equal("calls", handled.Load(), n)
	})
}

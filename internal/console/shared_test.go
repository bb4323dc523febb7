package console

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyPagesLoadAsOftenAsOne(t *testing.T) {
	loadsFor := func(pages int) (n int64) {
		synctest.Test(t, func(t *testing.T) {
			work := newTasks(t.Context())
			defer work.stop()
			readings := newShared[int64](work, DefaultInterval, time.Minute)
			var loads atomic.Int64
			var open sync.WaitGroup
			for page := range pages {
				open.Go(func() {
					time.Sleep(DefaultInterval * time.Duration(page) / time.Duration(pages))
					for range 30 {
						if _, err := readings.get(t.Context(), "", "", func(context.Context) (int64, error) { return loads.Add(1), nil }); err != nil {
							t.Error(err)
						}
						time.Sleep(DefaultInterval)
					}
				})
			}
			open.Wait()
			n = loads.Load()
		})
		return n
	}
	if one, ten := loadsFor(1), loadsFor(10); one != 30 || ten != one {
		t.Errorf("one page made %d loads and ten made %d", one, ten)
	}
}

func TestTheLastReadingOutlivesAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := newTasks(t.Context())
		defer work.stop()
		readings, down := newShared[string](work, time.Second, time.Minute), errors.New("down")
		get := func(value string, err error) (reading[string], error) {
			time.Sleep(time.Second)
			return readings.get(t.Context(), "", "", func(context.Context) (string, error) { return value, err })
		}
		if _, err := get("", down); !errors.Is(err, down) {
			t.Errorf("with no reading: %v", err)
		}
		first, _ := get("first", nil)
		if r, err := get("", down); err != nil || r.value != "first" || !r.at.Equal(first.at) || !errors.Is(r.problem, down) {
			t.Errorf("after a failure: %+v, %v", r, err)
		}
		if r, _ := get("second", nil); r.value != "second" || r.problem != nil {
			t.Errorf("after a recovery: %+v", r)
		}
	})
}

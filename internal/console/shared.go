package console

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// mostShared bounds the readings kept of one kind, and so the loads under way.
	mostShared = 64
	// patience is how long a page waits for a new reading when there is an older one to show.
	patience = 1500 * time.Millisecond
	// restFactor makes a load that is slow be repeated less often: it takes a fifth of the time at most.
	restFactor = 4
)

// tasks is the work that outlives the request that began it.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	group  sync.WaitGroup
	// changes counts the writes made here. Each puts all readings out of date.
	changes atomic.Int64
}

func newTasks(ctx context.Context) *tasks {
	t := &tasks{}
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

func (t *tasks) start(run func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.group.Go(func() { run(t.ctx) })
	return true
}

func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.group.Wait()
}

// A reading is the latest value that could be loaded.
type reading[T any] struct {
	value T
	at    time.Time
	// problem is why a later load failed.
	problem error
}

// shared is how all pages come to cost Kafka what one does. Each key is loaded
// at most once in each period of the clock, whoever asks and however often.
type shared[T any] struct {
	tasks           *tasks
	period, timeout time.Duration

	mu      sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	reading[T]
	version              string
	changes              int64
	expires, rests, used time.Time
	// loading is closed when the load under way ends, and nil if there is none.
	loading chan struct{}
}

func newShared[T any](t *tasks, period, timeout time.Duration) *shared[T] {
	return &shared[T]{tasks: t, period: period, timeout: timeout, entries: map[string]*entry[T]{}}
}

var (
	errBusy     = refuse(http.StatusServiceUnavailable, "the console has too many reads under way: try again shortly")
	errStopping = refuse(http.StatusServiceUnavailable, "the console is stopping")
)

// get returns the reading of key, after loading it if it is out of date or of
// another version. It fails only if there has never been one.
func (s *shared[T]) get(ctx context.Context, key, version string, load func(context.Context) (T, error)) (reading[T], error) {
	s.mu.Lock()
	e, err := s.refresh(key, version, load)
	if err != nil {
		s.mu.Unlock()
		return reading[T]{}, err
	}
	loading, known := e.loading, !e.at.IsZero()
	s.mu.Unlock()

	if loading != nil {
		var enough <-chan time.Time
		if known {
			enough = time.After(patience)
		}
		select {
		case <-loading:
		case <-enough:
		case <-ctx.Done():
			return reading[T]{}, ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.at.IsZero() {
		return reading[T]{}, e.problem
	}
	return e.reading, nil
}

func (s *shared[T]) refresh(key, version string, load func(context.Context) (T, error)) (*entry[T], error) {
	now, changes := time.Now(), s.tasks.changes.Load()
	e := s.entries[key]
	if e == nil {
		if len(s.entries) >= mostShared && !s.evict() {
			return nil, errBusy
		}
		e = &entry[T]{}
		s.entries[key] = e
	}
	e.used = now
	current := now.Before(e.rests) || now.Before(e.expires) && version == e.version
	if e.loading != nil || current && changes == e.changes {
		return e, nil
	}
	done := make(chan struct{})
	if !s.tasks.start(func(ctx context.Context) { s.load(ctx, e, load) }) {
		return nil, errStopping
	}
	e.loading, e.version, e.changes = done, version, changes
	// Periods of the clock, not since the last load: many pages would then load a little more often than one.
	e.expires = now.Add(s.period - now.Sub(now.Truncate(s.period)))
	return e, nil
}

func (s *shared[T]) load(ctx context.Context, e *entry[T], load func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	began := time.Now()
	value, err := load(ctx)
	now := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.problem = err; err == nil {
		e.value, e.at, e.rests = value, now, now.Add(restFactor*now.Sub(began))
	} else {
		e.expires = now.Add(min(s.period, DefaultInterval))
	}
	close(e.loading)
	e.loading = nil
}

// evict drops the reading that was asked for longest ago.
func (s *shared[T]) evict() bool {
	var oldest *entry[T]
	var name string
	for key, e := range s.entries {
		if e.loading == nil && (oldest == nil || e.used.Before(oldest.used)) {
			oldest, name = e, key
		}
	}
	if oldest != nil {
		delete(s.entries, name)
	}
	return oldest != nil
}

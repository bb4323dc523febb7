package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spout/spout/internal/cli/cmdutil"
)

const (
	usualDelay   = 20 * time.Millisecond
	usualFailure = 0.05
	backoff      = 10 * time.Millisecond

	// What the whole run may spend in the handler, and one key on retries.
	handlerBudget = 4 * time.Second
	retryBudget   = time.Second
	// shortestSleep is the least that a timer delivers with any accuracy.
	shortestSleep = 4 * time.Millisecond
)

var errFlaky = errors.New("the pretend downstream failed")

// work is the pretend downstream, sized so that the demo ends in time.
type work struct {
	concurrency int
	delay       time.Duration // the mean
	failure     float64       // the share of attempts
}

func planWork(d *dataset) work {
	const fewest, most = 100, 1000
	n := len(d.records)
	w := work{concurrency: min(max(n/int(handlerBudget/usualDelay), fewest), most)}
	// The run lasts as long as its busiest key, or as each slot's share of the records.
	inARow := max(d.busiest, n/w.concurrency)
	w.delay = min(usualDelay, handlerBudget/time.Duration(inARow))
	w.failure = min(usualFailure, float64(retryBudget)/float64(2*backoff)/float64(d.busiest))
	return w
}

func (w work) String() string {
	text := fmt.Sprintf("The handler takes about %.2g ms, and %.2g%% of its attempts fail.", w.delay.Seconds()*1000, w.failure*100)
	if w.delay < usualDelay {
		text += " It is that quick so that the demo ends in time."
	}
	return text
}

// do makes one attempt. A record fares the same in every run, so that the runs compare.
func (w work) do(ctx context.Context, record, attempt int) error {
	random := rand.New(rand.NewPCG(uint64(record), uint64(attempt)))
	// A delay too short to sleep is a longer one for a share of the records.
	if sleep := max(w.delay, shortestSleep); random.Float64() < float64(w.delay)/float64(sleep) {
		select {
		case <-time.After(time.Duration((0.5 + random.Float64()) * float64(sleep))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if random.Float64() < w.failure {
		return errFlaky
	}
	return nil
}

// number spells n with thousands separators.
func number(n int) string {
	text := cmdutil.Count(n, "")
	return text[:strings.IndexByte(text, ' ')]
}

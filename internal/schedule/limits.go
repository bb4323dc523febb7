package schedule

import (
	"math"
	"time"
)

// SetConcurrency changes the number of slots. Those in use are not taken back.
func (s *Scheduler) SetConcurrency(n int) {
	s.limit.ceiling = n
	if !s.limit.adaptive || s.limit.current > n {
		s.limit.current = n
	}
}

// SetRate changes the most attempts per second; 0 is no limit.
func (s *Scheduler) SetRate(perSecond float64) {
	s.pace = pacer{}
	if perSecond > 0 {
		s.pace.gap = time.Duration(float64(time.Second) / perSecond)
	}
}

// pacer spaces attempts evenly. It saves up no burst beyond what a tick may delay.
type pacer struct {
	gap  time.Duration
	next time.Time
}

func (p *pacer) ready(now time.Time) bool { return p.gap == 0 || !now.Before(p.next) }

func (p *pacer) spend(now time.Time) {
	if p.gap == 0 {
		return
	}
	if earliest := now.Add(-2 * TickEvery); p.next.Before(earliest) {
		p.next = earliest
	}
	p.next = p.next.Add(p.gap)
}

// limiter is the number of slots. When adaptive, it grows while the downstream
// answers as fast as it ever did, and shrinks when answers slow down or fail.
type limiter struct {
	current, ceiling int
	adaptive         bool

	doubling bool
	// The best round's latency and share of failures: what the downstream does unloaded.
	baseLatency  time.Duration
	baseFailures float64

	// A round is at least current attempts, after those that began under the last limit.
	stale, attempts, failures, peak int
	latency                         time.Duration
}

const (
	firstAdaptiveLimit = 4
	shortestRound      = 20
	// Latency below this is mostly scheduling noise.
	latencyNoise = time.Millisecond
)

func newLimiter(ceiling int, adaptive bool) limiter {
	l := limiter{current: ceiling, ceiling: ceiling, adaptive: adaptive, doubling: true, baseLatency: math.MaxInt64, baseFailures: 1}
	if adaptive {
		l.current = min(ceiling, firstAdaptiveLimit)
	}
	return l
}

func (l *limiter) saw(slots int) { l.peak = max(l.peak, slots) }

func (l *limiter) observe(latency time.Duration, failed bool) {
	switch {
	case !l.adaptive:
		return
	case l.stale > 0:
		l.stale--
		return
	case failed:
		l.failures++
	default:
		l.latency += latency
	}
	if l.attempts++; l.attempts >= max(l.current, shortestRound) {
		l.endRound()
	}
}

func (l *limiter) endRound() {
	failures := float64(l.failures) / float64(l.attempts)
	latency := l.baseLatency
	if successes := l.attempts - l.failures; successes > 0 {
		latency = l.latency / time.Duration(successes)
	}
	l.baseLatency, l.baseFailures = min(l.baseLatency, latency), min(l.baseFailures, failures)
	if l.current == 1 {
		// Whatever is seen at no load is the new normal.
		l.baseLatency, l.baseFailures = latency, failures
	}
	// Allow for chance: a few failures in a short round mean nothing.
	tolerated := l.baseFailures + 0.05 + 1/math.Sqrt(float64(l.attempts))
	l.stale = l.current
	switch {
	case failures > tolerated || latency-l.baseLatency > l.baseLatency+latencyNoise:
		l.current, l.doubling = max(1, l.current*3/4), false
	case l.peak < l.current: // the limit was not what held work back
	case l.doubling:
		l.current = min(l.ceiling, 2*l.current)
	default:
		l.current = min(l.ceiling, l.current+1+l.current/16)
	}
	l.attempts, l.failures, l.peak, l.latency = 0, 0, 0, 0
}

package schedule

import "time"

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

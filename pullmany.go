package spout

import (
	"time"

	"github.com/spout/spout/internal/pullaccess"
	"github.com/spout/spout/internal/schedule"
)

func init() {
	pullaccess.Of = func(puller any) any { return &bulkPuller{Puller: puller.(*Puller)} }
	pullaccess.Broadcasts = func(sharing any) bool { return sharing.(Sharing).kind == broadcast }
}

// bulkPuller shares the lock, the clock and allocations among many deliveries.
type bulkPuller struct {
	*Puller
	spare []bulkDelivery
}

var _ pullaccess.Puller[*Delivery] = (*bulkPuller)(nil)

type bulkDelivery struct {
	Delivery
	record Record
	job    [1]job
	scope  attemptScope
}

func (p *bulkPuller) NextMany(to []*Delivery, most int) []*Delivery {
	for {
		if len(p.spare) == 0 {
			p.spare = make([]bulkDelivery, most)
		}
		taken := p.take(p.spare[:min(most, len(p.spare))])
		p.spare = p.spare[len(taken):]
		for i := range taken {
			d := &taken[i]
			j := &d.job[0]
			d.scope = j.scope(&d.run)
			j.fill(&d.record)
			d.Record, d.c, d.ctx.attemptScope = &d.record, p.Consumer, &d.scope
			to = append(to, &d.Delivery)
		}
		if len(taken) > 0 {
			return to
		}
		select {
		case <-p.work:
		case <-p.done:
			return to
		}
	}
}

func (p *bulkPuller) take(blank []bulkDelivery) []bulkDelivery {
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	for i := range blank {
		r := &blank[i].run
		if r.jobs = blank[i].job[:0]; !p.open(r, now) {
			return blank[:i]
		}
		p.begin(r, now)
	}
	return blank
}

func (p *bulkPuller) AckMany(deliveries []*Delivery) {
	for _, d := range deliveries {
		d.ctx.end()
	}
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	for _, d := range deliveries {
		_ = d.conclude(schedule.Outcome{Verdict: schedule.Acked}, now) // a late ack is counted and logged
	}
}

func (p *bulkPuller) Feeds(topics []string, depth int) { p.cfg.fed = fedTopics{topics, depth} }

func (*bulkPuller) Recovered(value any) error { return recovered(value) }

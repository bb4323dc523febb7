package spout

import (
	"context"
	"time"

	"github.com/spout/spout/internal/pullaccess"
	"github.com/spout/spout/internal/schedule"
)

func init() {
	pullaccess.Of = func(puller any) any { return &bulkPuller{Puller: puller.(*Puller)} }
	pullaccess.ReadsWhole = func(sharing any, topic string) bool {
		s := sharing.(Sharing)
		_, named := s.listed[topic]
		return s.kind == broadcast || s.kind == listed && !named
	}
}

// bulkPuller shares the lock, the clock and allocations among many deliveries.
type bulkPuller struct {
	*Puller
	calls []scopedCall // not handed out yet
	// spare has deliveries to use again. It is guarded by Consumer.mu.
	spare []*Delivery
}

// scopedCall is the part of a delivery that the user may keep, so it is never reused.
type scopedCall struct {
	call
	scope attemptScope
}

var _ pullaccess.Puller[*Delivery] = (*bulkPuller)(nil)

func (p *bulkPuller) NextMany(to []*Delivery, most int) []*Delivery {
	had := len(to)
	for to = p.take(to, most); len(to) == had; to = p.take(to, most) {
		select {
		case <-p.work:
		case <-p.done:
			return to
		}
	}
	for _, d := range to[had:] {
		if len(p.calls) == 0 {
			p.calls = make([]scopedCall, longestRun)
		}
		j, call := &d.run.jobs[0], &p.calls[0]
		p.calls, call.scope = p.calls[1:], j.scope(&d.run)
		j.fill(&call.record)
		call.ctx.attemptScope = &call.scope
		d.Record, d.ctx = &call.record, &call.ctx
	}
	return to
}

// take gives each partition up to longestRun deliveries in its turn.
func (p *bulkPuller) take(to []*Delivery, most int) []*Delivery {
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	var clock run
	p.begin(&clock, now)
	var task schedule.Task
	for i, inTurn := 0, 0; i < most; i, inTurn = i+1, inTurn+1 {
		ok := false
		if i > 0 && inTurn < longestRun {
			task, ok = p.core.TakeBeside(task)
		}
		if !ok {
			if task, ok = p.core.Take(now); !ok {
				break
			}
			inTurn = 0
		}
		d := p.blank()
		p.enlist(&d.run)
		p.add(&d.run, task)
		d.run.started, d.run.deadline = clock.started, clock.deadline
		to = append(to, d)
	}
	return to
}

func (p *bulkPuller) blank() (d *Delivery) {
	last := len(p.spare) - 1
	if last < 0 {
		return &Delivery{c: p.Consumer}
	}
	d, p.spare = p.spare[last], p.spare[:last]
	return d
}

func (p *bulkPuller) AckMany(deliveries []*Delivery) {
	for _, d := range deliveries {
		d.ctx.end()
	}
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	for _, d := range deliveries {
		if d.conclude(schedule.Outcome{Verdict: schedule.Acked}, now) == nil { // a late ack is counted and logged
			j := &d.run.jobs[0]
			d.Record, d.ctx, j.task.Payload, j.outputs = nil, nil, nil, nil
			p.spare = append(p.spare, d)
		}
	}
}

func (*bulkPuller) EndedBy(ctx context.Context, now time.Time) bool {
	if a, ok := ctx.(*attemptContext); ok && a.undisturbed() && (a.deadline.IsZero() || now.Before(a.deadline)) {
		return false
	}
	return ctx.Err() != nil
}

func (p *bulkPuller) Feeds(topics []string, depth int) { p.cfg.fed = fedTopics{topics, depth} }

func (*bulkPuller) Recovered(value any) error { return recovered(value) }

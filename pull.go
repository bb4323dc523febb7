package spout

import (
	"context"
	"errors"
	"time"

	"github.com/spout/spout/internal/schedule"
)

// ErrStopped is returned by [Puller.Next] once Run has returned.
var ErrStopped = errors.New("spout: the consumer has stopped")

// ErrTooLate is returned for a [Delivery] that was settled before, has timed
// out, or whose partition has moved. The call changes nothing.
var ErrTooLate = errors.New("spout: the delivery was already settled, timed out or taken back")

// Puller is a [Consumer] whose records are asked for instead of handled. Call
// Run in one goroutine and Next in others, and keep settling until Run returns.
type Puller struct {
	*Consumer
	work chan struct{}
}

// NewPuller returns a consumer that hands out at most Config.Concurrency unsettled deliveries.
func NewPuller(cfg Config) (*Puller, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	p := &Puller{Consumer: newConsumer(s, s.coreOptions()), work: make(chan struct{}, 1)}
	p.driver = (*pullDriver)(p)
	return p, nil
}

// Delivery is one attempt at a record. Settle it once, from any goroutine, with
// Ack or Fail. Its key waits until then, or until Config.Timeout fails it.
type Delivery struct {
	Record *Record

	c   *Consumer
	run run
	ctx *attemptContext
}

// Next waits for a delivery. It returns the error of ctx, or [ErrStopped].
func (p *Puller) Next(ctx context.Context) (*Delivery, error) {
	call := new(call)
	d := &Delivery{Record: &call.record, c: p.Consumer, ctx: &call.ctx}
	for ctx.Err() == nil {
		p.mu.Lock()
		now := time.Now()
		ok := p.open(&d.run, now)
		if ok {
			p.begin(&d.run, now)
		}
		p.unlock()
		if ok {
			j := &d.run.jobs[0]
			d.ctx.attemptScope = new(j.scope(&d.run))
			j.fill(d.Record)
			d.Record.detach()
			return d, nil
		}
		select {
		case <-p.work:
		case <-ctx.Done():
		case <-p.done:
			return nil, ErrStopped
		}
	}
	return nil, ctx.Err()
}

// Context ends when the delivery is settled or times out, and when the drain
// time of a stop or rebalance is over or an operator skips the record.
func (d *Delivery) Context() context.Context { return d.ctx }

// Ack finishes the record. It returns [ErrTooLate] if it had no effect.
func (d *Delivery) Ack() error { return d.settle(schedule.Outcome{Verdict: schedule.Acked}) }

// Fail treats err as a [Handler]'s error. It returns [ErrTooLate] if it had no effect.
func (d *Delivery) Fail(err error) error {
	return d.settle(d.c.judge(&d.run, &d.run.jobs[0], mark("Delivery.Fail", err).error))
}

func (d *Delivery) settle(outcome schedule.Outcome) error {
	d.ctx.end()
	d.c.mu.Lock()
	defer d.c.unlock()
	return d.conclude(outcome, time.Now())
}

// conclude is the part of settling that needs the lock.
func (d *Delivery) conclude(outcome schedule.Outcome, now time.Time) error {
	c, r := d.c, &d.run
	j := &r.jobs[0]
	if r.index >= 0 {
		c.driver.overdue(r, now)
	}
	if r.index < 0 {
		c.lateAck(j.lease, j.payload().Offset)
		return ErrTooLate
	}
	c.handlerTimes.Add(now.Sub(r.started), 1)
	if j.outcome = outcome; !c.close(r, now) {
		return ErrTooLate
	}
	return nil
}

type pullDriver Puller

func (p *pullDriver) wake() {
	if p.core.HasSlot() {
		signal(p.work)
	}
}

func (p *pullDriver) watchful() bool { return false }

// overdue frees the key too: unlike a handler, a delivery has no return to wait for.
func (p *pullDriver) overdue(r *run, now time.Time) {
	if r.late(now) {
		p.timeOut(r, &r.jobs[0], now)
		p.close(r, now)
	}
}

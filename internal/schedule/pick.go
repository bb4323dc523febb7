package schedule

import (
	"container/heap"
	"time"

	"github.com/spout/spout/internal/checkpoint"
)

// pick takes the lane that should run next out of its queue, or returns nil.
func (p *Partition) pick(joining bool) *lane {
	if p.command != nil && !joining {
		if l := p.nextReplay(); l != nil {
			p.replaying++
			return l
		}
	}
	if p.mode != active && p.mode != narrowing || p.ops.Paused || !p.breaker.admits() {
		return nil
	}
	for {
		l := p.choose(joining)
		if l == nil {
			return nil
		}
		switch {
		case p.skips(l.head):
			p.condemn(l)
		case p.tooOld(l.head):
			p.skip(l)
		case l.head.Payload == nil: // evicted while it was due
			p.s.route(l)
		default:
			p.skipped.broken = true
			p.breaker.dispatched()
			return l
		}
	}
}

// choose alternates between retries and new records, so neither starves the other.
func (p *Partition) choose(joining bool) *lane {
	if p.breaker.open {
		return p.probe(joining)
	}
	if p.retries.len > 0 {
		if p.retryNext = !p.retryNext; p.retryNext {
			if l := p.retry(joining); l != nil {
				return l
			}
		}
	}
	if l := p.untried(); l != nil {
		return l
	}
	return p.retry(joining) // looking for a new record may have turned up an inherited failure
}

func (p *Partition) untried() *lane {
	for p.ready.Len() == 0 {
		if !p.examine() {
			return nil
		}
	}
	if p.barred(p.ready.laneHeap[0]) {
		return nil
	}
	return heap.Pop(&p.ready).(*lane)
}

func (p *Partition) retry(joining bool) *lane {
	for range p.retries.len {
		if joining && (*p.retries.at(0)).head.fail.alone {
			break
		}
		l := p.retries.pop()
		if !p.barred(l) {
			return l
		}
		p.retries.push(l)
	}
	return nil
}

func (p *Partition) barred(l *lane) bool {
	return l.head.Offset >= p.ceiling || p.mode == narrowing && l.head.Offset >= p.finishedTo
}

// probe prefers an untried record from anywhere in memory: the next in line may
// be one more of a long run of poison.
func (p *Partition) probe(joining bool) *lane {
	if p.mode != active || joining {
		return nil
	}
	for p.examine() {
		continue
	}
	if p.ready.Len() > 0 {
		for _, i := range [...]int{p.s.random.IntN(p.ready.Len()), 0} {
			if !p.barred(p.ready.laneHeap[i]) {
				return heap.Remove(&p.ready, i).(*lane)
			}
		}
	}
	return p.retry(false)
}

func (p *Partition) tooOld(e *entry) bool {
	opts := &p.s.opts
	return opts.MaxLag > 0 && p.end-e.Offset > opts.MaxLag ||
		opts.MaxAge > 0 && e.Time >= 0 && p.s.now.Sub(time.UnixMilli(e.Time)) > opts.MaxAge
}

// skippedRange gathers records that were skipped one after another into one report.
type skippedRange struct {
	offsets checkpoint.Run
	count   int64
	since   time.Time
	broken  bool // a record has been dispatched since
}

func (p *Partition) skip(l *lane) {
	offset, r := l.head.Offset, &p.skipped
	if r.broken || offset < r.offsets.To {
		p.reportSkipped(true)
	}
	if r.count == 0 {
		*r = skippedRange{offsets: checkpoint.Run{From: offset}, since: p.s.now}
	}
	r.offsets.To = offset + 1
	r.count++
	p.s.counts.TooOld++
	p.finish(l)
	p.s.route(l)
}

// reportSkipped reports the range once it has stopped growing, or after a second.
func (p *Partition) reportSkipped(force bool) {
	r := &p.skipped
	if r.count > 0 && (force || r.broken || p.s.now.Sub(r.since) >= time.Second) {
		p.report(Event{Kind: TooOld, Offsets: r.offsets, Count: r.count})
		r.count = 0
	}
}

package spout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/ledger"
)

// narrowingPatience is how long closing a checkpoint's holes may go without progress.
const narrowingPatience = time.Second

func (c *Consumer) revoked(partitions []kafka.Partition) {
	c.mu.Lock()
	c.counts.Rebalances++
	c.mu.Unlock()
	if err := c.release(partitions); err != nil {
		c.log.Error("partitions were not handed over cleanly", "error", err)
	}
}

// stop lets go of every partition.
func (c *Consumer) stop() error {
	c.mu.Lock()
	c.stopping = true
	partitions := slices.Collect(maps.Keys(c.owned))
	c.unlock()
	return c.release(partitions)
}

// release drains partitions, commits them, and only then lets them go. A stop
// and a rebalance may both ask for one; the second waits for the first.
func (c *Consumer) release(partitions []kafka.Partition) error {
	var mine []*assignment
	var draining []*drain
	var others []*assignment
	c.mu.Lock()
	for _, partition := range partitions {
		switch a := c.owned[partition]; {
		case a == nil:
		case a.released != nil:
			others = append(others, a)
		default:
			a.released = make(chan struct{})
			mine = append(mine, a)
			if a.lease != nil {
				a.lease.core.Pause(true)
				draining = append(draining, &drain{lease: a.lease})
			}
		}
	}
	c.unlock()
	if len(mine) > 0 {
		c.log.Info("giving up partitions", "partitions", names(partitions))
	}

	err := c.drainAndCommit(draining)
	c.mu.Lock()
	for _, a := range mine {
		c.disown(a)
		a.unclean = err
		close(a.released)
	}
	c.unlock()
	for _, a := range others {
		<-a.released
		err = cmp.Or(err, a.unclean)
	}
	if len(mine) > 0 {
		c.log.Info("partitions released", "partitions", names(partitions))
	}
	return err
}

func (c *Consumer) drainAndCommit(draining []*drain) error {
	if len(draining) == 0 {
		return nil
	}
	began := time.Now()
	until(began.Add(c.cfg.Drain), func() bool {
		done := true
		for _, d := range draining {
			done = c.step(d, time.Since(began) < c.cfg.Drain/2) && done
		}
		return done
	})
	leaving := map[*lease]bool{}
	c.mu.Lock()
	for _, d := range draining {
		d.core.Stop()
		d.interrupt(ErrInterrupted)
		leaving[d.lease] = true
	}
	c.unlock()
	until(time.Now().Add(grace), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		idle := true
		for _, d := range draining {
			if d.core.Busy() {
				idle = false
			} else {
				d.core.Seal()
			}
		}
		return idle
	})

	left := c.stillRunning(leaving)
	c.mu.Lock()
	for _, d := range draining {
		d.core.Seal() // also those that are still busy
	}
	c.mu.Unlock()
	// Time that the handlers left unused goes to the commit: the coordinator may be moving.
	ctx, cancel := context.WithTimeout(c.values, max(requestTimeout, c.cfg.Drain+grace-time.Since(began)))
	defer cancel()
	err := c.committer.flush(ctx, func(l *lease) bool { return leaving[l] })
	if err = cmp.Or(err, c.lostMeanwhile(draining)); err != nil {
		return errors.Join(left, fmt.Errorf("%w: the last checkpoint was not committed, so what finished since the one before will be repeated: %w", ErrUnfinished, err))
	}
	return left
}

func (c *Consumer) lostMeanwhile(draining []*drain) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range draining {
		if d.assignment.lease != d.lease && c.restored == nil {
			return fmt.Errorf("%s was lost while it drained", d.Partition)
		}
	}
	return nil
}

// until asks done, less and less often, until it is true or the deadline has come.
func until(deadline time.Time, done func() bool) {
	for pause := time.Millisecond; !done() && time.Until(deadline) > 0; pause = min(2*pause, 32*time.Millisecond) {
		time.Sleep(min(pause, time.Until(deadline)))
	}
}

// drain is a lease that is being let go.
type drain struct {
	*lease
	narrowing, stopped bool
	finished           int64
	progressAt         time.Time
}

// step reports whether a partition is ready for its last checkpoint. While that
// would forget finished records, and so repeat them, the records between them are run.
func (c *Consumer) step(d *drain, mayNarrow bool) (ready bool) {
	var snapshot ledger.Snapshot
	c.mu.Lock()
	busy, finished := d.core.Busy() || d.core.Deliberating(), d.core.Finished()
	d.stopped = d.stopped || d.assignment.lease != d.lease || c.paused.has(d.Partition) || c.restored != nil
	if !d.stopped {
		snapshot = d.core.Snapshot()
	}
	limit := c.committer.limit()
	c.unlock()
	if d.stopped {
		return !busy
	}
	if d.narrowing {
		limit -= limit / 8 // what is running may yet add holes
	}
	fits := snapshot.Encode(d.scope(), limit).Loss != checkpoint.LostFinished
	if finished != d.finished || !d.narrowing {
		d.finished, d.progressAt = finished, time.Now()
	}
	c.mu.Lock()
	defer c.unlock()
	switch {
	case fits && !d.narrowing:
		return !busy
	case fits || !mayNarrow || !busy && time.Since(d.progressAt) > narrowingPatience:
		d.core.Stop()
		d.stopped = true
	case !d.narrowing:
		d.core.Pause(false)
		d.core.Narrow()
		d.narrowing = true
	}
	return false
}

// stillRunning names the records whose handlers have not returned.
func (c *Consumer) stillRunning(leases map[*lease]bool) error {
	const mostNamed = 5
	var named []string
	count := 0
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.runs {
		for i := r.settled; i < len(r.jobs); i++ {
			if j := &r.jobs[i]; leases[j.lease] && j.task.Open() {
				if count++; count <= mostNamed {
					named = append(named, fmt.Sprintf("%s@%d", j.lease.Partition, j.payload().Offset))
				}
			}
		}
	}
	if count == 0 {
		for l := range leases {
			if l.core.Busy() {
				return fmt.Errorf("%w: a dead letter of %s was still being written, so its record will be delivered again", ErrUnfinished, l.Partition)
			}
		}
		return nil
	}
	return fmt.Errorf("%w: %d of the records were still being handled %v after they were cancelled, and will be delivered again: %s",
		ErrUnfinished, count, grace, strings.Join(named, ", "))
}

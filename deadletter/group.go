package deadletter

import (
	"context"
	"errors"
	"fmt"

	"github.com/spout/spout/internal/checkpoint"
	"github.com/spout/spout/internal/schedule"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
)

// startForGroup checks a replay to one group, and finds out what that group reads.
func (r *replay) startForGroup(ctx context.Context) error {
	switch o := r.opts; {
	case o.Filter.Group == "":
		return errors.New("a replay to one group needs that group in the filter")
	case o.To != "" || o.ByKey:
		return errors.New("a replay to one group keeps each record's topic and partition, so it cannot choose others")
	}
	if _, err := r.opts.Via.PlanReplay(ctx, r.opts.Filter.Group, r.q.cfg.Topic, nil); err != nil {
		return err
	}
	group, err := r.opts.Via.Admin().Describe(ctx, r.opts.Filter.Group)
	r.read, r.failedKeys = map[offsets.TopicPartition]bool{}, map[keyID]bool{}
	for _, p := range group.Partitions {
		r.read[p.TopicPartition] = true
	}
	return err
}

// keyID names a key of one partition.
type keyID struct {
	offsets.TopicPartition
	hash uint64
}

func originOf(l *Letter) offsets.TopicPartition {
	return offsets.TopicPartition{Topic: l.Origin.Topic, Partition: l.Origin.Partition}
}

func (o outgoing) key() keyID { return keyID{originOf(o.letter), checkpoint.KeyHash(o.record.Key)} }

// refusalForGroup says why a letter cannot go to the group, if it cannot.
func (r *replay) refusalForGroup(l *Letter) string {
	if r.opts.Via == nil || r.read[originOf(l)] {
		return ""
	}
	return fmt.Sprintf("group %q does not read %s", r.opts.Filter.Group, originOf(l).Label())
}

// deliver has the group's members handle a batch, and returns the letters that they finished.
func (r *replay) deliver(ctx context.Context, batch []outgoing) (sent []*Letter, failure error) {
	var letters []ops.Letter
	asked := map[ops.Letter]outgoing{}
	for _, o := range batch {
		if o.record.Key != nil && r.failedKeys[o.key()] {
			r.refuse(o.letter, schedule.Behind)
			continue
		}
		l := ops.Letter{Partition: o.letter.Partition, Offset: o.letter.Offset, Origin: originOf(o.letter)}
		letters, asked[l] = append(letters, l), o
	}
	plan, err := r.opts.Via.PlanReplay(ctx, r.opts.Filter.Group, r.q.cfg.Topic, letters)
	if err != nil {
		return nil, err
	}
	result, err := r.opts.Via.Execute(ctx, plan)
	answered, failed := map[offsets.TopicPartition]bool{}, map[ops.Letter]string{}
	for _, outcome := range result.Outcomes {
		answered[outcome.TopicPartition] = outcome.State == ops.Done
		for _, f := range outcome.Failed {
			failed[f.Letter] = f.Error
		}
	}
	for _, l := range letters {
		switch o := asked[l]; {
		case !answered[l.Origin]:
		case failed[l] != "":
			r.failedKeys[o.key()] = o.record.Key != nil || r.failedKeys[o.key()]
			r.refuse(o.letter, failed[l])
		default:
			r.count(o)
			sent = append(sent, o.letter)
		}
	}
	return sent, err
}

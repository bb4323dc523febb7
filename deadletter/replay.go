package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/offsets"
	"github.com/spout/spout/ops"
	"github.com/spout/spout/reader"
)

// ReplayOptions says which letters to send, and where. The zero value previews
// sending every letter that has not been sent yet to where it came from.
type ReplayOptions struct {
	Filter Filter
	// To is the topic to send to. The default is each letter's origin.
	To string
	// Via hands the letters to the running members of Filter.Group instead, so no
	// other group sees them. Each gets one attempt, and counts as sent if that
	// succeeds; one that fails is Unsendable, with the later letters of its key.
	Via *ops.Client
	// ByKey places records as Java's producer would place their keys. The
	// default keeps the origin's partition number, where the destination has it.
	ByKey bool
	// Again also sends letters that an earlier replay sent.
	Again bool
	// NoReceipts leaves this replay unremembered, as suits a trial on a test
	// topic. Earlier receipts still count, unless Again is set.
	NoReceipts bool
	// Max stops after that many letters. 0 is no limit.
	Max int64
	// Execute sends the letters. Without it nothing is written or created.
	Execute bool
}

// Report is what a replay did or, without Execute, would do.
type Report struct {
	// Sent is the letters that Kafka acknowledged, or that would be sent.
	Sent Summary
	// Destinations counts them by the topic that they go to, sorted by name.
	Destinations []Destination
	// AlreadyReplayed is how many letters matched, but were sent before.
	AlreadyReplayed int64
	// Unsendable is the letters that matched and cannot be sent. They stay pending.
	Unsendable []Unsendable
}

// Destination is one topic that letters are sent to.
type Destination struct {
	Topic   string
	Letters int64
	// PlacedByKey is how many of them do not keep a partition number, because
	// of ByKey, or because it is unknown or the topic lacks it.
	PlacedByKey int64
}

// Unsendable is the letters that cannot be sent for one reason.
type Unsendable struct {
	Reason  string
	Letters int64
	// Partition and Offset place the first of them in the dead-letter topic.
	Partition int32
	Offset    int64
}

// Replay sends the letters that match again, with their keys, values and own
// headers, a new timestamp and [ReplayHeader]. It stops at the end that the
// dead-letter topic has at the start, so a record that fails again cannot loop.
//
// A letter gets its receipt only after Kafka has acknowledged it: a crash loses
// none, and repeats at most one batch of 500. If ctx ends, the batch under way
// is finished first. The Report is valid with an error too.
func (q *Queue) Replay(ctx context.Context, opts ReplayOptions) (Report, error) {
	r := &replay{
		q: q, opts: opts,
		routes:       map[string]route{},
		destinations: map[string]Destination{},
		unsendable:   map[string]Unsendable{},
	}
	err := r.run(ctx)
	return Report{
		Sent: r.sent.summary(),
		Destinations: slices.SortedFunc(maps.Values(r.destinations), func(a, b Destination) int {
			return cmp.Compare(a.Topic, b.Topic)
		}),
		AlreadyReplayed: r.alreadyReplayed,
		Unsendable: slices.SortedFunc(maps.Values(r.unsendable), func(a, b Unsendable) int {
			return cmp.Compare(a.Reason, b.Reason)
		}),
	}, err
}

type replay struct {
	q    *Queue
	opts ReplayOptions

	receipts      *receiptBook
	receiptsReady bool
	routes        map[string]route
	batch         []outgoing
	batchBytes    int
	// For a replay to one group: what it reads, and the keys that have a letter left behind.
	read       map[offsets.TopicPartition]bool
	failedKeys map[keyID]bool

	sent            tally
	destinations    map[string]Destination
	unsendable      map[string]Unsendable
	alreadyReplayed int64
}

// route is a destination's partition count, or why it cannot be used.
type route struct {
	partitions int
	refusal    string
}

type outgoing struct {
	letter *Letter
	record *kgo.Record
	byKey  bool
}

func (r *replay) run(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	var chosen int64
	for l, err := range r.q.scan(ctx, r.opts.Filter, r.receipts) {
		if err != nil {
			return err
		}
		if l.Replayed && !r.opts.Again {
			r.alreadyReplayed++
			continue
		}
		topic := cmp.Or(r.opts.To, l.Origin.Topic)
		route, err := r.route(ctx, topic)
		if err != nil {
			return err
		}
		if refusal := cmp.Or(route.refusal, r.refusalForGroup(l)); refusal != "" {
			r.refuse(l, refusal)
			continue
		}
		if err := r.send(ctx, r.address(l, topic, route.partitions)); err != nil {
			return err
		}
		if chosen++; chosen == r.opts.Max {
			break
		}
	}
	return r.flush(ctx)
}

func (r *replay) start(ctx context.Context) (err error) {
	if r.opts.Max < 0 {
		return errors.New("the most letters to replay cannot be negative")
	}
	if r.opts.Via != nil {
		if err := r.startForGroup(ctx); err != nil {
			return err
		}
	}
	if r.opts.To != "" {
		route, err := r.route(ctx, r.opts.To)
		if err != nil {
			return err
		}
		if route.refusal != "" {
			return errors.New(route.refusal)
		}
	}
	if r.opts.Again && r.opts.NoReceipts {
		r.receipts = &receiptBook{} // works for a client with no access to the receipts
		return nil
	}
	r.receipts, err = r.q.loadReceipts(ctx)
	return err
}

func (r *replay) route(ctx context.Context, topic string) (route, error) {
	found, known := r.routes[topic]
	switch {
	case known:
	case topic == "":
		found.refusal = "the headers do not say where the record came from: name a topic to send it to"
	case topic == r.q.cfg.Topic || topic == r.q.cfg.ReceiptsTopic:
		found.refusal = fmt.Sprintf("%q holds the letters or their receipts: name another topic to send to", topic)
	case len(r.routes) >= maxGroups:
		return route{}, fmt.Errorf("the letters come from more than %d topics: filter them by origin", maxGroups)
	default:
		info, err := r.q.describe(ctx, topic)
		if errors.Is(err, reader.ErrNoTopic) || err == nil && info.partitions == 0 {
			found.refusal = fmt.Sprintf("topic %q does not exist: create it, or name another to send to", topic)
			break
		}
		if err != nil {
			return route{}, err
		}
		found.partitions = info.partitions
		if r.opts.Execute {
			r.q.learnBatchLimit(ctx, topic)
		}
	}
	r.routes[topic] = found
	return found, nil
}

func (r *replay) address(l *Letter, topic string, partitions int) outgoing {
	mark := kgo.RecordHeader{Key: ReplayHeader, Value: fmt.Appendf(nil, "%s/%d/%d", r.q.cfg.Topic, l.Partition, l.Offset)}
	record := &kgo.Record{
		Topic: topic, Partition: l.Origin.Partition,
		Key: l.Key, Value: l.Value, Headers: append(slices.Clip(l.Headers), mark),
	}
	byKey := r.opts.ByKey || record.Partition < 0 || int(record.Partition) >= partitions
	switch {
	case byKey && l.Key == nil:
		record.Partition = int32(l.Offset % int64(partitions))
	case byKey:
		record.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(topic).Partition(record, partitions))
	}
	return outgoing{l, record, byKey}
}

func (r *replay) count(o outgoing) {
	r.sent.add(o.letter)
	d := r.destinations[o.record.Topic]
	d.Topic = o.record.Topic
	d.Letters++
	if o.byKey {
		d.PlacedByKey++
	}
	r.destinations[d.Topic] = d
}

func (r *replay) refuse(l *Letter, reason string) {
	if _, seen := r.unsendable[reason]; !seen && len(r.unsendable) >= maxGroups {
		reason = "(other reasons)" // a handler may have an error for each record
	}
	u, seen := r.unsendable[reason]
	if !seen {
		u = Unsendable{Reason: reason, Partition: l.Partition, Offset: l.Offset}
	}
	u.Letters++
	r.unsendable[reason] = u
}

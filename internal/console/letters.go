package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/deadletter"
)

type kindView struct {
	Error    string    `json:"error"`
	Topic    string    `json:"origin_topic"`
	Group    string    `json:"origin_group"`
	Letters  int64     `json:"letters"`
	Replayed int64     `json:"replayed"`
	First    time.Time `json:"first,omitzero"`
	Last     time.Time `json:"last,omitzero"`
}

type summaryView struct {
	freshness
	Letters   int64      `json:"letters"`
	Replayed  int64      `json:"replayed"`
	Errors    []kindView `json:"errors"`
	Ungrouped int64      `json:"ungrouped"`
}

type letterView struct {
	recordView
	OriginTopic     string `json:"origin_topic"`
	OriginPartition *int64 `json:"origin_partition"`
	OriginOffset    *int64 `json:"origin_offset"`
	OriginGroup     string `json:"origin_group"`
	Error           string `json:"error"`
	StackTrace      string `json:"stack_trace,omitempty"`
	Attempts        int    `json:"attempts"`
	Replayed        bool   `json:"replayed"`
}

type lettersView struct {
	freshness
	Matching int64 `json:"matching"`
	// Letters are the latest to have failed, newest first.
	Letters []letterView `json:"letters"`
}

func (c *console) serveSummary(r *http.Request) (summaryView, error) {
	read, err := scanLetters(r, c, c.summaries, func(ctx context.Context, queue *deadletter.Queue) (summaryView, error) {
		summary, err := queue.Summarize(ctx, deadletter.Filter{})
		view := summaryView{Letters: summary.Letters, Replayed: summary.Replayed, Ungrouped: summary.Ungrouped, Errors: []kindView{}}
		for _, g := range summary.Groups {
			view.Errors = append(view.Errors, kindView{g.Error, g.Topic, g.Group, g.Letters, g.Replayed, showable(g.First), showable(g.Last)})
		}
		return view, err
	})
	read.value.freshness = read.freshness()
	return read.value, err
}

func (c *console) serveLetters(r *http.Request) (lettersView, error) {
	values := r.URL.Query()
	filter := deadletter.Filter{Error: values.Get("error"), Topic: values.Get("origin_topic"), Group: values.Get("origin_group")}
	read, err := scanLetters(r, c, c.letters, func(ctx context.Context, queue *deadletter.Queue) (lettersView, error) {
		view := lettersView{Letters: []letterView{}}
		var latest []*deadletter.Letter
		for l, err := range queue.Letters(ctx, filter) {
			if err != nil {
				return view, err
			}
			view.Matching++
			at, _ := slices.BinarySearchFunc(latest, l, func(x, y *deadletter.Letter) int { return y.FailedAt.Compare(x.FailedAt) })
			latest = slices.Insert(latest, at, l)
			latest = latest[:min(len(latest), pageSize)]
		}
		for _, l := range latest {
			view.Letters = append(view.Letters, c.newLetterView(ctx, l))
		}
		return view, nil
	})
	read.value.freshness = read.freshness()
	return read.value, err
}

func (c *console) newLetterView(ctx context.Context, l *deadletter.Letter) letterView {
	record := &kgo.Record{
		Topic: l.Origin.Topic, Partition: l.Partition, Offset: l.Offset, Timestamp: l.FailedAt, Key: l.Key, Value: l.Value, Headers: l.Headers,
	}
	return letterView{
		recordView:  newRecordView(c.decode(ctx, record)),
		OriginTopic: l.Origin.Topic, OriginPartition: known(int64(l.Origin.Partition)), OriginOffset: known(l.Origin.Offset), OriginGroup: l.Origin.Group,
		Error: shorten(l.Cause(), mostErrorBytes), StackTrace: shorten(l.StackTrace, mostErrorBytes), Attempts: l.Attempts, Replayed: l.Replayed,
	}
}

// scanLetters reads a whole topic, so it does that again only if the topic or the receipts have changed.
func scanLetters[T any](r *http.Request, c *console, results *shared[T], scan func(context.Context, *deadletter.Queue) (T, error)) (reading[T], error) {
	topic := r.URL.Query().Get("topic")
	if err := checkTopic(topic); err != nil {
		return reading[T]{}, err
	}
	ends, err := c.ends.get(r.Context(), topic, "", func(ctx context.Context) (string, error) { return c.loadEnds(ctx, topic) })
	if err != nil {
		return reading[T]{}, err
	}
	read, err := results.get(r.Context(), r.URL.Query().Encode(), ends.value, func(ctx context.Context) (value T, err error) {
		queue, err := c.openQueue(ctx, topic)
		if err != nil {
			return value, err
		}
		defer queue.Close()
		return scan(ctx, queue)
	})
	if read.problem == nil {
		read.at, read.problem = ends.at, ends.problem
	}
	return read, err
}

func (c *console) loadEnds(ctx context.Context, topic string) (string, error) {
	// A topic that is missing or may not be described is left for the scan to explain.
	listed, _ := kadm.NewClient(c.client).ListEndOffsets(ctx, topic, c.cfg.ReceiptsTopic)
	var ends []string
	listed.Each(func(o kadm.ListedOffset) { ends = append(ends, fmt.Sprint(o.Topic, ":", o.Partition, o.Offset)) })
	slices.Sort(ends)
	return strings.Join(ends, ","), ctx.Err()
}

func (c *console) openQueue(ctx context.Context, topic string) (*deadletter.Queue, error) {
	return deadletter.Open(ctx, deadletter.Config{Topic: topic, ReceiptsTopic: c.cfg.ReceiptsTopic, Logger: c.cfg.Logger}, c.cfg.Kafka...)
}

package spout

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/letter"
	"github.com/spout/spout/internal/opslog"
	"github.com/spout/spout/internal/schedule"
)

// replay fetches the letters of a command, and then hands it to the core.
func (c *Consumer) replay(l *lease, m *command, order schedule.Command) {
	ctx, cancel := context.WithDeadline(l.alive, m.Expires)
	defer cancel()
	found, err := opslog.FetchLetters(ctx, c.ops.topic.Client, c.log, *m.Letters)
	if err != nil {
		order.Refusal = opslog.Shorten(fmt.Sprintf("the letters cannot be read: %v", err))
	}
	order.Letters = make([]schedule.Replayed, len(m.Letters.Places))
	for i, place := range m.Letters.Places {
		if record, err := original(found[place], l.Partition); err != nil {
			order.Letters[i].Problem = opslog.Shorten(err.Error())
		} else {
			order.Letters[i].Item = c.batchOf(kafka.Fetched{TopicID: l.topicID, Records: []*kgo.Record{record}}).Items[0]
		}
	}
	c.mu.Lock()
	defer c.unlock()
	c.beginCommand(l, order)
}

// original returns the record that a dead letter of a partition was made from.
func original(dead *kgo.Record, partition kafka.Partition) (*kgo.Record, error) {
	if dead == nil {
		return nil, errors.New("the letter is no longer in its topic")
	}
	details, err := letter.Parse(dead.Headers)
	if err != nil {
		return nil, err
	}
	if details.Topic != partition.Topic || details.Partition != partition.ID {
		return nil, fmt.Errorf("it is not a dead letter of %s", partition)
	}
	mark := Header{Key: letter.HeaderReplayOf, Value: fmt.Appendf(nil, "%s/%d/%d", dead.Topic, dead.Partition, dead.Offset)}
	return &kgo.Record{
		Topic: details.Topic, Partition: details.Partition, Offset: details.Offset, Timestamp: details.Timestamp,
		Key: dead.Key, Value: dead.Value, Headers: append(details.Headers, mark),
	}, nil
}

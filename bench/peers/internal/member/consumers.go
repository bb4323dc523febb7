package member

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	watermillkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/bench/peers/internal/load"
	"github.com/spout/spout/bench/peers/internal/report"
)

// heartbeat is Spout's default. The peers' 3 s would only lengthen their rebalances.
const heartbeat = time.Second

// member is one consumer of the group.
type member struct {
	Setup
	id    int32
	meter *load.Meter
}

// consumers run until ctx ends, and then stop cleanly.
var consumers = map[string]func(member, context.Context) error{
	report.Spout:      member.spout,
	report.Goroutines: member.goroutines,
	report.FranzGo:    member.franzGo,
	report.Sarama:     member.sarama,
	report.KafkaGo:    member.kafkaGo,
	report.Watermill:  member.watermill,
}

// retry is how a plain loop keeps order through a failure.
func (m member) retry(value []byte) {
	for m.meter.Handle(m.id, value) != nil {
		time.Sleep(load.RetryDelay)
	}
}

func (m member) spout(ctx context.Context) error {
	c, err := spout.New(spout.Config{
		Brokers: m.Brokers, Group: m.Group, Topics: []string{m.Topic}, Concurrency: m.Concurrency,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}, spout.HandlerFunc(func(_ context.Context, r *spout.Record) error { return m.meter.Handle(m.id, r.Value) }))
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

func (m member) franzGo(ctx context.Context) error {
	cl, err := kgo.NewClient(kgo.SeedBrokers(m.Brokers...), kgo.ConsumerGroup(m.Group), kgo.ConsumeTopics(m.Topic), kgo.HeartbeatInterval(heartbeat))
	if err != nil {
		return err
	}
	defer cl.Close()
	for {
		fetches := cl.PollFetches(ctx)
		for records := fetches.RecordIter(); !records.Done(); {
			if ctx.Err() != nil {
				return nil // this poll is not finished, so it must not be committed
			}
			m.retry(records.Next().Value)
		}
		if ctx.Err() != nil {
			// Close commits all but the last poll. A refusal shows as repeats.
			_ = cl.CommitUncommittedOffsets(context.WithoutCancel(ctx))
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

func configureSarama(config *sarama.Config) *sarama.Config {
	config.Version = sarama.V4_0_0_0
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	return config
}

func (m member) sarama(ctx context.Context) error {
	group, err := sarama.NewConsumerGroup(m.Brokers, m.Group, configureSarama(sarama.NewConfig()))
	if err != nil {
		return err
	}
	defer group.Close()
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{m.Topic}, claims{m}); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// claims is a sarama.ConsumerGroupHandler, which gets a goroutine for each partition.
type claims struct{ member }

func (claims) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claims) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c claims) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	// The channel is closed when the session ends, which spares a select for each record.
	ctx := session.Context()
	for msg := range claim.Messages() {
		if ctx.Err() != nil {
			break
		}
		c.retry(msg.Value)
		session.MarkMessage(msg, "")
	}
	return nil
}

func (m member) kafkaGo(ctx context.Context) error {
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: m.Brokers, GroupID: m.Group, Topic: m.Topic, MaxBytes: 10e6, CommitInterval: time.Second, HeartbeatInterval: heartbeat,
	})
	defer reader.Close()
	lasting := context.WithoutCancel(ctx)
	for {
		msg, err := reader.FetchMessage(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		m.retry(msg.Value)
		if err := reader.CommitMessages(lasting, msg); err != nil {
			return err
		}
	}
}

func (m member) watermill(ctx context.Context) error {
	subscriber, err := watermillkafka.NewSubscriber(watermillkafka.SubscriberConfig{
		Brokers: m.Brokers, ConsumerGroup: m.Group, Unmarshaler: watermillkafka.DefaultMarshaler{}, NackResendSleep: load.RetryDelay,
		OverwriteSaramaConfig: configureSarama(watermillkafka.DefaultSaramaSubscriberConfig()),
	}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router.AddConsumerHandler("bench", m.Topic, subscriber, func(msg *message.Message) error { return m.meter.Handle(m.id, msg.Payload) })
	return errors.Join(router.Run(ctx), subscriber.Close())
}

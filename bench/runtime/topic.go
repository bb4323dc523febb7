package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const hotKey = "hot"

// backlog describes a topic of uncompressed records with random keys.
type backlog struct {
	records, valueBytes, keys int
	partitions                int32
	// hot gives every tenth record the key hotKey.
	hot bool
}

// with creates and fills the topic, calls use, and deletes it.
func (b backlog) with(ctx context.Context, use func(topic string) error) error {
	topic := "bench-" + rand.Text()[:10]
	cl, err := kgo.NewClient(kgo.SeedBrokers(seeds()...), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer cl.Close()
	admin := kadm.NewClient(cl)
	if _, err := admin.CreateTopic(ctx, b.partitions, -1, nil, topic); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic) }()

	keys, value := make([][]byte, b.keys), make([]byte, b.valueBytes)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "key-%d", i)
	}
	rand.Read(value)
	random, first := mathrand.New(mathrand.NewPCG(1, 2)), kgo.AbortingFirstErrPromise(cl)
	for i := 0; i < b.records && ctx.Err() == nil; i++ {
		key := keys[random.IntN(b.keys)]
		if b.hot && i%10 == 0 {
			key = []byte(hotKey)
		}
		cl.Produce(ctx, &kgo.Record{Key: key, Value: value}, first.Promise())
	}
	if err := first.Err(); err != nil {
		return err
	}
	return use(topic)
}

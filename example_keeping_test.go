package spout_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"
	"sync/atomic"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
)

func ExampleEmit() {
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("words", "k", "one", "two")
	broker.CreateTopic("shouts", 1)

	c, err := spout.New(spout.Config{
		Brokers: broker.Addrs(), Group: "shouter", Topics: []string{"words"}, UntilEnd: true,
		ExactlyOnce: true,
	}, spout.HandlerFunc(func(ctx context.Context, r *spout.Record) error {
		return spout.Emit(ctx, spout.Output{Topic: "shouts", Key: r.Key, Value: []byte(strings.ToUpper(string(r.Value)))})
	}))
	if err != nil {
		log.Panic(err)
	}
	if err := c.Run(context.Background()); err != nil {
		log.Panic(err)
	}
	for _, r := range broker.Records("shouts") {
		fmt.Println(string(r.Value))
	}
	// Output:
	// ONE
	// TWO
}

// The count and the position are saved together, so they always agree.
func ExampleConsumer_Snapshot() {
	type state struct {
		Count    int64
		Position spout.Snapshot
	}
	broker := spouttest.NewStandalone()
	defer broker.Close()
	file := []byte("{}")

	for range 2 {
		broker.Produce("clicks", "k", "a", "b", "c")
		var saved state
		if err := json.Unmarshal(file, &saved); err != nil {
			log.Panic(err)
		}
		var count atomic.Int64
		count.Store(saved.Count)

		c, err := spout.New(spout.Config{
			Brokers: broker.Addrs(), Group: "counter", Topics: []string{"clicks"}, UntilEnd: true,
			Sharing: spout.Static(0, 1), Restore: &saved.Position,
		}, spout.HandlerFunc(func(context.Context, *spout.Record) error {
			count.Add(1)
			return nil
		}))
		if err != nil {
			log.Panic(err)
		}
		if err := c.Run(context.Background()); err != nil {
			log.Panic(err)
		}
		err = c.Snapshot(context.Background(), func(position spout.Snapshot) (err error) {
			file, err = json.Marshal(state{count.Load(), position})
			return err
		})
		fmt.Println(count.Load(), err)
	}
	// Output:
	// 3 <nil>
	// 6 <nil>
}

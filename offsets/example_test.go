package offsets_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/embedded"
	"github.com/spout/spout/offsets"
	"github.com/spout/spout/store/file"
)

// Plan a reset, look at it, apply it, and take it back.
func Example() {
	ctx := context.Background()
	client, stop := clusterWithOrders(10)
	defer stop()
	admin := offsets.New(client)

	plan, err := admin.PlanReset(ctx, "billing", offsets.ToOffset(4), offsets.Selection{Topic: "orders"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("creates the group:", plan.Creates)
	if err := admin.Apply(ctx, plan); err != nil {
		log.Panic(err)
	}

	group, err := admin.Describe(ctx, "billing")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("lag:", group.Lag())

	undo, err := admin.PlanImport(ctx, "billing", plan.Undo())
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("the undo deletes it:", undo.Deletes)
	// Output:
	// creates the group: true
	// lag: 6
	// the undo deletes it: true
}

// A group moves from Kafka's commits to a store.
func ExampleAdmin_PlanCopyFrom() {
	ctx := context.Background()
	client, stop := clusterWithOrders(10)
	defer stop()
	dir := must(os.MkdirTemp("", "offsets"))
	defer os.RemoveAll(dir)
	kafka := offsets.New(client)
	if err := kafka.Apply(ctx, must(kafka.PlanReset(ctx, "billing", offsets.ToOffset(4), offsets.Selection{Topic: "orders"}))); err != nil {
		log.Panic(err)
	}

	store := must(file.Open(dir))
	defer store.Close()
	stored := kafka.WithStore(store, offsets.StoreOptions{})
	plan := must(stored.PlanCopyFrom(ctx, kafka, "billing", "billing"))
	if err := stored.Apply(ctx, plan); err != nil {
		log.Panic(err)
	}
	fmt.Println("the store has offset", must(store.Load(ctx, "billing"))[0].Offset)
	// Output: the store has offset 4
}

func clusterWithOrders(n int) (client *kgo.Client, stop func()) {
	broker := must(embedded.Start(embedded.Config{Topics: map[string]int32{"orders": 1}}))
	client = must(kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ProducerLinger(0)))
	for range n {
		must(client.ProduceSync(context.Background(), &kgo.Record{Topic: "orders"}).First())
	}
	return client, func() {
		client.Close()
		broker.Close()
	}
}

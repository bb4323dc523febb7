package offsets_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/embedded"
	"github.com/spout/spout/offsets"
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

package reader_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/embedded"
	"github.com/spout/spout/reader"
)

func Example() {
	ctx := context.Background()
	client, stop := clientWithOrders("tea", "milk", "bread")
	defer stop()

	r, err := reader.Open(ctx, client, reader.Config{Topic: "orders", From: reader.Last(2), To: reader.Latest()})
	if err != nil {
		log.Print(err)
		return
	}
	defer r.Close()
	for record, err := range r.All(ctx) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(record.Offset, string(record.Value))
	}
	// Output:
	// 1 milk
	// 2 bread
}

func clientWithOrders(values ...string) (client *kgo.Client, stop func()) {
	broker, err := embedded.Start(embedded.Config{Topics: map[string]int32{"orders": 1}})
	if err != nil {
		log.Fatal(err)
	}
	if client, err = kgo.NewClient(kgo.SeedBrokers(broker.Addr())); err != nil {
		log.Fatal(err)
	}
	for _, value := range values {
		if err := client.ProduceSync(context.Background(), &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr(); err != nil {
			log.Fatal(err)
		}
	}
	return client, func() {
		client.Close()
		broker.Close()
	}
}

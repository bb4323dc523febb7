package topology_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
	"github.com/spout/spout/topology"
)

type Order struct{ Items []Item }

type Item struct {
	Product string
	Count   int
}

func readOrder(_ context.Context, r *spout.Record, emit func(Order)) error {
	var order Order
	if err := json.Unmarshal(r.Value, &order); err != nil {
		return spout.Permanent(err)
	}
	emit(order)
	return nil
}

func unpack(_ context.Context, order Order, emit func(Item)) error {
	for _, item := range order.Items {
		emit(item)
	}
	return nil
}

func reserve(_ context.Context, item Item) error {
	fmt.Println("reserve", item.Count, item.Product)
	return nil
}

func byProduct(item Item) string { return item.Product }

func run(ctx context.Context, cfg spout.Config) error {
	g := new(topology.Graph)
	orders := topology.Source(g, "read", "orders", topology.Options{}, readOrder)
	items := topology.Step(g, "unpack", topology.Options{Parallelism: 2}, unpack).Shuffle(orders)
	topology.Sink(g, "reserve", topology.Options{Parallelism: 8}, reserve).ByKey(items, byProduct)

	t, err := topology.New(cfg, g)
	if err != nil {
		return err
	}
	return t.Run(ctx)
}

func Example() {
	broker := spouttest.NewStandalone()
	broker.ProduceJSON("orders", "ada", Order{[]Item{{"tea", 2}, {"milk", 1}}})
	cfg := broker.Config("stock")
	cfg.UntilEnd = true
	err := run(context.Background(), cfg)
	broker.Close()
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// reserve 2 tea
	// reserve 1 milk
}

func ExampleTopology_Mermaid() {
	g := new(topology.Graph)
	orders := topology.Source(g, "read", "orders", topology.Options{}, readOrder)
	items := topology.Step(g, "unpack", topology.Options{Parallelism: 2}, unpack).Shuffle(orders)
	topology.Sink(g, "reserve", topology.Options{Parallelism: 8}, reserve).Repartition(items, "stock.items", byProduct)

	t, err := topology.New(spout.Config{Brokers: []string{"localhost:9092"}, Group: "stock"}, g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(t.Mermaid())
	// Output:
	// flowchart LR
	//     t0[("orders")]
	//     n0["read ×1"]
	//     n1["unpack ×2"]
	//     n2["reserve ×8"]
	//     n3[("stock.items")]
	//     t0 --> n0
	//     n0 -->|shuffle| n1
	//     n3 -->|by key| n2
	//     n1 -->|repartition| n3
}

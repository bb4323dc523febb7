package deadletter_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/deadletter"
)

func ExampleQueue_Replay() {
	ctx := context.Background()
	queue, err := deadletter.Open(ctx, deadletter.Config{Topic: "orders.dead"}, kgo.SeedBrokers("localhost:9092"))
	if err != nil {
		log.Fatal(err)
	}
	defer queue.Close()

	report, err := queue.Replay(ctx, deadletter.ReplayOptions{Filter: deadletter.Filter{Error: "timeout"}, Execute: true})
	fmt.Println("sent", report.Sent.Letters, "and could not send", report.Unsendable, err)
}

// Command push compares HTTP push, reading from real Kafka, with a bare net/http
// client that has its bodies in memory:
//
//	go -C bench run ./push -brokers localhost:9092
//
// Both post to one endpoint in this process, which reads the body and answers
// 204. Each trial is a process of its own, and the kinds take turns. The topic
// is deleted at the end.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/spout/spout/bench/internal/rig"
)

var (
	records     = flag.Int64("records", 100_000, "requests in a trial")
	concurrency = flag.Int("concurrency", 64, "requests at once")
	valueBytes  = flag.Int("size", 256, "bytes of JSON in each")
	work        = flag.Duration("work", 0, "how long the endpoint takes")
)

func main() { rig.MainWithTrials(run, measure) }

func run(ctx context.Context) error {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(*work)
		w.WriteHeader(http.StatusNoContent)
	}))
	defer endpoint.Close()
	return rig.Backlog{Records: int(*records), Keys: 10_000, Partitions: 8, Value: order()}.With(ctx, func(topic string) error {
		all, err := rig.Compare(ctx, *rig.Rounds, trial{bare, topic, endpoint.URL}, trial{sameHeaders, topic, endpoint.URL}, trial{withSpout, topic, endpoint.URL})
		if err == nil {
			fmt.Printf("Spout / bare: %s; Spout / same headers: %s\n", rig.Spread("%.2f", all[2].Over(all[0])), rig.Spread("%.2f", all[2].Over(all[1])))
		}
		return err
	})
}

// order is a JSON object of about -size bytes.
func order() []byte {
	value := []byte(`{"customer":"ada"`)
	for i := 0; len(value) < *valueBytes-16; i++ {
		value = fmt.Appendf(value, `,"item%d":"teapot"`, i)
	}
	return append(value, '}')
}

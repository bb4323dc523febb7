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
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	brokers     = flag.String("brokers", "localhost:9092", "comma-separated brokers")
	rounds      = flag.Int("rounds", 5, "trials of each kind")
	records     = flag.Int64("records", 100_000, "requests in a trial")
	concurrency = flag.Int("concurrency", 64, "requests at once")
	valueBytes  = flag.Int("size", 256, "bytes of JSON in each")
	work        = flag.Duration("work", 0, "how long the endpoint takes")
	profile     = flag.String("profile", "", "folder for a CPU profile of each kind of trial")
	child       = flag.String("trial", "", "run this one trial, given as JSON (for internal use)")
)

func seeds() []string { return strings.Split(*brokers, ",") }

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *child != "" {
		return runTrial(ctx, *child)
	}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(*work)
		w.WriteHeader(http.StatusNoContent)
	}))
	defer endpoint.Close()

	topic := "bench-" + rand.Text()[:10]
	cl, err := kgo.NewClient(kgo.SeedBrokers(seeds()...), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer cl.Close()
	admin := kadm.NewClient(cl)
	if _, err := admin.CreateTopic(ctx, 8, -1, nil, topic); err != nil {
		return err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), topic) }()
	value, first := order(), kgo.AbortingFirstErrPromise(cl)
	for i := range *records {
		cl.Produce(ctx, &kgo.Record{Key: fmt.Append(nil, "key-", i%10_000), Value: value}, first.Promise())
	}
	if err := first.Err(); err != nil {
		return err
	}
	return compare(ctx, trial{Topic: topic, URL: endpoint.URL})
}

// order is a JSON object of about -size bytes.
func order() []byte {
	value := []byte(`{"customer":"ada"`)
	for i := 0; len(value) < *valueBytes-16; i++ {
		value = fmt.Appendf(value, `,"item%d":"teapot"`, i)
	}
	return append(value, '}')
}

func compare(ctx context.Context, t trial) error {
	kinds, all := []string{bare, sameHeaders, withSpout}, map[string][]result{}
	for range *rounds {
		for _, t.Kind = range kinds {
			r, err := spawn(ctx, t)
			if err != nil {
				return fmt.Errorf("%s: %w", t.Kind, err)
			}
			all[t.Kind] = append(all[t.Kind], r)
		}
	}
	for _, kind := range kinds {
		of := func(figure func(round int) float64) (values []float64) {
			for round := range *rounds {
				values = append(values, figure(round))
			}
			slices.Sort(values)
			return values
		}
		results, n, middle := all[kind], float64(*records), *rounds/2
		shares := of(func(i int) float64 { return 100 * results[i].Rate / all[bare][i].Rate })
		fmt.Printf("%-13s %7.0f requests/s  %3.0f%% of bare (%.0f to %.0f)  %5.1f µs CPU and %.0f allocations a request\n", kind,
			of(func(i int) float64 { return results[i].Rate })[middle], shares[middle], shares[0], shares[len(shares)-1],
			of(func(i int) float64 { return float64(results[i].CPU.Microseconds()) / n })[middle],
			of(func(i int) float64 { return float64(results[i].Allocations) / n })[middle])
	}
	return nil
}

func spawn(ctx context.Context, t trial) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	spec, err := json.Marshal(t)
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{"-trial", string(spec)}, os.Args[1:]...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(out, &r)
	r.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return r, err
}

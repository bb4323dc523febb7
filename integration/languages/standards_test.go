package languages

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	cloudhttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func secret(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

// verify wants both of the secrets in use to verify, and neither another nor another body.
func verify(t *testing.T, header http.Header, body []byte) {
	for letter, want := range map[string]bool{"a": true, "b": true, "c": false} {
		hook, err := webhooks.NewWebhook(secret(letter))
		if err != nil {
			t.Error(err)
		} else if err := hook.Verify(body, header); (err == nil) != want || hook.Verify(append(body, ' '), header) == nil {
			t.Errorf("secret %s: %v", letter, err)
		}
	}
}

func parseEvents(r *http.Request) ([]event.Event, error) {
	if cloudhttp.IsHTTPBatch(r.Header) {
		return cloudhttp.NewEventsFromHTTPRequest(r)
	}
	e, err := cloudhttp.NewEventFromHTTPRequest(r)
	if err != nil {
		return nil, err
	}
	return []event.Event{*e}, nil
}

func TestSignedEventsSatisfyTheirStandardsLibraries(t *testing.T) {
	t.Parallel()
	kafka, when := harness.Shared(t), time.Now().UTC().Truncate(time.Millisecond)
	topic := kafka.Topic(t, 1)
	header := func(key, value string) kgo.RecordHeader { return kgo.RecordHeader{Key: key, Value: []byte(value)} }
	kafka.Produce(t, topic,
		&kgo.Record{Key: []byte("ada"), Value: []byte(`{"amount":1}`), Timestamp: when},
		&kgo.Record{Key: []byte("\x00\n"), Value: []byte("\xff\x00"), Timestamp: when},
		&kgo.Record{Key: []byte("gone"), Timestamp: when},
		&kgo.Record{Value: []byte("tea"), Headers: []kgo.RecordHeader{
			header("ce_specversion", "1.0"), header("ce_id", "1"), header("ce_source", "/shop"), header("ce_type", "sold"), header("content-type", "text/plain")}},
		&kgo.Record{Value: []byte(`{"specversion":"1.0","id":"2","source":"/shop","type":"refunded","data":[2]}`),
			Headers: []kgo.RecordHeader{header("content-type", "application/cloudevents+json")}})
	want := []string{
		`/shop refunded <nil> false "[2]"`, `/shop sold <nil> false "tea"`, `/topics/` + topic + ` order <nil> true "\xff\x00"`,
		`/topics/` + topic + ` order ada true "{\"amount\":1}"`, `/topics/` + topic + ` order gone true ""`,
	}
	var modes sync.WaitGroup
	defer modes.Wait()
	for _, mode := range []string{"binary", "structured", "structured --batch 10"} {
		modes.Go(func() {
			t.Run(mode, func(t *testing.T) {
				seen := make(chan string, 100)
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					verify(t, r.Header, body)
					r.Body = io.NopCloser(bytes.NewReader(body))
					events, err := parseEvents(r)
					if err != nil {
						t.Errorf("%v: %s", err, body)
					}
					var results []map[string]string
					for _, e := range events {
						if err := e.Validate(); err != nil {
							t.Errorf("%v: %s", err, body)
						}
						seen <- fmt.Sprintf("%s %s %v %v %q", e.Source(), e.Type(), e.Extensions()["partitionkey"], e.Time().Equal(when), e.Data())
						results = append(results, map[string]string{"id": fmt.Sprint(e.Extensions()["spoutid"]), "status": "ack"})
					}
					_ = json.NewEncoder(w).Encode(map[string][]map[string]string{"results": results})
				}))
				defer server.Close()
				start(t, "", topic, append([]string{"--until-end", "--http", server.URL, "--event-type", "order",
					"--webhook-secret", secret("a"), "--webhook-secret", secret("b"), "--cloudevents"}, strings.Fields(mode)...)...).Output(t)
				var got []string
				for len(seen) > 0 {
					got = append(got, <-seen)
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		})
	}
}

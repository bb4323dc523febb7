package push

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spout/spout"
	"github.com/spout/spout/spouttest"
)

func TestARecordAsJSONIsFixed(t *testing.T) {
	r := &spout.Record{
		Topic: "orders", Partition: 2, Offset: 17, Attempt: 3, Timestamp: time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC),
		Key: []byte("a\n\x00\""), Value: []byte{0xff}, Headers: []spout.Header{{Key: "null"}, {Key: "\xfe", Value: []byte{}}},
	}
	const want = `{"id":"r7","idempotency_key":"aa","attempt":3,"topic":"orders","partition":2,"offset":17,"timestamp":"2024-01-31T09:30:00.000Z",` +
		`"key":"a\n\u0000\"","value_base64":"/w==","headers":[{"key":"null","value":null},{"key_base64":"/g==","value":""}]}`
	if got := string(marshal(newMessage("r7", "aa", r))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAWellFormedAckFinishesARecordOfABatch(t *testing.T) {
	h, places := handlerFor(t, "http://localhost/"), map[string]int{"a": 0, "b": 1}
	const whole, ackA = "the whole batch fails", `{"results":[{"id":"a","status":"ack"}`
	for body, want := range map[string]string{
		"\ufeff" + ackA + `,{"id":"b","status":"ack","error":null,"more":1}]}`:            "ack ack",
		`{"results":[{"id":"b","status":"permanent"},{"id":"a","status":"unavailable"}]}`: "unavailable permanent",
		ackA + `]}`:                                                      "ack fail",
		ackA + `,{"id":"b"}]}`:                                           "ack fail",
		ackA + `,{"id":"b","status":200}]}`:                              "ack fail",
		ackA + `,{"id":"b","status":"ok"}]}`:                             "ack fail",
		ackA + `,{"id":"b","status":"fail"}]}`:                           "ack fail",
		ackA + `,{"id":"b","status":"ack","error":{"code":1}}]}`:         "ack fail",
		ackA + `,{"id":"b","status":"fail"},{"id":"b","status":"ack"}]}`: "ack fail",
		`{"results":[]}`:                                                 "fail fail",
		ackA + `,{"id":"c","status":"ack"}]}`:                            whole, ackA + `,null]}`: whole, ackA + `,7]}`: whole, ackA: whole, ackA + `]}x`: whole,
		``: whole, `OK`: whole, `{}`: whole, `null`: whole, `[]`: whole,
	} {
		got := whole
		if outcomes, err := h.readResults([]byte(body), places); err == nil {
			got = kind(outcomes[0]) + " " + kind(outcomes[1])
		}
		if got != want {
			t.Errorf("%s: %s, want %s", body, got, want)
		}
	}
}

func TestAResultCanAskForABoundedWait(t *testing.T) {
	busy := errors.New("busy")
	for after, want := range map[string]error{
		"0.5": spout.RetryAfter(time.Second/2, busy), "1e300": spout.RetryAfter(time.Hour, busy), "-1": busy, `"soon"`: busy,
	} {
		r := result{Status: []byte(`"fail"`), Error: []byte(`"busy\n"`), RetryAfter: []byte(after)}
		if got := r.outcome(oneLine, time.Hour); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %#v", after, got)
		}
	}
}

func TestABatchsRecordsMeetTheirOwnFates(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var batch struct {
			Records []struct {
				ID, Value string
				Attempt   int
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil || r.Header.Get("Spout-Batch") != fmt.Sprint(len(batch.Records)) {
			t.Errorf("%v: %v", err, r.Header)
		}
		results := []map[string]string{}
		for _, record := range batch.Records {
			if record.Value == "large" {
				http.Error(w, "too large", http.StatusRequestEntityTooLarge)
				return
			} else if record.Value == "ack" {
				results = append(results, map[string]string{"id": record.ID, "status": "ack"})
			} else if record.Value != "omitted" {
				results = append(results, map[string]string{"id": record.ID, "status": record.Value, "error": "no"})
			}
		}
		_ = json.NewEncoder(w).Encode(map[string][]map[string]string{"results": results})
	})
	b := spouttest.New(t)
	for _, value := range []string{"ack", "fail", "permanent", "omitted", "large"} {
		b.Produce("t", value, value, "ack")
	}
	b.CreateTopic("dead", 1)
	cfg := b.Config("billing", "t")
	cfg.DeadLetterTopic, cfg.Attempts, cfg.UntilEnd, cfg.DisableBreaker = "dead", 2, true, true
	consumer, err := spout.NewBatch(cfg, spout.Batching{}, handlerFor(t, e.URL).HandleBatch)
	if err != nil {
		t.Fatal(err)
	}
	status, got := b.StartConsumer(cfg, consumer).Wait(), map[string]string{}
	for _, letter := range b.DeadLetters("dead") {
		got[string(letter.Value)] = fmt.Sprint(letter.Attempts, " ", letter.Error)
	}
	want := map[string]string{"fail": "2 no", "permanent": "1 no", "omitted": "2 " + errNoResult.Error(), "large": "1 HTTP 413: too large"}
	if status.Counts.Acked != 6 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d acked; dead: %q", status.Counts.Acked, got)
	}
}

func TestABatchsAnswerIsReadUpToALimit(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil && r.Context().Err() == nil; {
			_, err = io.WriteString(w, strings.Repeat(" ", 4096))
		}
	})
	if outcomes, err := handlerFor(t, e.URL).PostBatch(t.Context(), []*spout.Record{{}, {}}); outcomes != nil || !strings.Contains(fmt.Sprint(err), "longer than 72 KiB") {
		t.Errorf("%v, %v", outcomes, err)
	}
}

func FuzzResults(f *testing.F) {
	f.Add(`{"results":[{"id":"a","status":"ack"}]}`)
	f.Add(`{"results":[{"id":"a","status":"fail","error":"\u001b","retry_after":1e999}]}`)
	h := handlerFor(f, "http://localhost/")
	f.Fuzz(func(t *testing.T, body string) {
		outcomes, err := h.readResults([]byte(body), map[string]int{"a": 0})
		if err == nil {
			err = outcomes[0]
		}
		if err == nil && !strings.Contains(body, `"ack"`) && !strings.Contains(body, `\u`) || err != nil && hasControl(err.Error()) {
			t.Errorf("got %v", err)
		}
	})
}

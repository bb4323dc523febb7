package push

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout"
	"github.com/spout/spout/internal/recordio"
)

// message is a record as batches and workers get it: a line of "spout read --json", and three more fields.
type message struct {
	ID             string `json:"id"`
	IdempotencyKey string `json:"idempotency_key"`
	Attempt        int    `json:"attempt"`
	recordio.Envelope
}

func newMessage(id, idempotencyKey string, r *spout.Record) message {
	return message{id, idempotencyKey, r.Attempt, recordio.NewEnvelope(&kgo.Record{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers,
	})}
}

// timestamp is empty if the record has none, or one that RFC 3339 cannot spell.
func timestamp(r *spout.Record) string {
	if r.Timestamp.UTC().Year() > 9999 {
		return ""
	}
	return recordio.FormatTimestamp(r.Timestamp)
}

// marshal is for types that always encode.
func marshal[T any](v T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return out.Bytes()[:out.Len()-1]
}

// result is the answer for one record. Its fields are raw, so that one of the
// wrong type fails its own record at most.
type result struct {
	ID         json.RawMessage `json:"id"`
	Status     json.RawMessage `json:"status"`
	Error      json.RawMessage `json:"error"`
	RetryAfter json.RawMessage `json:"retry_after"`
}

// text is a JSON string's content, nothing for null, and any other value as it was written.
func text(raw json.RawMessage) string {
	var s string
	if json.Unmarshal(raw, &s) != nil {
		return string(raw)
	}
	return s
}

// outcome is nil only for a plain ack. clean makes the other side's text fit to log.
func (r result) outcome(clean func(string) string, maxRetryAfter time.Duration) error {
	status, reason := text(r.Status), clean(text(r.Error))
	err := errors.New(cmp.Or(reason, "no reason given"))
	switch status {
	case "ack":
		if reason != "" {
			return fmt.Errorf("the result is an ack, but has an error: %s", reason)
		}
		return nil
	case "permanent":
		return spout.Permanent(err)
	case "unavailable":
		err = spout.Unavailable(err)
	case "fail":
	default:
		return fmt.Errorf("the result's status is %q: want ack, fail, permanent or unavailable", clean(status))
	}
	var seconds float64
	if json.Unmarshal(r.RetryAfter, &seconds) != nil || seconds <= 0 {
		return err
	} else if seconds >= maxRetryAfter.Seconds() {
		return spout.RetryAfter(maxRetryAfter, err)
	}
	return spout.RetryAfter(time.Duration(seconds*float64(time.Second)), err)
}

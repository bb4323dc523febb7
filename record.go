package spout

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/internal/kafka"
	"github.com/spout/spout/internal/schedule"
)

// Record is one Kafka record. A handler may keep it and its bytes, but must not
// change the bytes: a retry and a dead letter use them too.
type Record struct {
	Topic     string
	Partition int32
	// Replayed says that it comes from a dead letter that an operator has replayed
	// to this group. Its Offset is the original one, or -1 if the letter does not say.
	Replayed bool
	Offset   int64
	// Key is nil if the record has none, and such records are unordered. An empty key is a key.
	Key []byte
	// Value is nil for a tombstone.
	Value     []byte
	Headers   []Header
	Timestamp time.Time
	// Attempt counts from 1, across restarts. Outages and shutdowns do not raise it.
	Attempt int
	// TopicID tells a topic from an earlier one of the same name. It is zero before Kafka 2.8.
	TopicID [16]byte
}

// Header is a record header. Keys may repeat.
type Header = kgo.RecordHeader

// Tombstone reports whether the value is null, as opposed to empty.
func (r *Record) Tombstone() bool { return r.Value == nil }

// Header returns the value of the last header with that key.
func (r *Record) Header(key string) (value []byte, ok bool) {
	for _, header := range slices.Backward(r.Headers) {
		if header.Key == key {
			return header.Value, true
		}
	}
	return nil, false
}

// payload is a fetched record as the scheduler keeps it.
type payload kgo.Record

func (p *payload) RecordKey() []byte { return p.Key }

func (p *payload) Detach() schedule.Payload { return p.clone() }

func (p *payload) clone() *payload {
	clone := *p
	clone.Key, clone.Value = clonePair(p.Key, p.Value)
	clone.Headers = cloneHeaders(p.Headers)
	return &clone
}

// clonePair copies a key and a value with one allocation, and keeps nil apart from empty.
func clonePair(key, value []byte) (keyCopy, valueCopy []byte) {
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	if key != nil {
		keyCopy = both[:len(key):len(key)]
	}
	if value != nil {
		valueCopy = both[len(key):]
	}
	return keyCopy, valueCopy
}

func cloneHeaders(headers []Header) []Header {
	headers = slices.Clone(headers)
	for i := range headers {
		headers[i].Key = strings.Clone(headers[i].Key)
		headers[i].Value = bytes.Clone(headers[i].Value)
	}
	return headers
}

func (p *payload) size() int32 {
	const headerOverhead = 40
	size := kafka.RecordOverhead + len(p.Key) + len(p.Value)
	for _, header := range p.Headers {
		size += headerOverhead + len(header.Key) + len(header.Value)
	}
	return int32(size)
}

func (r *Record) fill(p *payload, topicID [16]byte, attempt int) {
	r.Topic, r.Partition, r.Offset, r.TopicID = p.Topic, p.Partition, p.Offset, topicID
	r.Key, r.Value, r.Headers, r.Timestamp, r.Attempt = p.Key, p.Value, p.Headers, p.Timestamp, attempt
}

// detach gives a record bytes of its own, so that a handler which takes long
// does not keep a whole fetch alive. A large record is most of its fetch anyway.
func (r *Record) detach() {
	const large = 64 << 10
	if len(r.Value) < large {
		r.Key, r.Value = clonePair(r.Key, r.Value)
		r.Headers = cloneHeaders(r.Headers)
	}
}

package push

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spout/spout"
)

// EventMode is a content mode of the CloudEvents binding for HTTP. In either
// mode, a record that is an event by the binding for Kafka keeps its own
// attributes, and one that is a structured event is sent as it is.
type EventMode int

// The modes.
const (
	// NoEvents sends the value with no event around it.
	NoEvents EventMode = iota
	// BinaryEvents sends the value as the body, and attributes as Ce-* headers.
	BinaryEvents
	// StructuredEvents sends one JSON object with the attributes and the value.
	StructuredEvents
)

const structuredType = "application/cloudevents"

var attributeName = regexp.MustCompile("^[a-z0-9]+$")

type events struct {
	mode         EventMode
	kind, source string
}

func newEvents(opts EndpointOptions) (events, error) {
	bad := func(field, problem string) (events, error) {
		return events{}, &spout.ConfigError{Field: field, Problem: problem}
	}
	_, err := url.Parse(opts.EventSource)
	switch {
	case opts.CloudEvents < NoEvents || opts.CloudEvents > StructuredEvents:
		return bad("CloudEvents", fmt.Sprintf("%d is not a mode", opts.CloudEvents))
	case opts.CloudEvents == NoEvents && opts.EventType+opts.EventSource != "":
		return bad("CloudEvents", "an event's type or source needs a mode: binary or structured")
	case !isAttribute(opts.EventType):
		return bad("EventType", "it has a control character, or is not UTF-8")
	case err != nil || !isAttribute(opts.EventSource) || strings.Contains(opts.EventSource, " "):
		return bad("EventSource", "want a URI or a path, such as /shop/orders")
	}
	return events{opts.CloudEvents, cmp.Or(opts.EventType, "spout.record"), opts.EventSource}, nil
}

// isAttribute reports whether CloudEvents allows s as a string.
func isAttribute(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func isStructured(mediaType string) bool {
	return strings.HasPrefix(strings.ToLower(mediaType), structuredType)
}

// attributes are the record's own if it has all the required ones, and else made from it.
func (e events) attributes(id string, r *spout.Record) map[string]string {
	own := map[string]string{}
	for _, h := range r.Headers {
		name, ok := strings.CutPrefix(strings.ToLower(h.Key), "ce_")
		if ok && attributeName.MatchString(name) && name != "data" && name != "datacontenttype" && len(h.Value) > 0 && isAttribute(string(h.Value)) {
			own[name] = string(h.Value)
		}
	}
	if own["specversion"] != "" && own["id"] != "" && own["source"] != "" && own["type"] != "" {
		return own
	}
	made := map[string]string{"specversion": "1.0", "id": id, "source": cmp.Or(e.source, "/topics/"+r.Topic), "type": e.kind}
	if when := timestamp(r); when != "" {
		made["time"] = when
	}
	if key := string(r.Key); key != "" && isAttribute(key) {
		made["partitionkey"] = key
	}
	return made
}

// wrap makes a request into an event, and returns its body.
func (e events) wrap(header http.Header, id string, r *spout.Record) []byte {
	if declared := contentType(r); isStructured(declared) && len(r.Value) > 0 {
		header.Set("Content-Type", declared)
		return r.Value
	}
	if e.mode == BinaryEvents {
		for name, value := range e.attributes(id, r) {
			header.Set("Ce-"+name, escapeAttribute(value))
		}
		return r.Value
	}
	event := e.structured(id, r, header.Get("Content-Type"))
	header.Set("Content-Type", structuredType+"+json; charset=utf-8")
	return marshal(event)
}

type event map[string]json.RawMessage

func (e events) structured(id string, r *spout.Record, mediaType string) event {
	whole := event{}
	for name, value := range e.attributes(id, r) {
		whole[name] = marshal(value)
	}
	if len(r.Value) == 0 {
		return whole
	}
	whole["datacontenttype"] = marshal(mediaType)
	base, _, _ := strings.Cut(strings.ToLower(mediaType), ";")
	if base = strings.TrimSpace(base); (base == "application/json" || strings.HasSuffix(base, "+json")) && utf8.Valid(r.Value) && json.Valid(r.Value) {
		whole["data"] = r.Value
	} else {
		whole["data_base64"] = marshal(r.Value)
	}
	return whole
}

// inBatch has as extensions what a single request has as headers.
func (e events) inBatch(id string, r *spout.Record, mediaType string) event {
	var whole event
	if !isStructured(contentType(r)) || !utf8.Valid(r.Value) || json.Unmarshal(r.Value, &whole) != nil || whole == nil {
		whole = e.structured(id, r, mediaType)
	}
	whole["spoutid"], whole["spouttopic"] = marshal(id), marshal(r.Topic)
	whole["spoutpartition"], whole["spoutattempt"] = marshal(r.Partition), marshal(r.Attempt)
	whole["spoutoffset"] = marshal(strconv.FormatInt(r.Offset, 10)) // an event's integers have 32 bits
	for _, name := range []string{"spoutkey", "spoutheaders", "spouttombstone"} {
		delete(whole, name)
	}
	if r.Key != nil {
		whole["spoutkey"] = marshal(escape(string(r.Key)))
	}
	if len(r.Headers) > 0 {
		whole["spoutheaders"] = marshal(encodeHeaders(r.Headers))
	}
	if r.Tombstone() {
		whole["spouttombstone"] = marshal(true)
	}
	return whole
}

func escapeAttribute(s string) string {
	var out bytes.Buffer
	for _, c := range []byte(s) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

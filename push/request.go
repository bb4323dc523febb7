package push

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spout/spout"
)

var (
	headerName      = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")
	reservedHeaders = []string{"Idempotency-Key", "Content-Length", "Transfer-Encoding"}
)

// fixedHeader returns the headers that every request shares.
func fixedHeader(given http.Header, user *url.Userinfo) (http.Header, error) {
	header := http.Header{}
	for name, values := range given {
		name = http.CanonicalHeaderKey(name)
		switch {
		case !headerName.MatchString(name):
			return nil, errors.New("a header's name is empty, or has a space or another character that HTTP forbids")
		case strings.HasPrefix(name, "Spout-") || slices.Contains(reservedHeaders, name):
			return nil, fmt.Errorf("%s is set by Spout", name)
		case slices.ContainsFunc(values, hasControl):
			return nil, fmt.Errorf("the value of %s has a line break or another control character", name)
		}
		header[name] = append(header[name], values...)
	}
	if user != nil {
		if header["Authorization"] != nil {
			return nil, errors.New("give Authorization or a user in the URL, not both")
		}
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if header["User-Agent"] == nil {
		header.Set("User-Agent", "spout")
	}
	return header, nil
}

func hasControl(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// fields collects a request's headers with one allocation for all their values.
// Names must be in canonical form.
type fields struct {
	http.Header
	values []string
}

func (h *Endpoint) newFields() fields {
	const usual = 8
	f := fields{make(http.Header, len(h.header)+usual-1), make([]string, 0, usual)}
	maps.Copy(f.Header, h.header)
	return f
}

func (f *fields) set(name, value string) {
	f.values = append(f.values, value)
	n := len(f.values)
	f.Header[name] = f.values[n-1 : n : n]
}

func (h *Endpoint) request(r *spout.Record) *http.Request {
	header, id, body := h.newFields(), idempotencyKey(h.group, r), r.Value
	header.set("Spout-Topic", r.Topic)
	header.set("Spout-Partition", strconv.Itoa(int(r.Partition)))
	header.set("Spout-Offset", strconv.FormatInt(r.Offset, 10))
	header.set("Spout-Attempt", strconv.Itoa(r.Attempt))
	header.set("Idempotency-Key", id)
	if r.Key != nil {
		header.set("Spout-Key", escape(string(r.Key)))
	}
	if r.Tombstone() {
		header.set("Spout-Tombstone", "true")
	}
	if len(r.Headers) > 0 {
		header.set("Spout-Headers", encodeHeaders(r.Headers))
	}
	if len(body) > 0 && h.header["Content-Type"] == nil {
		header.set("Content-Type", contentType(r))
	}
	if h.events.mode != NoEvents {
		body = h.events.wrap(header.Header, id, r)
	}
	return h.post(header.Header, id, body)
}

// post makes a request, which is signed under id if there are secrets.
func (h *Endpoint) post(header http.Header, id string, body []byte) *http.Request {
	if len(h.signers) > 0 {
		sign(header, h.signers, id, time.Now(), body)
	}
	req := &http.Request{Method: http.MethodPost, URL: h.url, Host: h.host, Header: header}
	if len(body) > 0 {
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	return req
}

// idempotencyKey must never change: endpoints store it.
func idempotencyKey(group string, r *spout.Record) string {
	id := make([]byte, 0, 128)
	id = binary.BigEndian.AppendUint32(id, uint32(len(group)))
	id = append(append(id, group...), r.TopicID[:]...)
	id = binary.BigEndian.AppendUint32(id, uint32(r.Partition))
	id = binary.BigEndian.AppendUint64(id, uint64(r.Offset))
	if r.TopicID == [16]byte{} { // an old broker, where only the name tells topics apart
		id = append(id, r.Topic...)
	}
	sum := sha256.Sum256(id)
	return hex.EncodeToString(sum[:16])
}

// escape avoids "+" for a space, so that query and path decoders both read it right.
func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// encodeHeaders writes a null value as a name with no "=".
func encodeHeaders(headers []spout.Header) string {
	pairs := make([]string, len(headers))
	for i, h := range headers {
		if pairs[i] = escape(h.Key); h.Value != nil || h.Key == "" {
			pairs[i] += "=" + escape(string(h.Value))
		}
	}
	return strings.Join(pairs, "&")
}

func contentType(r *spout.Record) string {
	const longest = 256
	for _, h := range slices.Backward(r.Headers) {
		if !strings.EqualFold(h.Key, "content-type") || len(h.Value) > longest {
			continue
		}
		declared := string(h.Value)
		if kind, _, err := mime.ParseMediaType(declared); err == nil && strings.Contains(kind, "/") && !hasControl(declared) {
			return declared
		}
	}
	if value := bytes.TrimSpace(r.Value); len(value) > 0 && (value[0] == '{' || value[0] == '[') && json.Valid(r.Value) {
		return "application/json"
	}
	return "application/octet-stream"
}

// Package push delivers records to an HTTP endpoint, so that a service in any
// language gets Spout's concurrency, key order and retries.
//
// Each record is one POST with the value as its body and these headers:
//
//	Spout-Topic, Spout-Partition, Spout-Offset
//	Spout-Attempt     counts from 1
//	Spout-Key         percent-encoded; absent for a null key, empty for an empty one
//	Spout-Tombstone   "true" if the value is null, and otherwise absent
//	Spout-Headers     the record's headers as a URL query string, if it has any
//	Idempotency-Key   the same on every delivery of the record to the group
//
// A 2xx status finishes the record. 400, 413, 415 and 422 are [spout.Permanent].
// 429, 503 and a failure to connect are [spout.Unavailable]. Everything else is
// retried, redirects included. Retry-After is honoured.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spout/spout"
)

// Options describe an endpoint. URL and Group are required.
type Options struct {
	// URL is an http or https URL. A user and password in it are sent as basic
	// authentication. No error repeats more of it than the host.
	URL string
	// Group is the consumer group. It is part of the Idempotency-Key, so that
	// two groups can share an endpoint.
	Group string
	// Header is added to every request. Without a Content-Type here, a record's
	// own content-type header is used, else application/json for a JSON object
	// or array, else application/octet-stream.
	Header http.Header
	// MaxRetryAfter bounds the wait that an endpoint can ask for. The default is 10 min.
	MaxRetryAfter time.Duration
	// WrapTransport, if set, is called once with the handler's transport, and
	// what it returns sends every request: to add trace headers or a token, say.
	// A request's context is derived from the one given to the handler.
	WrapTransport func(http.RoundTripper) http.RoundTripper
}

// Handler is a [spout.Handler] that posts each record. It keeps a connection
// for each call that runs at once, and leaves timeouts to [spout.Config].
type Handler struct {
	url           *url.URL
	host          string
	group         string
	header        http.Header
	maxRetryAfter time.Duration
	// secrets blanks credentials that an endpoint repeats in its answer.
	secrets *strings.Replacer
	client  *client
	// transport is client, as the user wrapped it.
	transport http.RoundTripper
}

var _ spout.Handler = (*Handler)(nil)

// New returns a handler for an endpoint, without connecting to it. An error is a
// [*spout.ConfigError] that names a field of opts.
func New(opts Options) (*Handler, error) {
	target, err := parseURL(opts.URL)
	if err != nil {
		return nil, &spout.ConfigError{Field: "URL", Problem: err.Error()}
	}
	header, err := fixedHeader(opts.Header, target.User)
	switch {
	case err != nil:
		return nil, &spout.ConfigError{Field: "Header", Problem: err.Error()}
	case strings.TrimSpace(opts.Group) == "":
		return nil, &spout.ConfigError{Field: "Group", Problem: "give the consumer group a name"}
	case opts.MaxRetryAfter < 0:
		return nil, &spout.ConfigError{Field: "MaxRetryAfter", Problem: fmt.Sprintf("%v is negative", opts.MaxRetryAfter)}
	}
	h := &Handler{
		url: target, host: cmp.Or(header.Get("Host"), target.Host), group: opts.Group, header: header,
		maxRetryAfter: cmp.Or(opts.MaxRetryAfter, 10*time.Minute),
		secrets:       newRedactor(target, header), client: newClient(target.Hostname()),
	}
	if h.transport = h.client; opts.WrapTransport != nil {
		h.transport = opts.WrapTransport(h.client)
	}
	target.User = nil
	return h, nil
}

// parseURL quotes nothing of text, since a mistyped URL can have its password anywhere.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if scheme, _, _ := strings.Cut(strings.ToLower(text), "://"); scheme != "http" && scheme != "https" {
		return nil, errors.New("want a URL that starts with http:// or https://")
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(u.RawQuery, " ") {
		return nil, errors.New("it is not a valid URL: check the port, and percent-encode spaces and special characters in a password")
	}
	if u.Hostname() == "" {
		return nil, errors.New("the URL has no host")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("the port is not between 1 and 65535")
	}
	return u, nil
}

// Handle posts r and turns the answer into its outcome. An error for a status
// reads like "HTTP 422: " and the start of the response's body.
func (h *Handler) Handle(ctx context.Context, r *spout.Record) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	resp, err := h.transport.RoundTrip(h.request(r).WithContext(ctx))
	if err != nil {
		return h.noAnswer(err)
	}
	defer resp.Body.Close()
	return h.outcome(resp, readStart(resp, cancel))
}

// Close closes idle connections. The handler can still be used.
func (h *Handler) Close() { h.client.pooled.CloseIdleConnections() }

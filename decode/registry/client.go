// Package registry decodes records whose schemas are in a Confluent-compatible
// Schema Registry. [Decoder] joins a [Client] with formats from the packages
// avro, protoschema and jsonschema.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/spout/spout"
)

const (
	maxResponse = 16 << 20
	// unknownDelay gives a replica that lags time to learn of a new schema.
	unknownDelay = 2 * time.Second
)

// ErrUnknownSchema is wrapped by the error for a schema that the registry says it
// does not have. The record may be bad, but so may the registry's address, so it
// is an ordinary failure: alone it spends attempts, and on every key it is an outage.
var ErrUnknownSchema = errors.New("no such schema")

// Config says how to reach a registry. Only URLs is required.
type Config struct {
	// URLs are tried in order until one answers. A user and password in one
	// take the place of Username and Password.
	URLs []string
	// Username and Password are for basic authentication, and Token is a bearer token.
	Username, Password, Token string
	// Prepare is called on each request, to add a token that changes, say.
	Prepare func(*http.Request) error
	// TLS is for https. The default trusts the system's authorities.
	TLS *tls.Config
	// Timeout bounds one request. The default is 5 s.
	Timeout time.Duration
}

// Client fetches and remembers schemas. It is safe for concurrent use. Its
// errors hold no credentials, and no text from the registry, which could repeat them.
type Client struct {
	api       *sr.Client
	hosts     string
	transport *http.Transport
	life      context.Context
	stop      context.CancelFunc
	schemas   cache[address, sr.Schema]
}

// New checks cfg, and makes no request. Its error is a [*spout.ConfigError].
func New(cfg Config) (*Client, error) {
	urls, hosts, err := cfg.splitURLs()
	switch {
	case err != nil:
		return nil, err
	case cfg.Token != "" && cfg.Username+cfg.Password != "":
		return nil, &spout.ConfigError{Field: "Token", Problem: "give a token or a user and password, not both"}
	case strings.ContainsFunc(cfg.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, &spout.ConfigError{Field: "Token", Problem: "it must be printable ASCII without spaces"}
	case cfg.Timeout < 0:
		return nil, &spout.ConfigError{Field: "Timeout", Problem: "it is negative"}
	}
	c := &Client{
		hosts:     strings.Join(hosts, ","),
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: cfg.TLS, IdleConnTimeout: time.Minute},
	}
	opts := []sr.ClientOpt{sr.URLs(urls...), sr.UserAgent("spout"), sr.BearerToken(cfg.Token), sr.PreReq(cfg.Prepare), sr.HTTPClient(&http.Client{
		Transport:     bounded{c.transport},
		Timeout:       cmp.Or(cfg.Timeout, 5*time.Second),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	if cfg.Username+cfg.Password != "" {
		opts = append(opts, sr.BasicAuth(cfg.Username, cfg.Password))
	}
	if c.api, err = sr.NewClient(opts...); err != nil {
		return nil, &spout.ConfigError{Field: "URLs", Problem: err.Error()}
	}
	c.life, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// splitURLs moves credentials out of the URLs, which errors quote.
func (cfg *Config) splitURLs() (urls, hosts []string, _ error) {
	bad := func(problem string) error { return &spout.ConfigError{Field: "URLs", Problem: problem} }
	var user *url.Userinfo
	for _, text := range cfg.URLs {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Path, "@") || u.RawQuery+u.Fragment != "" {
			return nil, nil, bad("want http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], with the password percent-encoded")
		}
		if u.User != nil && user != nil && u.User.String() != user.String() {
			return nil, nil, bad("the URLs have different credentials")
		}
		user, u.User = cmp.Or(u.User, user), nil
		urls, hosts = append(urls, u.String()), append(hosts, u.Host)
	}
	if len(urls) == 0 {
		return nil, nil, bad("give the registry's URL")
	}
	if user != nil {
		cfg.Username = user.Username()
		cfg.Password, _ = user.Password()
	}
	return urls, hosts, nil
}

// Close ends requests and connections.
func (c *Client) Close() {
	c.stop()
	c.transport.CloseIdleConnections()
}

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponse)
	}
	return resp, err
}

// address names a schema in one of three ways.
type address struct {
	id      int
	guid    string
	subject string
	version int
	// unsure marks a GUID from the first bytes, which any data that begins with 1 passes for.
	unsure bool
}

func (a address) String() string {
	if a.subject != "" {
		return fmt.Sprintf("schema %q version %d", a.subject, a.version)
	}
	return "schema " + cmp.Or(a.guid, fmt.Sprint(a.id))
}

func (c *Client) fetch(at address) (sr.Schema, error) {
	return c.schemas.get(context.Background(), at, func() (_ sr.Schema, err error) {
		var found sr.SubjectSchema
		switch {
		case at.subject != "":
			// Old records outlive the versions that they refer to.
			found, err = c.api.SchemaByVersion(sr.WithParams(c.life, sr.ShowDeleted), at.subject, at.version)
		case at.guid != "":
			found, err = c.api.SchemaByGUID(c.life, at.guid)
		default:
			found.Schema, err = c.api.SchemaByID(c.life, at.id)
		}
		if err == nil && found.Schema.Schema == "" {
			err = errors.New("the answer holds no schema; check the URL")
		}
		if err != nil {
			return sr.Schema{}, c.explain(at, err)
		}
		return found.Schema, nil
	})
}

// explain blames no record for what a registry, or something in its place, says.
func (c *Client) explain(at address, err error) error {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		const noSubject, noSchema = 40401, 40403
		switch status := answer.StatusCode; {
		case status == http.StatusNotFound && (at.unsure || answer.ErrorCode >= noSubject && answer.ErrorCode <= noSchema):
			return spout.RetryAfter(unknownDelay, fmt.Errorf("%v: %w in the registry at %s", at, ErrUnknownSchema, c.hosts))
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			err = fmt.Errorf("HTTP %d; check the credentials", status)
		case status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
			err = fmt.Errorf("HTTP %d; check the URL", status)
		default:
			err = fmt.Errorf("HTTP %d", status)
		}
	} else if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return spout.Unavailable(fmt.Errorf("get %v from the registry at %s: %w", at, c.hosts, err))
}

package connect

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/spout/spout/internal/diagnose"
)

const (
	tokenTimeout = 8 * time.Second
	// unknownLifetime is assumed for a token that came without expires_in.
	unknownLifetime = time.Minute
)

// tokenSource is asked on every new connection and re-authentication.
type tokenSource func(context.Context) (string, error)

// tokenFromEndpoint keeps a token for four fifths of its life, so that a
// connection never starts with one that is about to run out.
func tokenFromEndpoint(credentials clientcredentials.Config, client *http.Client, shownURL string) tokenSource {
	var (
		mu      sync.Mutex
		current string
		renewAt time.Time
	)
	return func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, client), tokenTimeout)
		defer cancel()
		mu.Lock()
		defer mu.Unlock()
		if time.Now().Before(renewAt) {
			return current, nil
		}
		token, err := credentials.Token(ctx)
		if err != nil {
			return "", diagnose.Explainedf(nil, "cannot get an OAuth token from %s: %s", shownURL, describeTokenError(err))
		}
		lifetime := unknownLifetime
		if !token.Expiry.IsZero() {
			lifetime = time.Until(token.Expiry)
		}
		current, renewAt = token.AccessToken, time.Now().Add(lifetime/5*4)
		return current, nil
	}
}

// describeTokenError repeats nothing that the server chose, since some servers
// echo the request, and the secret with it.
func describeTokenError(err error) string {
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		standard := []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}
		code := ""
		if slices.Contains(standard, e.ErrorCode) {
			code = " (" + e.ErrorCode + ")"
		}
		return fmt.Sprintf("it answered HTTP %d%s: check the URL, client id, secret and scope", e.Response.StatusCode, code)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		if strings.Contains(e.Err.Error(), "x509:") {
			return fmt.Sprintf("%v: give its CA in https.ca.location, or in the option ssl.truststore.location of sasl.jaas.config", e.Err)
		}
		return fmt.Sprintf("%v: check the URL and the network", e.Err)
	}
	return "its answer holds no access_token: check the URL"
}

// tokenFromFile reads the file every time, as whatever wrote it also renews it.
func tokenFromFile(path string) tokenSource {
	return func(context.Context) (string, error) {
		data, err := readFile(path)
		var text string
		if err == nil {
			text, err = decodeText(data)
		}
		if text = strings.TrimSpace(text); err == nil && text == "" {
			err = errors.New("it is empty")
		}
		if err != nil {
			return "", diagnose.Explainedf(err, "cannot read the OAuth token file %s: %v", path, err)
		}
		return text, nil
	}
}

func unsignedToken(subject string) tokenSource {
	return func(context.Context) (string, error) {
		now := time.Now()
		claims, err := json.Marshal(struct {
			Subject  string `json:"sub"`
			IssuedAt int64  `json:"iat"`
			Expires  int64  `json:"exp"`
		}{subject, now.Unix(), now.Add(time.Hour).Unix()})
		encode := base64.RawURLEncoding.EncodeToString
		return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + ".", err
	}
}

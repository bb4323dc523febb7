package connect

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2/clientcredentials"
)

// The class has moved once; both names mean "ask the token endpoint".
var oauthHandlers = []string{
	"org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
	"org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
}

func readOAuth(c, jaas *config) sasl.Mechanism {
	if e := c.take("sasl.login.callback.handler.class"); e.value != "" && !slices.Contains(oauthHandlers, e.value) {
		c.failf(e, "names Java code that Spout cannot run: remove it and set sasl.oauthbearer.token.endpoint.url")
	}
	c.oneOf(c.take("sasl.oauthbearer.method"), "default", "oidc")
	extensions := readExtensions(c, jaas)
	token := readTokenSource(c, jaas)
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		text, err := token(ctx)
		return oauth.Auth{Token: text, Extensions: extensions}, err
	})
}

func readExtensions(c, jaas *config) map[string]string {
	extensions := map[string]string{}
	for _, e := range jaas.unused() {
		for _, prefix := range []string{"extension_", "unsecuredLoginExtension_"} {
			if name, ok := strings.CutPrefix(e.key, prefix); ok {
				extensions[name] = jaas.take(canonical(e.key)).value
			}
		}
	}
	if e := c.take("sasl.oauthbearer.extensions"); e.value != "" {
		for pair := range strings.SplitSeq(e.value, ",") {
			name, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
			if !ok {
				c.failf(e, "must list name=value pairs, separated by commas")
			}
			extensions[name] = value
		}
	}
	return extensions
}

func readTokenSource(c, jaas *config) tokenSource {
	e := c.take("sasl.oauthbearer.token.endpoint.url")
	if e.value == "" {
		return readUnsecuredLogin(c, jaas)
	}
	endpoint, err := url.Parse(e.value)
	if err == nil && endpoint.Scheme == "file" {
		return tokenFromFile(endpoint.Opaque + endpoint.Path)
	}
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.Host == "" {
		c.failf(e, "must be an https, http or file URL%s", valueHint(e.value))
		return nil
	}
	credentials := clientcredentials.Config{
		TokenURL:     e.value,
		ClientID:     either(c, "sasl.oauthbearer.client.id", jaas, "clientId"),
		ClientSecret: either(c, "sasl.oauthbearer.client.secret", jaas, "clientSecret"),
		Scopes:       strings.Fields(either(c, "sasl.oauthbearer.scope", jaas, "scope")),
	}
	if credentials.ClientID == "" || credentials.ClientSecret == "" {
		c.failf(e, "needs a client id and secret: set sasl.oauthbearer.client.id and sasl.oauthbearer.client.secret, or clientId and clientSecret in sasl.jaas.config")
	}
	// The identity provider has trust settings of its own: the brokers' CA rarely signs for it.
	var config *tls.Config
	if endpoint.Scheme == "https" {
		config = readTLS(jaas)
		if roots := readRoots(c, "https.ca.location", "https.ca.pem"); roots != nil {
			config.RootCAs = roots
		}
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
		// A redirect would carry the secret to a host that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return tokenFromEndpoint(credentials, client, endpoint.Scheme+"://"+endpoint.Host+endpoint.Path)
}

// readUnsecuredLogin covers the unsigned tokens that Kafka offers for development.
func readUnsecuredLogin(c, jaas *config) tokenSource {
	subject := jaas.take(canonical("unsecuredLoginStringClaim_sub")).value
	if c.oneOf(c.take("enable.sasl.oauthbearer.unsecure.jwt"), "true", "false") == "true" {
		e := c.take("sasl.oauthbearer.config")
		for field := range strings.FieldsSeq(e.value) {
			var ok bool
			if subject, ok = strings.CutPrefix(field, "principal="); !ok {
				c.failf(e, "may only be principal=NAME")
			}
		}
	}
	if subject == "" {
		c.failf(c.peek("sasl.mechanism"), "needs a source of tokens: set sasl.oauthbearer.token.endpoint.url")
	}
	return unsignedToken(subject)
}

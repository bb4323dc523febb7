package connect

import (
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	mechanismPlain    = "PLAIN"
	mechanismScram256 = "SCRAM-SHA-256"
	mechanismScram512 = "SCRAM-SHA-512"
	mechanismOAuth    = "OAUTHBEARER"
	mechanismList     = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
)

func readSASL(c *config) sasl.Mechanism {
	named := c.take("sasl.mechanism")
	switch {
	case named.value == "":
		c.failf(c.peek("security.protocol"), "asks for SASL: set sasl.mechanism to %s", mechanismList)
	case strings.EqualFold(named.value, "GSSAPI"):
		c.failf(named, "asks for Kerberos, which Spout does not support: use %s", mechanismList)
	}
	name := c.oneOf(named, mechanismPlain, mechanismScram256, mechanismScram512, mechanismOAuth)
	jaas := readJAAS(c, name)
	if c.err != nil {
		return nil
	}
	var mechanism sasl.Mechanism
	if name == mechanismOAuth {
		mechanism = readOAuth(c, jaas)
	} else {
		mechanism = readPasswordLogin(c, jaas, name)
	}
	for _, e := range jaas.unused() {
		if strings.EqualFold(e.key, "serviceName") || strings.HasPrefix(e.key, "user_") {
			continue // Kerberos's and a broker's own; Java's clients pass over them too
		}
		jaas.failf(e, "does not apply to %s as it is set up here: correct its spelling or remove it", name)
	}
	c.warnings = append(c.warnings, jaas.warnings...)
	if c.err == nil {
		c.err = jaas.err
	}
	return mechanism
}

// readJAAS returns the options of sasl.jaas.config as a config of their own.
func readJAAS(c *config, mechanism string) *config {
	e := c.take("sasl.jaas.config")
	if e.value == "" {
		return newConfig(nil)
	}
	module, err := parseJAAS(e.value)
	if err != nil {
		c.failf(e, "%w", err)
		return newConfig(nil)
	}
	want := "scram.ScramLoginModule"
	switch mechanism {
	case mechanismPlain:
		want = "plain.PlainLoginModule"
	case mechanismOAuth:
		want = "oauthbearer.OAuthBearerLoginModule"
	}
	// A suffix, since Flink and others ship Kafka's classes under a prefix.
	if want = "org.apache.kafka.common.security." + want; !strings.HasSuffix(module.class, want) {
		c.failf(e, "must name %s, since sasl.mechanism is %s", want, mechanism)
	}
	for i := range module.options {
		module.options[i].where, module.options[i].inJAAS = e.where, true
	}
	return newConfig(module.options)
}

// either prefers a key of its own, which -X can set alone, to a JAAS option.
func either(c *config, key string, jaas *config, option string) string {
	own, inner := c.take(key), jaas.take(canonical(option))
	if own.value == "" {
		return inner.value
	}
	if inner.value != "" && own.where != overrideOrigin {
		c.warnf(inner, "has no effect: %s sets %s", own.where, key)
	}
	return own.value
}

func readPasswordLogin(c, jaas *config, mechanism string) sasl.Mechanism {
	user := either(c, "sasl.username", jaas, "username")
	password := either(c, "sasl.password", jaas, "password")
	if user == "" {
		c.failf(c.peek("sasl.mechanism"), "needs a user name: set sasl.username, or username in sasl.jaas.config")
	}
	if password == "" {
		c.failf(c.peek("sasl.mechanism"), "needs a password: set sasl.password, or password in sasl.jaas.config")
	}
	if mechanism == mechanismPlain {
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	}
	auth := scram.Auth{User: user, Pass: password, IsToken: jaas.oneOf(jaas.take("tokenauth"), "true", "false") == "true"}
	if mechanism == mechanismScram256 {
		return auth.AsSha256Mechanism()
	}
	return auth.AsSha512Mechanism()
}

// Package diagnose turns a failure to connect to Kafka into one line that names
// the cause and the fix.
package diagnose

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// explained has a message of its own and keeps its cause for errors.Is and As.
type explained struct {
	message string
	cause   error
}

func (e *explained) Error() string { return e.message }
func (e *explained) Unwrap() error { return e.cause }

// Explainedf returns an error that wraps cause and that Explain leaves alone.
func Explainedf(cause error, format string, args ...any) error {
	return &explained{oneLine(fmt.Sprintf(format, args...)), cause}
}

// Explain rewrites a dial, DNS, TLS or SASL error as one line with its cause
// and its fix. The result wraps err. Any other error, nil included, and one
// that is explained already, is returned as it is.
func Explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if _, done := errors.AsType[*explained](err); done {
		return err
	}
	for _, describe := range []func(error) string{describeSASL, describeCertificate, describeProtocol, describeDial} {
		if message := describe(err); message != "" {
			return &explained{oneLine(message), err}
		}
	}
	return err
}

const (
	tlsMissing    = "the port expects TLS but the client spoke plaintext: set security.protocol to SSL or SASL_SSL"
	tlsUnexpected = "the client spoke TLS but the port does not: set security.protocol to PLAINTEXT or SASL_PLAINTEXT, or use the TLS port"
	saslMissing   = "the broker hung up on the first request, as it does when it requires SASL: set security.protocol to SASL_SSL or SASL_PLAINTEXT, with sasl.mechanism and credentials"
	hungUpAtOnce  = "the port hung up without answering: if it expects TLS or requires SASL, set security.protocol to match; if not, check that it is a Kafka port"
	notKafka      = "what answers is not a Kafka broker: check the port"
	giveClientKey = "ssl.keystore.location, or ssl.certificate.location and ssl.key.location"
)

func describeSASL(err error) string {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		_, said, _ := strings.Cut(err.Error(), kerr.SaslAuthenticationFailed.Error())
		if said = strings.Trim(said, ": "); said != "" {
			said = fmt.Sprintf(" (%.200s)", said)
		}
		return "the broker rejected the credentials" + said + ": check the user name and password (or the token) and sasl.mechanism"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "the broker does not offer this SASL mechanism: set sasl.mechanism to one that the listener enables"
	case errors.Is(err, kerr.IllegalSaslState):
		return "the client tried SASL but the port does not use it: set security.protocol to PLAINTEXT or SSL, or use the SASL port"
	}
	return ""
}

func describeCertificate(err error) string {
	if e, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Sprintf("the broker's certificate is not for the host %s (%v): connect by a name in it, or set ssl.endpoint.identification.algorithm to none", e.Host, e)
	}
	if e, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		issuer := ""
		if e.Cert != nil {
			issuer = fmt.Sprintf(" (issued by %.200q)", e.Cert.Issuer)
		}
		return "the broker's certificate" + issuer + " is not trusted: give its CA in ssl.truststore.location or ssl.ca.location"
	}
	if e, ok := errors.AsType[x509.CertificateInvalidError](err); ok && e.Reason == x509.Expired {
		return fmt.Sprintf("the broker's certificate has expired or is not valid yet (%s): renew it, or correct this machine's clock", e.Detail)
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("the broker's certificate is not trusted (%v): check it and ssl.truststore.location or ssl.ca.location", e.Err)
	}
	// crypto/tls gives the peer's alerts no exported type.
	_, alert, ok := strings.Cut(err.Error(), "remote error: tls: ")
	switch {
	case !ok:
		return ""
	case strings.Contains(alert, "certificate"):
		return fmt.Sprintf("the broker requires a client certificate that it trusts (TLS alert: %s): give one in %s", alert, giveClientKey)
	default:
		return fmt.Sprintf("the broker refused the TLS handshake (TLS alert: %s): check ssl.enabled.protocols, ssl.cipher.suites and whether it wants a client certificate", alert)
	}
}

// describeProtocol covers a peer that speaks something else. franz-go tells
// these cases apart in its messages only; the tests pin each of them.
func describeProtocol(err error) string {
	text := err.Error()
	if e, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		switch {
		case strings.Contains(e.Error(), "after a dial"):
			return tlsUnexpected
		case strings.Contains(e.Error(), "api versions"):
			return hungUpAtOnce
		default:
			return saslMissing
		}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return tlsUnexpected
	}
	switch {
	case strings.Contains(text, "tls alert record"):
		return tlsMissing
	case strings.Contains(text, "'HTTP' in ascii"):
		return "what answers is an HTTP server, not a Kafka broker: check the port"
	}
	return ""
}

func describeDial(err error) string {
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("cannot resolve the host %s (%s): check its spelling, or the broker's advertised.listeners", e.Name, e.Err)
	}
	e, ok := errors.AsType[*net.OpError](err)
	if !ok || e.Op != "dial" || e.Addr == nil {
		return ""
	}
	switch {
	case e.Timeout():
		return fmt.Sprintf("connecting to %s timed out: check the address, and any firewall or VPN on the way", e.Addr)
	case strings.Contains(e.Error(), "refused"): // the errno differs on Windows
		return fmt.Sprintf("nothing listens at %s (connection refused): check the address and that the server is running", e.Addr)
	default:
		return fmt.Sprintf("cannot connect to %s (%v): check the address and the network", e.Addr, e.Err)
	}
}

// oneLine keeps text that a peer chose from breaking the line or driving a terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

package connect

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/spout/spout/internal/testcert"
)

const useTLS = "security.protocol=SSL\n"

// pki has a client whose certificate needs its intermediate to be accepted.
type pki struct{ root, intermediate, client testcert.Pair }

func newPKI(t testing.TB) pki {
	root := testcert.NewCA(t, "root")
	intermediate := root.Issue(t, "intermediate", testcert.AsCA)
	return pki{root, intermediate, intermediate.Issue(t, "client")}
}

func (p pki) chainPEM() string { return p.client.CertPEM() + p.intermediate.CertPEM() }

func (p pki) encryptedKeyPEM() string {
	der := must(pkcs8.MarshalPrivateKey(p.client.Key, []byte(secret), nil))
	return string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der}))
}

// jks is written by an independent implementation. Its key has the password "key".
func (p pki) jks(t testing.TB, withKey bool) []byte {
	t.Helper()
	of := func(pair testcert.Pair) keystore.Certificate {
		return keystore.Certificate{Type: "X.509", Content: pair.Cert.Raw}
	}
	store := keystore.New()
	err := store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: of(p.root)})
	if err == nil && withKey {
		err = store.SetPrivateKeyEntry("me", keystore.PrivateKeyEntry{
			PrivateKey: p.client.KeyDER(t), CertificateChain: []keystore.Certificate{of(p.client), of(p.intermediate)},
		}, []byte("key"))
	}
	var out bytes.Buffer
	if err != nil || store.Store(&out, []byte(secret)) != nil {
		t.Fatal("cannot write the store: ", err)
	}
	return out.Bytes()
}

func (p pki) pkcs12(encoder *pkcs12.Encoder) []byte {
	return must(encoder.Encode(p.client.Key, p.client.Cert, []*x509.Certificate{p.root.Cert, p.intermediate.Cert}, secret))
}

func (p pki) pkcs12Trust() []byte {
	return must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{p.root.Cert}, secret))
}

// continued is PEM as Kafka's documentation writes it into a properties file.
func continued(text string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n  ")
}

func TestMutualTLSFromEveryKindOfStore(t *testing.T) {
	p := newPKI(t)
	broker := startBroker(t, kfake.TLS(&tls.Config{
		Certificates: p.root.Issue(t, "broker").Identity(), ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: p.root.Pool(),
	}))
	trustPEM := "ssl.ca.location=" + save(t, p.root.CertPEM()) + "\n"
	keyPEM := "ssl.key.location=" + save(t, p.client.KeyPEM(t)) + "\nssl.certificate.location=" + save(t, p.chainPEM()) + "\n"
	trustStore := func(data []byte) string { return "ssl.truststore.location=" + save(t, data) + "\n" }
	keyStore := func(data []byte) string {
		return "ssl.keystore.location=" + save(t, data) + "\nssl.keystore.password=" + secret + "\n"
	}
	const trustPassword = "ssl.truststore.password=" + secret + "\n"
	//nolint:staticcheck // the old format is what is tested
	oldStyle := must(x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(p.client.Key)), []byte(secret), x509.PEMCipherAES256))

	for name, text := range map[string]string{
		"librdkafka PEM":     trustPEM + keyPEM,
		"folder of CAs":      "ssl.ca.location=" + filepath.Dir(save(t, p.root.CertPEM())) + "\n" + keyPEM,
		"DER CA":             "ssl.ca.location=" + save(t, p.root.Cert.Raw) + "\n" + keyPEM,
		"PEM from Notepad":   "ssl.ca.location=" + save(t, "\ufeff"+strings.ReplaceAll(p.root.CertPEM(), "\n", "\r\n")) + "\n" + keyPEM,
		"librdkafka inline":  "ssl.ca.pem=" + strings.ReplaceAll(p.root.CertPEM(), "\n", `\n`) + "\n" + keyPEM,
		"old encrypted key":  trustPEM + keyPEM + "ssl.key.password=" + secret + "\nssl.key.location=" + save(t, pem.EncodeToMemory(oldStyle)),
		"JKS":                trustStore(p.jks(t, false)) + trustPassword + keyStore(p.jks(t, true)) + "ssl.key.password=key",
		"JKS, no password":   trustStore(p.jks(t, false)) + keyPEM,
		"PKCS12 said as JKS": "ssl.keystore.type=JKS\n" + trustStore(p.pkcs12Trust()) + trustPassword + keyStore(p.pkcs12(pkcs12.Modern)),
		"one legacy PKCS12":  trustStore(p.pkcs12(pkcs12.LegacyDES)) + trustPassword + keyStore(p.pkcs12(pkcs12.LegacyDES)),
		"Java PEM files": "ssl.keystore.type=PEM\nssl.key.password=" + secret + "\n" + trustStore([]byte(p.root.CertPEM())) +
			"ssl.keystore.location=" + save(t, p.encryptedKeyPEM()+p.intermediate.CertPEM()+p.client.CertPEM()),
		"Java PEM inline": "ssl.truststore.certificates=" + continued(p.root.CertPEM()) +
			"\nssl.keystore.certificate.chain=" + continued(p.chainPEM()) + "\nssl.keystore.key=" + continued(p.client.KeyPEM(t)),
	} {
		t.Run(name, func(t *testing.T) {
			if err := reach(t, broker, load(t, useTLS+text)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestSkippingTheHostCheckKeepsTheChainCheck(t *testing.T) {
	p := newPKI(t)
	identity := p.intermediate.Issue(t, "elsewhere", func(c *x509.Certificate) { c.IPAddresses = nil }).Identity()
	identity[0].Certificate = append(identity[0].Certificate, p.intermediate.Cert.Raw)
	broker := startBroker(t, kfake.TLS(&tls.Config{Certificates: identity}))
	right := useTLS + "ssl.ca.location=" + save(t, p.root.CertPEM())
	wrong := useTLS + "ssl.ca.location=" + save(t, testcert.NewCA(t, "other").CertPEM())

	wantMessage(t, reach(t, broker, load(t, right)), "is not for the host")
	for _, skip := range []string{"ssl.endpoint.identification.algorithm=", "ssl.endpoint.identification.algorithm=none"} {
		if err := reach(t, broker, load(t, right, skip)); err != nil {
			t.Error(err)
		}
		wantMessage(t, reach(t, broker, load(t, wrong, skip)), "is not trusted")
	}
	unchecked := load(t, wrong, "enable.ssl.certificate.verification=false")
	if err := reach(t, broker, unchecked); err != nil || len(unchecked.Warnings) != 1 {
		t.Errorf("got %v and warnings %q", err, unchecked.Warnings)
	}
}

func TestVersionsAndSuitesAreEnforced(t *testing.T) {
	ca := testcert.NewCA(t, "root")
	broker := startBroker(t, kfake.TLS(&tls.Config{
		Certificates: ca.Issue(t, "broker").Identity(),
		MaxVersion:   tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256},
	}))
	text := useTLS + "ssl.ca.location=" + save(t, ca.CertPEM())
	for override, connects := range map[string]bool{
		"ssl.enabled.protocols=TLSv1.2,TLSv1.1":                     true,
		"ssl.enabled.protocols=TLSv1.3":                             false,
		"ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256": true,
		"ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384": false,
		"ssl.cipher.suites=TLS_AES_256_GCM_SHA384":                  false,
	} {
		if err := reach(t, broker, load(t, text, override)); (err == nil) != connects {
			t.Errorf("%s: got %v", override, err)
		}
	}
}

func TestBadStoresNameTheCause(t *testing.T) {
	p := newPKI(t)
	jks := p.jks(t, true)
	wrong := "password=not" + secret + "\n"
	trust := func(data []byte) string { return "ssl.truststore.location=" + save(t, data) + "\n" }
	keys := func(data []byte) string { return "ssl.keystore.location=" + save(t, data) + "\n" }
	for text, want := range map[string]string{
		trust(jks) + "ssl.truststore." + wrong:                              "check ssl.truststore.password",
		trust(p.pkcs12Trust()):                                              "check ssl.truststore.password",
		trust(jks[:len(jks)-30]):                                            "damaged or cut short",
		trust([]byte("hello")):                                              "is not a PEM, PKCS12 or JKS file",
		trust([]byte(p.chainPEM()[:len(p.chainPEM())-40])):                  "PEM block that is damaged",
		trust([]byte(p.client.KeyPEM(t))):                                   "holds no certificate",
		trust(jks) + "ssl.truststore.certificates=x":                        "give the same thing",
		keys(jks) + "ssl.keystore." + wrong:                                 "check ssl.keystore.password",
		keys(jks) + "ssl.keystore.password=" + secret:                       "check ssl.key.password",
		keys(p.pkcs12(pkcs12.Modern)) + "ssl.keystore." + wrong:             "check ssl.keystore.password",
		keys(p.pkcs12Trust()) + "ssl.keystore.password=" + secret:           "holds no private key",
		keys(p.jks(t, false)):                                               "holds no private key",
		keys([]byte(p.root.KeyPEM(t) + p.chainPEM())):                       "does not belong to the certificate",
		keys([]byte(p.encryptedKeyPEM()+p.chainPEM())) + "ssl.key." + wrong: "check ssl.key.password",
		"ssl.certificate.location=" + save(t, p.chainPEM()):                 "needs its private key",
		"ssl.ca.location=" + continued(p.client.KeyPEM(t)):                  "must be a path, not PEM text",
		`ssl.truststore.location=C:\certs\trust.jks`:                        `write / or \\ for a backslash`,
		"ssl.cipher.suites=ECDHE-RSA-AES128":                                "lists no suite",
	} {
		wantRefusal(t, useTLS+text, want)
	}
}

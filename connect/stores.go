package connect

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// These errors continue a sentence that starts with the name of a setting.
var (
	errStorePassword = errors.New("cannot be opened: the password is wrong or missing, or the store is damaged")
	errKeyPassword   = errors.New("holds an encrypted key, and its password is wrong or missing")
	errNoKey         = errors.New("holds no private key")
	errUnknownStore  = errors.New("is not a PEM, PKCS12 or JKS file")
)

// trustedCertificates reads PEM, DER, PKCS12 or JKS, whichever data is.
func trustedCertificates(data []byte, password string) ([]*x509.Certificate, error) {
	if isJKS(data) {
		store, err := parseJKS(data, password)
		return store.trusted(), err
	}
	if !isDER(data) {
		return pemCertificates(data)
	}
	if certificates, err := x509.ParseCertificates(data); err == nil {
		return certificates, nil
	}
	certificates, err := pkcs12.DecodeTrustStore(data, password)
	if err == nil {
		return certificates, nil
	}
	// One file often serves as both stores.
	if _, leaf, others, chainErr := pkcs12.DecodeChain(data, password); chainErr == nil {
		return append(others, leaf), nil
	}
	return nil, describePKCS12(err)
}

func storeIdentities(data []byte, storePassword, keyPassword string) ([]tls.Certificate, error) {
	switch {
	case isJKS(data):
		store, err := parseJKS(data, storePassword)
		if err != nil {
			return nil, err
		}
		return store.identities(keyPassword)
	case isDER(data):
		key, leaf, others, err := pkcs12.DecodeChain(data, storePassword)
		if err != nil {
			if _, trustErr := pkcs12.DecodeTrustStore(data, storePassword); trustErr == nil {
				return nil, errNoKey
			}
			return nil, describePKCS12(err)
		}
		return identity(key, append([]*x509.Certificate{leaf}, others...))
	default:
		certificates, err := pemCertificates(data)
		if err != nil {
			return nil, err
		}
		return pemIdentity(data, certificates, keyPassword)
	}
}

// isDER looks for an ASN.1 sequence too long for a one-byte length, which no text starts with.
func isDER(data []byte) bool {
	return len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80 && data[1] <= 0x84
}

func describePKCS12(err error) error {
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return errStorePassword
	case strings.Contains(err.Error(), "error reading P12 data"):
		return fmt.Errorf("%w, or is damaged", errUnknownStore)
	}
	return fmt.Errorf("is a PKCS12 store that Spout cannot use (%w): convert it with openssl pkcs12 to PEM", err)
}

// identity finds the certificate of key and follows its issuers, since stores
// keep certificates in any order and among unrelated ones.
func identity(key crypto.PrivateKey, certificates []*x509.Certificate) ([]tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("holds a kind of key that TLS cannot use")
	}
	public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	at := slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return ok && public.Equal(c.PublicKey) })
	if at < 0 {
		return nil, errors.New("holds a key that does not belong to the certificate given with it")
	}
	result := tls.Certificate{PrivateKey: key, Leaf: certificates[at]}
	for rest := slices.Clone(certificates); at >= 0; {
		link := rest[at]
		result.Certificate = append(result.Certificate, link.Raw)
		if bytes.Equal(link.RawSubject, link.RawIssuer) {
			break
		}
		rest = slices.Delete(rest, at, at+1)
		at = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, link.RawIssuer) })
	}
	return []tls.Certificate{result}, nil
}

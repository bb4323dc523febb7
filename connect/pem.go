package connect

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

var pemBoundary = regexp.MustCompile(`[ \t]*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)[ \t]*\n?`)

// pemBlocks also reads PEM whose line breaks a properties file has removed, or
// left as a literal \n.
func pemBlocks(data []byte) ([]*pem.Block, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, errUnknownStore
	}
	text = strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(text)
	rest := []byte(pemBoundary.ReplaceAllString(text, "\n$1\n"))
	var blocks []*pem.Block
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		blocks = append(blocks, block)
	}
	switch begun := strings.Count(text, "-----BEGIN "); {
	case begun == 0:
		return nil, errUnknownStore
	case begun != len(blocks): // pem.Decode passes over a bad block in silence
		return nil, errors.New(`has a PEM block that is damaged or cut short (inside a properties file, each line but the last must end with \)`)
	}
	return blocks, nil
}

func pemCertificates(data []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a certificate (number %d) that cannot be read: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("holds no certificate")
	}
	return certificates, nil
}

func pemIdentity(data []byte, certificates []*x509.Certificate, password string) ([]tls.Certificate, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			key, err := pemKey(block, password)
			if err != nil {
				return nil, err
			}
			return identity(key, certificates)
		}
	}
	return nil, errNoKey
}

func pemKey(block *pem.Block, password string) (crypto.PrivateKey, error) {
	if block.Type == "ENCRYPTED PRIVATE KEY" {
		return decryptPKCS8(block.Bytes, password)
	}
	//nolint:staticcheck // OpenSSL's old encryption is weak, but such keys are in use and this only reads them
	if x509.IsEncryptedPEMBlock(block) {
		if der, err := x509.DecryptPEMBlock(block, []byte(password)); err == nil {
			if key, err := parseKey(der); err == nil {
				return key, nil
			}
		}
		return nil, errKeyPassword
	}
	return parseKey(block.Bytes)
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("holds a private key that is damaged, or is not RSA, ECDSA or Ed25519")
}

func decryptPKCS8(der []byte, password string) (key crypto.PrivateKey, err error) {
	if password == "" {
		return nil, errKeyPassword
	}
	// The library hands unchecked lengths to crypto/cipher, which panics on them.
	defer func() {
		if recover() != nil {
			key, err = nil, errors.New("holds an encrypted key that is damaged")
		}
	}()
	key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	switch {
	case err == nil:
		return key, nil
	case strings.Contains(err.Error(), "incorrect password"):
		return nil, errKeyPassword
	}
	return nil, fmt.Errorf("holds a key whose encryption Spout cannot read (%w): convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc", err)
}

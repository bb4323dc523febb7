package connect

import (
	"bytes"
	"crypto/sha1"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"golang.org/x/crypto/cryptobyte"
)

// JKS is read here rather than by keystore-go, which allocates whatever a
// damaged length asks for, and cannot open a trust store without its password
// or any store whose password is not ASCII.

const (
	jksMagic      = "\xfe\xed\xfe\xed"
	jksKeyTag     = 1
	jksTrustedTag = 2
	jksDigestSalt = "Mighty Aphrodite" // fixed by the format
)

var errDamagedJKS = errors.New("is a JKS store that is damaged or cut short")

type jksStore []jksEntry

// jksEntry is a trusted certificate, or an encrypted key with its chain.
type jksEntry struct {
	key   []byte
	chain []*x509.Certificate
}

func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte(jksMagic)) }

// parseJKS skips the integrity check if password is empty, as Java does.
func parseJKS(data []byte, password string) (jksStore, error) {
	if len(data) < len(jksMagic)+sha1.Size {
		return nil, errDamagedJKS
	}
	body, digest := data[:len(data)-sha1.Size], data[len(data)-sha1.Size:]
	in := cryptobyte.String(body[len(jksMagic):])
	var version, count uint32
	if !in.ReadUint32(&version) || version != 2 || !in.ReadUint32(&count) {
		return nil, errDamagedJKS
	}
	var store jksStore
	for range count {
		e, err := readJKSEntry(&in)
		if err != nil {
			return nil, err
		}
		store = append(store, e)
	}
	if !in.Empty() {
		return nil, errDamagedJKS
	}
	if password != "" && !bytes.Equal(digest, jksHash(password, []byte(jksDigestSalt), body)) {
		return nil, errStorePassword
	}
	return store, nil
}

func readJKSEntry(in *cryptobyte.String) (jksEntry, error) {
	var (
		e       jksEntry
		tag     uint32
		ignored cryptobyte.String
	)
	readBlob := func(out *[]byte) bool {
		var size uint32
		return in.ReadUint32(&size) && size > 0 && in.ReadBytes(out, int(size))
	}
	const creationTimeBytes = 8
	ok := in.ReadUint32(&tag) && in.ReadUint16LengthPrefixed(&ignored) && in.Skip(creationTimeBytes)
	count := uint32(1)
	if tag == jksKeyTag {
		ok = ok && readBlob(&e.key) && in.ReadUint32(&count)
	}
	if !ok || count == 0 || tag != jksKeyTag && tag != jksTrustedTag {
		return e, errDamagedJKS
	}
	for range count {
		var der []byte
		if !in.ReadUint16LengthPrefixed(&ignored) || !readBlob(&der) {
			return e, errDamagedJKS
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return e, fmt.Errorf("has a certificate that cannot be read: %w", err)
		}
		e.chain = append(e.chain, certificate)
	}
	return e, nil
}

// trusted includes each key's own certificate, as Java does.
func (s jksStore) trusted() []*x509.Certificate {
	certificates := make([]*x509.Certificate, len(s))
	for i, e := range s {
		certificates[i] = e.chain[0]
	}
	return certificates
}

// identities returns every key: TLS picks one whose CA the broker asks for.
func (s jksStore) identities(password string) ([]tls.Certificate, error) {
	var all []tls.Certificate
	for _, e := range s {
		if e.key == nil {
			continue
		}
		der, err := decryptJKSKey(e.key, password)
		if err != nil {
			return nil, err
		}
		key, err := parseKey(der)
		if err != nil {
			return nil, err
		}
		one, err := identity(key, e.chain)
		if err != nil {
			return nil, err
		}
		all = append(all, one...)
	}
	if len(all) == 0 {
		return nil, errNoKey
	}
	return all, nil
}

// decryptJKSKey opens salt + ciphertext + checksum. The key stream is a chain
// of hashes that starts at the salt.
func decryptJKSKey(wrapped []byte, password string) ([]byte, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(wrapped, &info); err != nil || len(info.Data) <= 2*sha1.Size {
		return nil, errDamagedJKS
	}
	end := len(info.Data) - sha1.Size
	stream, key, checksum := info.Data[:sha1.Size], slices.Clone(info.Data[sha1.Size:end]), info.Data[end:]
	for chunk := range slices.Chunk(key, sha1.Size) {
		stream = jksHash(password, stream)
		subtle.XORBytes(chunk, chunk, stream)
	}
	if !bytes.Equal(checksum, jksHash(password, key)) {
		return nil, errKeyPassword
	}
	return key, nil
}

func jksHash(password string, parts ...[]byte) []byte {
	var units []byte
	for _, unit := range utf16.Encode([]rune(password)) {
		units = binary.BigEndian.AppendUint16(units, unit)
	}
	sum := sha1.Sum(slices.Concat(append([][]byte{units}, parts...)...))
	return sum[:]
}

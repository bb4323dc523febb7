package push

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A signer gives one entry of Webhook-Signature, for the text prefix+body.
type signer func(prefix, body []byte) string

func newSigners(secrets []string) ([]signer, error) {
	var signers []signer
	for _, secret := range secrets {
		s, err := newSigner(strings.TrimSpace(secret))
		if err != nil {
			return nil, err
		}
		signers = append(signers, s)
	}
	return signers, nil
}

func newSigner(secret string) (signer, error) {
	const shortest, longest = 24, 64
	if strings.HasPrefix(secret, "whpk_") {
		return nil, errors.New("whpk_ starts a public key: give the private one, which starts with whsk_")
	}
	encoded, asymmetric := strings.CutPrefix(secret, "whsk_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(encoded, "whsec_"), "="))
	switch {
	case err != nil:
		return nil, errors.New("want whsec_ and then base64, such as that of: openssl rand -base64 32")
	case asymmetric && len(key) != ed25519.SeedSize && len(key) != ed25519.PrivateKeySize:
		return nil, fmt.Errorf("an Ed25519 key has 32 or 64 bytes, not %d", len(key))
	case asymmetric:
		private := ed25519.NewKeyFromSeed(key[:ed25519.SeedSize])
		return func(prefix, body []byte) string {
			return "v1a," + base64.StdEncoding.EncodeToString(ed25519.Sign(private, slices.Concat(prefix, body)))
		}, nil
	case len(key) < shortest || len(key) > longest:
		return nil, fmt.Errorf("a secret has %d to %d bytes once decoded, not %d", shortest, longest, len(key))
	}
	return func(prefix, body []byte) string {
		mac := hmac.New(sha256.New, key)
		mac.Write(prefix)
		mac.Write(body)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}, nil
}

func sign(header http.Header, signers []signer, id string, now time.Time, body []byte) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	prefix, signatures := []byte(id+"."+timestamp+"."), make([]string, len(signers))
	for i, s := range signers {
		signatures[i] = s(prefix, body)
	}
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", strings.Join(signatures, " "))
}

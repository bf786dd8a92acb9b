package trust

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"strings"
)

// A token is "ebb1.FINGERPRINT.SECRET". The fingerprint lets its holder tell the controllers from
// an impostor before sending the secret.
const tokenPrefix = "ebb1"

// NewToken returns a fresh token.
func (a *Authority) NewToken() string { return tokenPrefix + "." + a.Fingerprint() + "." + rand.Text() }

// HashToken returns what is stored in a token's place. A token is random enough to need no salt.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// ForToken returns settings that accept only the controllers that a token is from.
func ForToken(token string) (*tls.Config, error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || parts[0] != tokenPrefix {
		return nil, errors.New("set EBB_TOKEN to a token from `ebb token create`")
	}
	return pinned(parts[1]), nil
}

package config

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// HashSecret gives the secret_sha256 of a key or a token.
func HashSecret(secret string) string {
	sum := digestOf(secret)
	return hex.EncodeToString(sum[:])
}

// checkBearer is for what callers prove themselves with, which the file gives as a
// secret or as its hash. Each may be used once in the whole file, in either form.
func checkBearer(r *report, secret, hash *Secret, seen map[digest]*Secret) (sum digest) {
	given := secret
	switch {
	case r.isSet(secret) && r.isSet(hash):
		r.fault(hash, "give secret or secret_sha256, not both")
		return sum
	case r.isSet(hash):
		given, sum = hash, checkSecretHash(r, hash)
	case r.isSet(secret):
		checkPrintable(r, secret)
		sum = digestOf(secret.Reveal())
	default:
		r.fault(secret, "is required, or secret_sha256 in its place")
		return sum
	}
	if r.placeOf(given).broken {
		return sum
	}
	if first, ok := seen[sum]; ok {
		r.fault(given, "is the same as %s; each key and token needs its own", r.placeOf(first).path)
		return sum
	}
	seen[sum] = given
	if len(*given) < minSecretLength {
		r.warn(given, "is short enough to guess; use at least %d random characters", minSecretLength)
	}
	return sum
}

// checkSecretHash never quotes the value, which may be the secret itself by mistake.
func checkSecretHash(r *report, hash *Secret) digest {
	required(r, hash)
	*hash = Secret(strings.ToLower(hash.Reveal())) // PowerShell prints capitals, and the config's hash must not depend on that
	decoded, err := hex.DecodeString(hash.Reveal())
	if err != nil || len(decoded) != sha256.Size {
		r.fault(hash, "must be the secret's SHA-256 as 64 hex digits and nothing else; `fuseline secret` prints a new secret and its hash")
		return digest{}
	}
	sum := digest(decoded)
	// echo ends what it prints with a line break.
	if sum == digestOf("") || sum == digestOf("\n") || sum == digestOf("\r\n") {
		r.fault(hash, "is the hash of an empty secret; was a variable not set when it was made?")
	}
	return sum
}

// digest is what credentials are looked up by. The time that a look-up takes
// can then tell a caller only about hashes, which say nothing of the secrets.
type digest [sha256.Size]byte

func digestOf(secret string) digest {
	var buf [128]byte // spares the usual key an allocation
	return sha256.Sum256(append(buf[:0], secret...))
}

type tenantKey struct {
	tenant *Tenant
	key    *Key
}

// Authenticate finds the API key with this secret, or returns nils.
func (c *Config) Authenticate(secret string) (*Tenant, *Key) {
	found := c.keys[digestOf(secret)]
	return found.tenant, found.key
}

// AdminToken finds the operator's token with this secret.
func (c *Config) AdminToken(secret string) (Token, bool) {
	if token, ok := c.tokens[digestOf(secret)]; ok {
		return *token, true
	}
	return Token{}, false
}

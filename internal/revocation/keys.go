package revocation

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	// fleetKeyName is its key in the state bucket, which every release must agree on.
	fleetKeyName = "deliver.caep-key"
	fleetKeyBits = 2048
	// recheckKeyEvery is how soon processes agree again after NATS has lost the key.
	recheckKeyEvery = 10 * time.Second
)

// keys holds the key that signs security events: the configured one, or else
// the one that the first process to need it made for the fleet.
type keys struct {
	bus     *bus.Bus
	config  *config.Live
	loading sync.Mutex
	latest  atomic.Pointer[signingKey]
}

type signingKey struct {
	signer jose.Signer
	public jose.JSONWebKey
	pem    config.Secret
	// checkedAt is when it was last compared with the stored key. It is zero for
	// a configured key.
	checkedAt time.Time
}

// current returns the key to sign with, loading it first if the config has changed.
func (k *keys) current(ctx context.Context) (*signingKey, error) {
	configured := k.config.Get().CAEP.PrivateKey
	if key := k.latest.Load(); key.matches(configured) {
		// One caller rechecks the fleet's key; the others do not wait for it.
		if configured != "" || time.Since(key.checkedAt) < recheckKeyEvery || !k.loading.TryLock() {
			return key, nil
		}
		defer k.loading.Unlock()
		return k.recheck(ctx, *key), nil
	}
	k.loading.Lock()
	defer k.loading.Unlock()
	if key := k.latest.Load(); key.matches(configured) {
		return key, nil
	}
	if configured != "" {
		return k.use(configured, time.Time{})
	}
	stored, err := k.fleetKey(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("fetch the signing key: %w", err)
	}
	return k.use(stored, time.Now())
}

// matches says whether this is the configured key or, with none configured, the fleet's.
func (key *signingKey) matches(configured config.Secret) bool {
	if key == nil {
		return false
	}
	if configured == "" {
		return !key.checkedAt.IsZero()
	}
	return key.pem == configured
}

// recheck switches to the stored key if that is a different one. If NATS has lost
// the key it stores ours again, and if NATS is away it keeps ours.
func (k *keys) recheck(ctx context.Context, key signingKey) *signingKey {
	key.checkedAt = time.Now()
	k.latest.Store(&key)
	if stored, err := k.fleetKey(ctx, key.pem); err == nil && stored != key.pem {
		if other, err := k.use(stored, key.checkedAt); err == nil {
			return other
		}
	}
	return &key
}

// fleetKey reads the stored key. If there is none it stores offer, or a new one.
func (k *keys) fleetKey(ctx context.Context, offer config.Secret) (config.Secret, error) {
	for {
		stored, err := k.readOrOffer(ctx, offer)
		switch {
		case errors.Is(err, jetstream.ErrKeyNotFound):
			if offer, err = newPrivateKey(); err != nil {
				return "", err
			}
		case !errors.Is(err, jetstream.ErrKeyExists) || !bus.Pause(ctx, 5*time.Millisecond):
			return stored, err
		}
	}
}

func (k *keys) readOrOffer(ctx context.Context, offer config.Secret) (config.Secret, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	entry, err := k.bus.State.Get(ctx, fleetKeyName)
	if err == nil {
		return config.Secret(entry.Value()), nil
	}
	if errors.Is(err, jetstream.ErrKeyNotFound) && offer != "" {
		_, err = k.bus.State.Create(ctx, fleetKeyName, []byte(offer.Reveal()))
	}
	return offer, err
}

func newPrivateKey() (config.Secret, error) {
	private, err := rsa.GenerateKey(rand.Reader, fleetKeyBits)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	return config.Secret(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), err
}

// use parses a private key and makes it the current one.
func (k *keys) use(text config.Secret, checkedAt time.Time) (*signingKey, error) {
	private, err := text.Signer()
	if err != nil {
		return nil, fmt.Errorf("read the signing key: %w", err)
	}
	jwk := jose.JSONWebKey{Key: private, Algorithm: string(jose.RS256), Use: "sig"}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	if err != nil {
		return nil, fmt.Errorf("name the signing key: %w", err)
	}
	jwk.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: jwk}, new(jose.SignerOptions).WithType("secevent+jwt"))
	if err != nil {
		return nil, fmt.Errorf("use the signing key: %w", err)
	}
	key := &signingKey{signer: signer, public: jwk.Public(), pem: text, checkedAt: checkedAt}
	k.latest.Store(key)
	return key, nil
}

package deliver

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
	"github.com/fuseline/fuseline/internal/node"
)

const (
	fleetKeyName = "deliver.caep-key"
	fleetKeyBits = 2048
	// recheckKeyEvery is how soon processes agree again after NATS has lost the key.
	recheckKeyEvery = 10 * time.Second
)

// keys holds the key that signs security events: the configured one, or else
// the one that the first process to need it made for the fleet.
type keys struct {
	env     *node.Env
	loading sync.Mutex
	latest  atomic.Pointer[signingKey]
}

type signingKey struct {
	signer jose.Signer
	public jose.JSONWebKey
	pem    config.Secret
	// checkedAt is zero for a configured key.
	checkedAt time.Time
}

// JWKS is the set of keys that verify security events. It is the same in every process.
func (d *Desk) JWKS(ctx context.Context) (jose.JSONWebKeySet, error) {
	key, err := d.keys.current(ctx)
	if err != nil {
		return jose.JSONWebKeySet{}, err
	}
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.public}}, nil
}

func (k *keys) current(ctx context.Context) (*signingKey, error) {
	configured := k.env.Config.Get().CAEP.PrivateKey
	if key := k.latest.Load(); key.serves(configured) {
		// One caller rechecks the fleet's key; the others do not wait for it.
		if configured != "" || time.Since(key.checkedAt) < recheckKeyEvery || !k.loading.TryLock() {
			return key, nil
		}
		defer k.loading.Unlock()
		return k.recheck(ctx, *key), nil
	}
	k.loading.Lock()
	defer k.loading.Unlock()
	if key := k.latest.Load(); key.serves(configured) {
		return key, nil
	}
	if configured != "" {
		return k.adopt(configured, time.Time{})
	}
	stored, err := k.fleetKey(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("fetch the signing key: %w", err)
	}
	return k.adopt(stored, time.Now())
}

func (key *signingKey) serves(configured config.Secret) bool {
	if key == nil {
		return false
	}
	if configured == "" {
		return !key.checkedAt.IsZero()
	}
	return key.pem == configured
}

// recheck keeps the key in hand unless NATS shows another.
func (k *keys) recheck(ctx context.Context, key signingKey) *signingKey {
	key.checkedAt = time.Now()
	k.latest.Store(&key)
	if stored, err := k.fleetKey(ctx, key.pem); err == nil && stored != key.pem {
		if other, err := k.adopt(stored, key.checkedAt); err == nil {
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
	entry, err := k.env.Bus.State.Get(ctx, fleetKeyName)
	if err == nil {
		return config.Secret(entry.Value()), nil
	}
	if errors.Is(err, jetstream.ErrKeyNotFound) && offer != "" {
		_, err = k.env.Bus.State.Create(ctx, fleetKeyName, []byte(offer.Reveal()))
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

func (k *keys) adopt(text config.Secret, checkedAt time.Time) (*signingKey, error) {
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

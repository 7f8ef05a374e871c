package sim

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"math/rand/v2"
	"sync"
)

// The simulator's own credentials, for every vendor. They are public.
const (
	Key           = "sim-key"
	Secret        = "sim-secret"
	ApplicationID = "sim-application"
	ClientID      = "sim-client"
)

// The CAMARA operator's OAuth endpoints.
const (
	TokenPath     = "/oauth2/token"
	AuthorizePath = "/oauth2/bc-authorize" // CIBA's backchannel
)

// Account is a set of credentials that the simulator takes from any vendor's
// caller.
type Account struct {
	// ID is the API key, application id or client id.
	ID        string
	Secret    string
	PublicKey crypto.PublicKey
}

// PrivateKey is the simulator's own RSA key in PEM. It comes from a fixed seed,
// so a config that holds it works with every simulator, and it is no secret.
func PrivateKey() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(ownKey())}))
}

// ownKey finds its primes itself, as rsa.GenerateKey cannot be seeded.
var ownKey = sync.OnceValue(func() *rsa.PrivateKey {
	const exponent = 65537
	source := rand.NewChaCha8([32]byte([]byte("fuseline carrier simulator key 1")))
	one, two := big.NewInt(1), big.NewInt(2)
	prime := func() *big.Int {
		var raw [128]byte
		_, _ = source.Read(raw[:]) // never fails
		raw[0] |= 0xc0
		raw[len(raw)-1] |= 1
		p := new(big.Int).SetBytes(raw[:])
		for !p.ProbablyPrime(0) {
			p.Add(p, two)
		}
		return p
	}
	p, q := prime(), prime()
	totient := new(big.Int).Mul(new(big.Int).Sub(p, one), new(big.Int).Sub(q, one))
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: exponent},
		D:         new(big.Int).ModInverse(big.NewInt(exponent), totient),
		Primes:    []*big.Int{p, q},
	}
	key.Precompute()
	return key
})

// ProvidersYAML is a config's providers section for a simulator at baseURL:
// twilio, vonage and hlr, weighted 0.40, 0.35 and 0.25, which together see
// every finding.
func ProvidersYAML(baseURL string) string {
	return fmt.Sprintf(`providers:
  twilio:
    type: twilio_lookup
    base_url: %[1]s
    credentials: {key: %[2]s, secret: %[3]s}
    packages: [sim_swap, line_type_intelligence, call_forwarding, sms_pumping_risk, reassigned_number]
    weight: 0.40
  vonage:
    type: vonage_identity_insights
    base_url: %[1]s
    credentials:
      application_id: %[4]s
      private_key: %[5]q
    packages: [sim_swap, current_carrier, original_carrier]
    weight: 0.35
  hlr:
    type: hlr_lookups
    base_url: %[1]s
    credentials: {key: %[2]s, secret: %[3]s}
    weight: 0.25
`, baseURL, Key, Secret, ApplicationID, PrivateKey())
}

// Package carriertest is the test suite that every adapter shares.
package carriertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

// Phone is a number that the simulator finds clean.
const Phone = "+447400123456"

// Query asks about everything.
var Query = carrier.Query{Phone: Phone, SwapWindow: 24 * time.Hour, LastVerified: time.Date(2025, 3, 4, 0, 0, 0, 0, time.UTC)}

// Vendor is an adapter under test.
type Vendor[A carrier.Adapter] struct {
	New func(*config.Provider, *config.Site) (A, error)
	// Types are the config rules that Settings are read by.
	Types []config.ProviderType
	// Sim is its name in the simulator.
	Sim string
	// Settings are the keys of a provider in YAML's flow style, less base_url.
	// URL, SECRET and PEM in them stand for the server and the credentials.
	Settings string
	// CallPerFact is set where each fact has an API of its own.
	CallPerFact bool
	// EmptyIsNoData is set where the vendor may answer "no data" with {}.
	EmptyIsNoData bool
}

// calls is how many the vendor gets for one lookup.
func (v Vendor[A]) calls(adapter A, q carrier.Query) int {
	if v.CallPerFact {
		return len(adapter.Sees(q).Names())
	}
	return 1
}

// With returns the vendor with more settings.
func (v Vendor[A]) With(settings string) Vendor[A] {
	v.Settings += ", " + settings
	return v
}

// At builds the adapter for a server, with the simulator's credentials.
func (v Vendor[A]) At(t testing.TB, url string) A {
	t.Helper()
	return v.As(t, url, sim.Secret, sim.PrivateKey())
}

// As builds the adapter for a server, with the given credentials.
func (v Vendor[A]) As(t testing.TB, url, secret, privateKey string) A {
	t.Helper()
	settings := strings.NewReplacer("URL", url, "SECRET", secret, "PEM", strconv.Quote(privateKey)).Replace(v.Settings)
	c, err := config.Parse([]byte(`
providers:
  tested: {base_url: "`+url+`", weight: 1, timeout: 30s, `+settings+`}
tenants:
  acme: {keys: [{secret: a-key-for-the-adapter-tests-0123456789}]}
`), t.TempDir(), v.Types)
	if err != nil {
		t.Fatal(err)
	}
	p := c.Providers["tested"]
	adapter, err := v.New(p, &p.Site)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := any(adapter).(io.Closer).Close(); err != nil {
			t.Error(err)
		}
	})
	return adapter
}

// Serve starts a server for the length of the test.
func Serve(t testing.TB, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// Simulate starts a simulator for the length of the test.
func Simulate(t testing.TB, o sim.Options) (s *sim.Sim, url string) {
	s = sim.New(o)
	url = Serve(t, s)
	t.Cleanup(s.Close)
	return s, url
}

// Stub starts a server that grants any token and gives lookups to the handler.
func Stub(t testing.TB, lookup http.HandlerFunc) (url string) {
	mux := http.NewServeMux()
	mux.Handle("/", lookup)
	mux.Handle(sim.TokenPath, Reply(http.StatusOK, `{"access_token": "t", "expires_in": 600}`))
	mux.Handle(sim.AuthorizePath, Reply(http.StatusOK, `{"auth_req_id": "r", "expires_in": 120}`))
	return Serve(t, mux)
}

// Reply is a handler with one response.
func Reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// RSAKey and ECKey are keys in PEM that the simulator does not know.
var (
	RSAKey = sync.OnceValue(func() string { return EncodeKey(rsa.GenerateKey(rand.Reader, 2048)) })
	ECKey  = sync.OnceValue(func() string { return EncodeKey(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) })
)

// EncodeKey puts a newly made key in PEM.
func EncodeKey[K any](key K, err error) string {
	if err != nil {
		panic(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

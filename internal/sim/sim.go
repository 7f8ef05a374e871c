// Package sim simulates every supported carrier API on one HTTP address. It
// checks each vendor's authentication, answers in its format, and can be made
// slow or faulty for a provider and country while it runs.
//
// It shares no wire code with the adapters, so that it can disagree with them.
// A Sim is safe for concurrent use.
package sim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// The simulated providers.
const (
	Twilio = "twilio" // Twilio Lookup v2
	Vonage = "vonage" // Vonage Identity Insights
	Legacy = "legacy" // Vonage Number Insight Advanced
	HLR    = "hlr"    // hlr-lookups.com
	CAMARA = "camara" // an operator's CAMARA SIM Swap
)

// All stands for every provider, country or package.
const All = "*"

const maxRequestBytes = 64 << 10

var providers = []string{Twilio, Vonage, Legacy, HLR, CAMARA}

// Options are the credentials that a Sim takes besides its own.
type Options struct {
	Accounts []Account
	// AnyCredentials takes all credentials that have the vendor's form.
	AnyCredentials bool
}

type key struct{ provider, country string }

// Sim is the simulator's http.Handler.
type Sim struct {
	mux       *http.ServeMux
	auth      *auth
	countries memo[string]
	started   time.Time
	closed    chan struct{}
	close     func()

	mu      sync.Mutex
	rules   map[key]*rule
	numbers map[string]Number
	calls   map[key]int
	records map[recordKey]record
}

// New returns a simulator in which every provider answers at once.
func New(o Options) *Sim {
	s := &Sim{
		mux:     http.NewServeMux(),
		auth:    newAuth(o),
		started: time.Now(),
		closed:  make(chan struct{}),
		rules:   map[key]*rule{},
		numbers: map[string]Number{},
		calls:   map[key]int{},
		records: map[recordKey]record{},
	}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	s.route("GET /v2/PhoneNumbers/{number}", Twilio, twilio{})
	s.route("POST /identity-insights/v1/requests", Vonage, identity{})
	s.route("GET /ni/advanced/json", Legacy, legacy{})
	s.route("POST /api/v2/hlr-lookup", HLR, hlr{})
	for _, version := range []string{"v0", "v1", "v2"} {
		s.route("POST /sim-swap/"+version+"/check", CAMARA, camara{version: version})
		s.route("POST /sim-swap/"+version+"/retrieve-date", CAMARA, camara{version: version, dated: true})
	}
	s.mux.HandleFunc("POST "+TokenPath, s.auth.serveToken)
	s.routeControls()
	return s
}

// ServeHTTP implements http.Handler.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Mount serves another handler on the same address, by a ServeMux pattern.
func (s *Sim) Mount(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Close drops the calls that are waiting, so that a server can shut down.
func (s *Sim) Close() { s.close() }

// Reset forgets every behaviour, number and count.
func (s *Sim) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k := range s.rules {
		s.replace(k, nil)
	}
	clear(s.numbers)
	clear(s.calls)
	clear(s.records)
}

// trouble is a reason to refuse a call, which each vendor words in its own way.
type trouble int

const (
	none trouble = iota
	badCredentials
	badRequest
	throttled
	spentCredit
	broken // with the behaviour's ErrorStatus
)

// vendor is one wire format.
type vendor interface {
	// read fills in what the call asks, and checks its credentials.
	read(c *call, a *auth) trouble
	refuse(c *call, why trouble) (status int, body any)
	answer(c *call) (status int, body any)
}

// call is one lookup.
type call struct {
	request *http.Request
	body    []byte

	phone    string // E.164
	packages []string
	period   time.Duration // how far back to look for a swap
	code     string        // the vendor's code for a bad request, if it has several

	first     bool // to this provider about this number
	country   string
	number    Number
	behaviour Behaviour
}

// message is an error's text, which some vendors fill with the request.
func (c *call) message(text string) string {
	if !c.behaviour.Echo {
		return text
	}
	user, password, _ := c.request.BasicAuth()
	return fmt.Sprintf("%s: %s %s %s %v %s:%s", text, c.phone, c.request.URL, c.body, c.request.Header, user, password)
}

func (c *call) refuses(name string) bool { return lists(c.behaviour.RefusePackages, name) }
func (c *call) fails(name string) bool   { return lists(c.behaviour.FailPackages, name) }
func (c *call) noData() bool             { return c.behaviour.NoData || c.number.NoData }

func lists(names []string, name string) bool {
	return slices.Contains(names, name) || slices.Contains(names, All)
}

func (s *Sim) route(pattern, provider string, v vendor) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{request: r}
		if r.Method == http.MethodPost {
			// A body cut short fails as a bad request below.
			c.body, _ = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes))
		}
		why := v.read(c, s.auth)
		if c.country = s.country(c.phone); c.country == "" && why == none {
			why = badRequest
		}
		k := key{provider, c.country}
		c.first = s.count(k, c.phone)

		if why == none {
			why = s.behave(r.Context(), k, c)
		} else {
			c.behaviour.Echo = s.ruleFor(k).Echo
		}
		if why == none {
			c.number = s.numberFor(provider, c.phone)
			status, body := v.answer(c)
			writeJSON(w, status, body)
			return
		}
		if why == broken && c.behaviour.Proxy {
			writeProxyPage(w, c.behaviour.ErrorStatus)
			return
		}
		if wait := c.behaviour.RetryAfter; why == throttled && wait > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(int64((wait+time.Second-1)/time.Second)))
		}
		status, body := v.refuse(c, why)
		writeJSON(w, status, body)
	})
}

// await returns when ready does. If the caller leaves or the simulator closes
// first, it aborts the handler, which drops the connection.
func await[T any](ctx context.Context, s *Sim, ready <-chan T) {
	select {
	case <-ready:
		return
	case <-ctx.Done():
	case <-s.closed:
	}
	panic(http.ErrAbortHandler)
}

var jsonType = []string{"application/json"}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header()["Content-Type"] = jsonType
	if _, ok := body.(vonageProblem); ok {
		w.Header().Set("Content-Type", "application/problem+json")
	}
	w.WriteHeader(status)
	// A caller that has left cannot be told anything.
	_ = json.NewEncoder(w).Encode(body)
}

func writeProxyPage(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status))
}

func orAll(name string) string {
	if name == "" {
		return All
	}
	return name
}

func requestID() string { return strings.ToLower(rand.Text()) }

// memo remembers results that are dear to compute. When full, it starts again.
type memo[V any] struct {
	mu     sync.RWMutex
	values map[string]V
}

const memoSize = 1 << 15

func (m *memo[V]) get(key string) (V, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	value, ok := m.values[key]
	return value, ok
}

func (m *memo[V]) put(key string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= memoSize {
		m.values = map[string]V{}
	}
	m.values[strings.Clone(key)] = value
}

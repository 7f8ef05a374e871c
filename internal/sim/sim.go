// Package sim simulates every supported carrier API on one HTTP address. It
// checks each vendor's authentication, answers in its format, and can be made
// slow or faulty for a provider and country while it runs.
//
// It shares no wire code with the adapters, so that it can disagree with them.
// A Sim is safe for concurrent use.
package sim

import (
	"net/http"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
)

// The simulated providers.
const (
	Twilio = "twilio" // Twilio Lookup v2
	Vonage = "vonage" // Vonage Identity Insights
	Legacy = "legacy" // Vonage Number Insight Advanced
	HLR    = "hlr"    // hlr-lookups.com
	CAMARA = "camara" // an operator's CAMARA APIs
)

// All stands for every provider, country or package.
const All = "*"

const (
	maxRequestBytes = 64 << 10
	maxCached       = 1 << 15
)

var providers = []string{Twilio, Vonage, Legacy, HLR, CAMARA}

// Options are the settings of a Sim.
type Options struct {
	// Accounts are the credentials that it takes besides its own.
	Accounts []Account
	// AnyCredentials takes all credentials that have the vendor's form.
	AnyCredentials bool
	// Watch, if set, is called as each lookup arrives, and what it returns as that lookup ends.
	Watch func(provider, phone string) func(Ended)
}

// Ended is what came of a lookup.
type Ended struct {
	// Started is when work on it began, after any wait in the provider's queue.
	// It is zero if the lookup was refused, or its caller left before then.
	Started   time.Time
	Throttled bool
}

// scope is what a behaviour or a count applies to. The country may be All.
type scope struct{ provider, country string }

// Sim is the simulator's http.Handler.
type Sim struct {
	mux       *http.ServeMux
	auth      *auth
	countries *otter.Cache[string, string] // by the prefix that decides them
	watch     func(provider, phone string) func(Ended)
	logins    *otter.Cache[string, login] // by auth_req_id
	started   time.Time
	closed    chan struct{}
	close     func()

	mu         sync.Mutex
	behaviours map[scope]*activeBehaviour
	numbers    map[string]Number
	lookups    map[scope]int
	counts     map[countsKey]callCounts
	billed     map[billedKey]int
}

// New returns a simulator in which every provider answers at once.
func New(o Options) *Sim {
	s := &Sim{
		mux:        http.NewServeMux(),
		auth:       newAuth(o),
		countries:  otter.Must(&otter.Options[string, string]{MaximumSize: maxCached}),
		watch:      o.Watch,
		logins:     otter.Must(&otter.Options[string, login]{MaximumSize: maxCached}),
		started:    time.Now(),
		closed:     make(chan struct{}),
		behaviours: map[scope]*activeBehaviour{},
		numbers:    map[string]Number{},
		lookups:    map[scope]int{},
		counts:     map[countsKey]callCounts{},
		billed:     map[billedKey]int{},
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
	s.route("POST /call-forwarding-signal/v0.4/unconditional-call-forwardings", CAMARA, camaraForwarding{})
	s.route("POST /number-recycling/v0.2/check", CAMARA, camaraRecycling{})
	s.mux.HandleFunc("POST "+TokenPath, s.serveToken)
	s.mux.HandleFunc("POST "+AuthorizePath, s.serveAuthorize)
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
	for k := range s.behaviours {
		s.replace(k, nil)
	}
	clear(s.numbers)
	clear(s.lookups)
	clear(s.counts)
	clear(s.billed)
}

func must(err error) {
	if err != nil {
		panic("sim: " + err.Error())
	}
}

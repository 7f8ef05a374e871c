package admission

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// window is how far back Stats look.
	window = 10 * time.Second
	// ingestTimeout is how long an ingest counts as running after a summary.
	ingestTimeout = 3 * summaryEvery
)

// SLOTarget is the share of requests that must be inside the SLO, which is a P99.
const SLOTarget = 0.99

// Stats is admission across the fleet, over the last WindowSeconds. The SLO
// leaves out the wait on slow providers, so P99MS can be above SLOMS while
// InsideSLO is 1.
type Stats struct {
	WindowSeconds float64 `json:"window_seconds"`
	Ingests       int     `json:"ingests"`
	SLOMS         float64 `json:"slo_ms"`
	// Finished counts the callers that waited for a verdict. The next three
	// are about them: the P99s are 0 and InsideSLO is 1 when there were none.
	Finished  int     `json:"finished"`
	P99MS     float64 `json:"p99_ms"`
	OwnP99MS  float64 `json:"own_p99_ms"` // less the wait on providers
	InsideSLO float64 `json:"inside_slo"` // a share, from 0 to 1
	// Waiting requests have not started all their lookups. At Ceiling, P1 is refused.
	Waiting int                       `json:"waiting"`
	Ceiling int                       `json:"ceiling"`
	Classes [lanes.Classes]ClassStats `json:"classes"`
	// Quotas are those of the accounts that have one, or are throttled, as of now.
	Quotas []Quota `json:"quotas,omitempty"`
}

// ClassStats counts one class's requests within the window.
type ClassStats struct {
	Class       lanes.Class `json:"class"`
	Admitted    int         `json:"admitted"`
	Shed        int         `json:"shed"`         // for overload
	RateLimited int         `json:"rate_limited"` // by a bucket
	// ShedShare is Shed as a part of the requests that passed the buckets.
	ShedShare float64 `json:"shed_share"`
}

// Quota is the limit on an account's calls, as an operator sees it.
type Quota struct {
	Provider string `json:"provider"`
	// Country is set for an account that a country has to itself.
	Country string `json:"country,omitempty"`
	// Rate is the calls a second that the fleet keeps to, or 0 for no limit.
	Rate float64 `json:"rate"`
	// Learned is the rate that the provider's throttling showed, if it has.
	Learned float64 `json:"learned,omitempty"`
	// Outage is set while the provider refuses nearly every call, or has
	// asked for a long pause.
	Outage bool `json:"outage,omitempty"`
}

// Account names the provider, and the country if it has an account of its own.
func (q Quota) Account() string { return account{q.Provider, q.Country}.String() }

// Fleet adds up what every ingest says about itself.
type Fleet struct {
	config *config.Live
	pubsub *pubsub

	mu     sync.Mutex
	recent []receivedSummary // oldest first, and no older than window
}

type receivedSummary struct {
	at time.Time
	*summaryMessage
}

// NewFleet makes a Fleet, which hears nothing until Prepare.
func NewFleet(conn *nats.Conn, cfg *config.Live, log *slog.Logger) *Fleet {
	return &Fleet{config: cfg, pubsub: newPubsub(conn, log)}
}

// Prepare subscribes to the ingests' summaries. It may be repeated until Run.
func (f *Fleet) Prepare(context.Context) error {
	return subscribe(f.pubsub, subjectSummaries, f.onSummary)
}

// Run stops the listening when ctx ends.
func (f *Fleet) Run(ctx context.Context) error {
	<-ctx.Done()
	f.pubsub.unsubscribe()
	return nil
}

// Snapshot gives the figures as of about a second ago.
func (f *Fleet) Snapshot() Stats {
	stats := Stats{
		WindowSeconds: window.Seconds(),
		SLOMS:         float64(f.config.Get().Admission.SLO) / float64(time.Millisecond),
		InsideSLO:     1,
	}
	var sum tally
	f.mu.Lock()
	for _, latest := range f.running() {
		stats.Ingests++
		stats.Waiting += latest.Waiting
		stats.Ceiling += latest.Ceiling
	}
	for _, summary := range f.recent {
		sum.add(summary.Tally)
		if stats.Ingests > 0 {
			stats.Quotas = summary.Quotas // every ingest hears the same
		}
	}
	f.mu.Unlock()

	stats.Finished, stats.P99MS, stats.OwnP99MS = sum.Finished, sum.Whole.p99(), sum.Own.p99()
	if sum.Finished > 0 {
		stats.InsideSLO = float64(sum.Inside) / float64(sum.Finished)
	}
	for c := range stats.Classes {
		class := ClassStats{Class: lanes.Class(c), Admitted: sum.Admitted[c], Shed: sum.Shed[c], RateLimited: sum.Limited[c]}
		if class.Shed > 0 {
			class.ShedShare = float64(class.Shed) / float64(class.Shed+class.Admitted)
		}
		stats.Classes[c] = class
	}
	return stats
}

// otherBusyIngests counts the other ingests that are admitting requests.
func (f *Fleet) otherBusyIngests(self string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	busy := 0
	for id, latest := range f.running() {
		if id != self && latest.Tally.Admitted != [lanes.Classes]int{} {
			busy++
		}
	}
	return busy
}

// running gives the latest summary of each ingest that is still heard from.
func (f *Fleet) running() map[string]*summaryMessage {
	now := time.Now()
	f.forget(now)
	latest := make(map[string]*summaryMessage)
	for _, summary := range f.recent {
		if now.Sub(summary.at) < ingestTimeout {
			latest[summary.Ingest] = summary.summaryMessage
		}
	}
	return latest
}

func (f *Fleet) onSummary(m *summaryMessage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	f.forget(now)
	f.recent = append(f.recent, receivedSummary{now, m})
}

func (f *Fleet) forget(now time.Time) {
	f.recent = slices.DeleteFunc(f.recent, func(s receivedSummary) bool { return now.Sub(s.at) >= window })
}

// Routes adds admission's part of the operator API.
func (f *Fleet) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/admission", admin.View, admin.AllTenants, func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, f.Snapshot())
		return nil
	})
}

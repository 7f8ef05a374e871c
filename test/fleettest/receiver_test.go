//go:build linux && fleet

package fleettest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/streams"
)

const (
	// undeliverable ends the ids whose webhooks are refused, and so become dead letters.
	undeliverable = "-undeliverable"
	alertsPath    = "/alerts"
)

// receiver is the tenants' webhook endpoint and the operator's alert channel.
type receiver struct {
	url string

	mu        sync.Mutex
	delivered map[revisionID]streams.Verdict
	// changed has the revisions that came again as another verdict.
	changed []revisionID
	// incidents has the latest notice of each.
	incidents map[string]notice
}

type notice struct {
	Incident, Key, Summary string

	resolved bool
	received time.Time
}

func newReceiver(t testing.TB) *receiver {
	r := &receiver{delivered: map[revisionID]streams.Verdict{}, incidents: map[string]notice{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/", r.serveWebhook)
	mux.HandleFunc(alertsPath, r.serveAlert)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) serveWebhook(w http.ResponseWriter, req *http.Request) {
	var event struct{ Data streams.Verdict }
	if err := json.NewDecoder(req.Body).Decode(&event); err != nil || strings.HasSuffix(event.Data.ID, undeliverable) {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := idOf(event.Data)
	if earlier, again := r.delivered[id]; !again {
		r.delivered[id] = event.Data
	} else if !sameVerdict(earlier, event.Data) {
		r.changed = append(r.changed, id)
	}
}

func (r *receiver) has(v streams.Verdict) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	got, ok := r.delivered[idOf(v)]
	return ok && sameVerdict(got, v)
}

func (r *receiver) contradicted() []revisionID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.changed)
}

func (r *receiver) serveAlert(w http.ResponseWriter, req *http.Request) {
	var event struct {
		Type string
		Data notice
	}
	if err := json.NewDecoder(req.Body).Decode(&event); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	event.Data.resolved, event.Data.received = event.Type == "alert.resolved", time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.incidents[event.Data.Key+" "+event.Data.Incident] = event.Data
}

// alerted fails unless an incident whose key matches has been open at some time
// since then. A fault that returns while its incident is open is not announced again.
func (r *receiver) alerted(since time.Time, key string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var others []string
	for _, n := range r.incidents {
		if n.resolved && n.received.Before(since) {
			continue
		}
		if regexp.MustCompile(key).MatchString(n.Key) {
			return nil
		}
		others = append(others, n.Key)
	}
	return fmt.Errorf("there are only %q", others)
}

func (tr *trial) awaitAlert(since time.Time, key string) {
	tr.t.Helper()
	await(tr.t, "the alert "+key, func() error { return tr.receiver.alerted(since, key) })
	tr.t.Logf("the alert %s had come within %s", key, seconds(time.Since(since)))
}

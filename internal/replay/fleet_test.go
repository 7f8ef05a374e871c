package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

var (
	epoch  = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	good   = breakers.Attempt{Result: breakers.Good, Latency: 40 * time.Millisecond}
	failed = breakers.Attempt{Result: breakers.Failed, Latency: 40 * time.Millisecond, Detail: "HTTP 503"}
)

// fleet is one process with real breakers. The test starts its consumer.
type fleet struct {
	t        *testing.T
	bus      *bus.Bus
	view     *breakers.View
	consumer *breakers.Consumer
	mux      *admin.Mux
}

func newFleet(t *testing.T, breaker string) *fleet {
	t.Parallel()
	deps := breakers.Deps{
		ID: "fuser", Bus: bustest.NewServer(t).Connect(), Config: config.NewLive(breakerstest.Config(t, breaker)),
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	}
	f := &fleet{t: t, bus: deps.Bus, view: breakers.NewView(deps), consumer: breakers.NewConsumer(deps)}
	f.must(f.view.Prepare(t.Context()))
	f.must(f.consumer.Prepare(t.Context()))
	bustest.Run(t, f.view.Run)
	f.mux = admin.NewMux(deps.Config, deps.Bus, deps.Log)
	f.view.Routes(f.mux)
	Routes(f.mux, f.bus, func() string { return "" })
	return f
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) post(token, path, body string, wantStatus int, into any) {
	f.t.Helper()
	r, w := httptest.NewRequest(http.MethodPost, "/admin/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	f.mux.ServeHTTP(w, r)
	if w.Code != wantStatus {
		f.t.Fatalf("%s %s: %d %s", path, body, w.Code, w.Body)
	}
	if into != nil {
		f.must(json.Unmarshal(w.Body.Bytes(), into))
	}
}

func (f *fleet) replay(breaker string, from time.Time) (result Result) {
	f.t.Helper()
	body, err := json.Marshal(NewRequest(breakers.SettingsOf(breakerstest.Config(f.t, breaker)), from, time.Time{}))
	f.must(err)
	f.post(breakerstest.Viewer, "replay", string(body), http.StatusOK, &result)
	return result
}

func (f *fleet) order(action, country string) {
	f.t.Helper()
	f.post(breakerstest.Operator, "breakers/"+action, `{"provider":"vonage","country":"`+country+`","reason":"ticket 7"}`, http.StatusOK, nil)
}

// report makes n attempts under one permit.
func (f *fleet) report(country string, n int, a breakers.Attempt) {
	f.t.Helper()
	if a.Permit = f.view.Check("vonage", country); !a.Permit.Allowed {
		f.t.Fatalf("%s is refused: %+v", country, a.Permit)
	}
	for range n {
		f.view.Report(3, a)
	}
}

// awaitStored waits for n attempts to be in the stream, and gives the last one's sequence.
func (f *fleet) awaitStored(n int) (seq uint64) {
	f.t.Helper()
	ctx, stop := context.WithTimeout(f.t.Context(), bustest.Patience)
	defer stop()
	f.must(f.bus.Follow(ctx, bus.Following{
		Stream: bus.StreamOutcomes, Subjects: []string{bus.SubjectOutcomes},
		Handle: func(msg bus.Message) error {
			e, err := breakers.DecodeEntry(msg)
			if n, seq = n-len(e.Report.Observations), msg.Seq; n <= 0 {
				stop()
			}
			return err
		},
	}))
	if n != 0 {
		f.t.Fatalf("%d attempts were not stored", n)
	}
	return seq
}

func (f *fleet) probe(country string, a breakers.Attempt) {
	f.t.Helper()
	bustest.Eventually(f.t, "a probe lease for "+country, func() bool {
		a.Permit = f.view.ClaimProbe(f.t.Context(), f.view.Check("vonage", country), time.Hour)
		return a.Permit.Allowed
	})
	f.view.Report(1, a)
}

func (f *fleet) await(country string, state health.State, generation uint64) {
	f.t.Helper()
	bustest.Eventually(f.t, fmt.Sprintf("%s to be %s in generation %d", country, state, generation), func() bool {
		return f.view.Check("vonage", country).Generation == generation &&
			slices.ContainsFunc(f.view.List(), func(b breakers.Breaker) bool { return b.Country == country && b.State == state })
	})
}

func (f *fleet) recover(country string, generation uint64) {
	f.t.Helper()
	f.await(country, health.HalfOpen, generation)
	f.probe(country, good)
	f.probe(country, good)
	f.await(country, health.Closed, generation+1)
}

// transitions are those that the consumer has published.
func (f *fleet) transitions() (all []records.Transition) {
	f.t.Helper()
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	f.must(f.bus.Follow(ctx, bus.Following{
		Stream: bus.StreamRecords, Subjects: []string{bus.SubjectTransitions}, CaughtUp: stop,
		Handle: func(msg bus.Message) error {
			var record bus.Record
			if err := bus.RecordFormat.Decode(msg.Header, msg.Data, &record); err != nil {
				return err
			}
			all = append(all, records.Transition{})
			return json.Unmarshal(record.Fields, &all[len(all)-1])
		},
	}))
	return all
}

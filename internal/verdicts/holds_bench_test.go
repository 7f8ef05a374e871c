package verdicts_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

const (
	storedHolds = 50_000
	// Tenant small has one hold in so many.
	smallEvery = 2500
)

var token = strings.Repeat("t", 32)

// BenchmarkListHolds lists holds as a fleet does: in a process that is no fuser, and asks one over NATS.
// Package holds has no tests of its own, and so no binary to link.
func BenchmarkListHolds(b *testing.B) {
	cfg, err := config.Parse(fmt.Appendf(nil, `%s
admin: {tokens: [{name: ana, secret: %s, role: analyst}]}
tenants: {large: {keys: [{secret: %[2]s1}]}, small: {keys: [{secret: %[2]s2}]}}`, sim.ProvidersYAML("http://127.0.0.1:1"), token), b.TempDir(), vendors.Types())
	must(b, err)
	server, log := bustest.NewServer(b), slog.New(slog.NewTextHandler(os.Stderr, nil))
	conn := server.Connect()
	store, queue := newStores(b, conn)
	fill(b, cfg, queue)
	live := config.NewLive(cfg)
	mux := admin.NewMux(live, conn, log)
	holds.Routes(mux, holds.Deps{Config: live, Verdicts: store})

	list := func(query string, want int) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				request, answer := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/admin/v1/holds?"+query, nil), httptest.NewRecorder()
				request.Header.Set("Authorization", "Bearer "+token)
				mux.ServeHTTP(answer, request)
				var listing holds.Listing
				if err := json.Unmarshal(answer.Body.Bytes(), &listing); err != nil || len(listing.Holds) != want {
					b.Fatalf("%d holds, want %d: %.200s", len(listing.Holds), want, answer.Body)
				}
			}
		}
	}
	b.Run("no fuser", list("tenant=small", storedHolds/smallEvery))

	_, fusers := newStores(b, server.Connect())
	runner := jobs.NewRunner(fusers, "fuser", log, prometheus.NewRegistry())
	runner.Handle(verdicts.KindHold, jobs.Options{}, func(context.Context, *jobs.Job) (bool, error) { return false, nil })
	began := time.Now()
	bustest.Run(b, runner.Run)
	bustest.Eventually(b, "the fuser's index", func() bool { return runner.Loaded(verdicts.KindHold) })
	b.Logf("a fuser loads %d holds in %v", storedHolds, time.Since(began).Round(time.Millisecond))

	b.Run("tenant with 20", list("tenant=small", storedHolds/smallEvery))
	b.Run("tenant with the rest", list("tenant=large", 200))
	b.Run("console", list("decision=hold&limit=50", 50))
}

func newStores(b *testing.B, conn *bus.Bus) (*verdicts.Store, *jobs.Store) {
	queue := jobs.NewStore(conn)
	store := verdicts.NewStore(conn, queue, history.NewClient(conn))
	must(b, store.Prepare(b.Context()))
	return store, queue
}

func fill(b *testing.B, cfg *config.Config, queue *jobs.Store) {
	plan, now := verdicts.PlanFor(cfg, cfg.Tenants["large"], cfg.Features[config.DefaultFeature], "DE"), time.Now()
	var writers errgroup.Group
	writers.SetLimit(64)
	for i := range storedHolds {
		o := &verification.Order{
			Tenant: "large", ID: "payout-" + strconv.Itoa(i), Phone: fmt.Sprintf("+4915123%06d", i), Country: "DE", Class: lanes.P1,
			Metadata: json.RawMessage(`{"amount":1500}`), BodyHash: bus.Hash(strconv.Itoa(i)), Received: now.Add(-time.Duration(i) * time.Millisecond), Plan: plan,
		}
		if i%smallEvery == 0 {
			o.Tenant = "small"
		}
		v := streams.Verdict{
			ID: o.ID, Tenant: o.Tenant, Phone: o.Phone, Country: o.Country, Feature: plan.Feature, Class: "p1", Metadata: o.Metadata, Revision: 1,
			Status: "insufficient_signal", Decision: "hold", Unknown: []string{"sim_swap"}, DecidedAt: now, HeldUntil: o.HoldEnd(),
		}
		hold := &verification.Job{Order: o, Held: true}
		for _, p := range plan.Providers {
			v.Signals = append(v.Signals, streams.Signal{Provider: p.Name, Source: "none", Reason: "breaker_open", RetryAt: now})
			hold.WaitingFor, hold.Pending = append(hold.WaitingFor, p.Name), append(hold.Pending, verification.Pending{Provider: p.Name, Blocked: true, NextAt: now})
		}
		hold.Verdict = &verification.Revision{Verdict: v}
		writers.Go(func() error {
			job := jobs.Job{Kind: verdicts.KindHold, Key: verdicts.KeyOf(o)}
			if err := verdicts.WriteJob(&job, hold); err != nil {
				return err
			}
			return queue.Create(b.Context(), job)
		})
	}
	must(b, writers.Wait())
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

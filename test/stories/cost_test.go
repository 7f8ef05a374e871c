package stories_test

import (
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	// The bucket is checked on every request, and is never empty, or always.
	admitAll  = "tenants: {acme: {rate: 1000000, webhooks: null}}"
	refuseAll = "tenants: {acme: {rate: 0.001, burst: 1, webhooks: null}}"
)

func withID(i int) string    { return fmt.Sprintf(`{"phone":%q,"id":"order-%d"}`, german(i), i) }
func withoutID(i int) string { return fmt.Sprintf(`{"phone":%q}`, german(i)) }

// together calls do with each number from first to before end, 64 at a time.
func together(first, end int, do func(i int)) {
	var next atomic.Int64
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for i := first + int(next.Add(1)) - 1; i < end; i = first + int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	callers.Wait()
}

// The budgets are a little over what is measured. They cover the service, its caller
// and the simulator. A change that needs more should say why.
func TestARequestKeepsToItsBudget(t *testing.T) {
	const requests = 640
	for _, c := range []struct {
		name, overlay string
		body          func(int) string
		status        int
		// Requests that come together share reads, the archivist's too, and outcome messages.
		allocations, messages, messagesAlone float64
	}{
		{"with an id", admitAll, withID, http.StatusOK, 1070, 13.5, 24.5},
		{"without", admitAll, withoutID, http.StatusOK, 1025, 13, 12.5},
		{"refused", refuseAll, withID, http.StatusTooManyRequests, 100, 2.1, 2.1},
	} {
		t.Run(c.name, func(t *testing.T) {
			// With one thread, how many requests come together does not depend on the machine.
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			testbed.Simulate(t, c.overlay, func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				conn := s.Connect()
				testbed.Request(conn, streams.SubjectVerify, testbed.Key, withoutID(0)) // it takes the only token of refuseAll
				ask := func(i int) {
					if resp := testbed.Request(conn, streams.SubjectVerify, testbed.Key, c.body(i)); resp.Status != c.status {
						s.T.Errorf("got %s", resp)
					}
				}
				within := func(what string, total uint64, count int, budget float64) {
					each := float64(total) / float64(count)
					if s.T.Logf("%.1f %s", each, what); each > budget {
						s.T.Errorf("%.1f %s for each request, and the budget is %v", each, what, budget)
					}
				}
				together(0, 128, ask)
				cost := s.Measure(func() { together(requests, 2*requests, ask) })
				within("messages", cost.Messages, requests, c.messages)
				if !bustest.UnderRaceDetector { // which empties pools
					within("allocations", cost.Allocations, requests, c.allocations)
				}
				s.Sim.Set(sim.All, sim.All, sim.Behaviour{}) // with no time passing, nothing periodic is counted
				cost = s.Measure(func() {
					for i := range 100 {
						ask(2*requests + i)
					}
				})
				within("messages when alone", cost.Messages, 100, c.messagesAlone)
			})
		})
	}
}

// BenchmarkRequest gives what one request costs the service, its caller and the
// simulator together. "bare" makes only the three lookups.
func BenchmarkRequest(b *testing.B) {
	const warmUp = 500
	measure := func(b *testing.B, s *testbed.Service, do func(i int)) {
		s.Sim.Set(sim.All, sim.All, sim.Behaviour{})
		together(0, warmUp, do)
		cost := s.Measure(func() {
			b.ResetTimer()
			together(warmUp, warmUp+b.N, do)
			b.StopTimer()
		})
		n := float64(b.N)
		b.ReportMetric(float64(cost.CPU.Microseconds())/n, "cpu-µs/op")
		b.ReportMetric(float64(cost.Messages)/n, "msgs/op")
		b.ReportAllocs()
	}
	b.Run("bare", func(b *testing.B) {
		s := testbed.Benchmark(b, "")
		measure(b, s, fanOut(b, s))
	})
	for _, c := range []struct {
		name, overlay string
		body          func(int) string
		status        int
	}{
		{"id", admitAll, withID, http.StatusOK},
		{"no-id", admitAll, withoutID, http.StatusOK},
		{"refused", refuseAll, withID, http.StatusTooManyRequests},
	} {
		for _, transport := range []string{"nats", "http"} {
			b.Run(c.name+"/"+transport, func(b *testing.B) {
				s := testbed.Benchmark(b, c.overlay)
				conn := s.Connect()
				send := func(body string) testbed.Response {
					return testbed.Request(conn, streams.SubjectVerify, testbed.Key, body)
				}
				if transport == "http" {
					send = func(body string) testbed.Response { return s.Post("/v1/verifications", body) }
				}
				send(withoutID(0)) // it takes the only token of refuseAll
				measure(b, s, func(i int) {
					resp := send(c.body(i))
					for resp.Status != c.status && resp.Problem().Code == streams.CodeOverloaded {
						resp = send(c.body(i))
					}
					if resp.Status != c.status {
						b.Errorf("got %s", resp)
					}
				})
			})
		}
	}
}

func fanOut(b *testing.B, s *testbed.Service) func(i int) {
	cfg, err := config.Load(s.ConfigPath, vendors.Types())
	if err != nil {
		b.Fatal(err)
	}
	var adapters []carrier.Adapter
	for _, p := range cfg.Providers {
		adapter, err := vendors.New(p, &p.Site)
		if err != nil {
			b.Fatal(err)
		}
		adapters = append(adapters, adapter)
	}
	return func(i int) {
		query := carrier.Query{Phone: german(i), SwapWindow: cfg.Features[config.DefaultFeature].SwapWindow}
		var calls sync.WaitGroup
		for _, adapter := range adapters {
			calls.Go(func() {
				if result := adapter.Lookup(b.Context(), query); result.Class != carrier.Answered {
					b.Errorf("got %+v", result)
				}
			})
		}
		calls.Wait()
	}
}

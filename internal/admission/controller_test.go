package admission

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

const (
	secret = "a-key-for-these-tests"
	seats  = 40
)

// configWith has one tenant, with these settings and these for its key. The
// long SLO keeps waiting requests from expiring on a slow machine.
func configWith(t testing.TB, tenant, key string) *config.Config {
	t.Helper()
	cfg, err := config.Parse(fmt.Appendf(nil, `
admission: {slo: 10s}
providers:
  hlr: {type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, weight: 1, max_concurrent: %d}
tenants:
  acme: {keys: [{secret: %s, %s}], %s}
`, seats, secret, key, tenant), "", configtest.Types())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func testLog(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// ingest is a running controller, with what a test looks at beside it.
type ingest struct {
	*Controller
	bus      *bus.Bus
	registry *prometheus.Registry
}

// openBreakers lists the providers that are passed over, as "provider/country".
type openBreakers []string

func (o openBreakers) Restricted() bool { return len(o) > 0 }

func (o openBreakers) Allows(provider, country string) bool {
	return !slices.Contains(o, provider+"/"+country)
}

// freeSeats stands for the bulkheads of a fuser of the first release, which names no provider.
type freeSeats int

func (f freeSeats) Tell() ([]bulkhead.Load, int) { return nil, int(f) }
func (freeSeats) Hear([]bulkhead.Load)           {}

func startIngest(t testing.TB, server *bustest.Server, cfg *config.Config, open ...string) (_ ingest, stop func()) {
	t.Helper()
	breakers := openBreakers(open)
	b, live, registry := server.Connect(), config.NewLive(cfg), prometheus.NewRegistry()
	fleet := NewFleet(b.Conn, live, testLog(t))
	c := NewController(Deps{ID: rand.Text(), Bus: b, Config: live, Log: testLog(t), Metrics: registry, Fleet: fleet, Breakers: breakers})
	for range 2 { // a repeated Prepare must not make a message count twice
		if err := errors.Join(fleet.Prepare(t.Context()), c.Prepare(t.Context()), b.Conn.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	bustest.Run(t, fleet.Run)
	return ingest{c, b, registry}, bustest.Run(t, c.Run)
}

func request(cfg *config.Config, class lanes.Class) Request {
	tenant, key := cfg.Authenticate(secret)
	return Request{Tenant: tenant, Key: key, Class: class}
}

// fill admits until the ingest refuses.
func fill(t testing.TB, in ingest, r Request) ([]lanes.Ticket, *streams.Problem) {
	t.Helper()
	var tickets []lanes.Ticket
	for range 10_000 {
		ticket, problem := in.Admit(r)
		if problem != nil {
			return tickets, problem
		}
		tickets = append(tickets, ticket)
	}
	t.Fatal("the ingest never refused")
	return nil, nil
}

func TestEachBucketSaysThatItRefusedAndWhenItRefills(t *testing.T) {
	server := bustest.NewServer(t)
	for _, tc := range []struct {
		layer, tenant, key string
		class              lanes.Class
	}{
		{"tenant", "rate: 0.001", "rate: 0", lanes.P1},
		{"key", "rate: 5", "rate: 0.001", lanes.P1},
		{"address", "ip_rate: 0.001", "rate: 0", lanes.P1},
		{"p0", "p0_rate: 0.001", "rate: 0", lanes.P0},
	} {
		cfg := configWith(t, tc.tenant, tc.key)
		in, _ := startIngest(t, server, cfg)
		r := request(cfg, tc.class)
		r.Address = netip.MustParseAddr("192.0.2.1")
		tickets, p := fill(t, in, r)
		if len(tickets) != 1 || p.Status != 429 || p.Code != streams.CodeRateLimited || p.Layer != tc.layer {
			t.Errorf("%s: %d tickets, then %+v", tc.layer, len(tickets), p)
		}
		if wait := p.RetryAfter(); wait > 1000*time.Second || wait < 1000*time.Second-bustest.Patience {
			t.Errorf("%s: told to wait %v, want 1000s", tc.layer, wait)
		}
		if tc.class != lanes.P0 {
			r.Class = lanes.P0
			if _, p := in.Admit(r); p != nil {
				t.Errorf("%s: P1 emptied a bucket of P0's: %v", tc.layer, p)
			}
		}
	}
}

func TestOneAddressCannotSpendItsTenantsTokens(t *testing.T) {
	cfg := configWith(t, "rate: 0.001, burst: 3, ip_rate: 0.001", "rate: 0")
	in, _ := startIngest(t, bustest.NewServer(t), cfg)
	for _, tc := range []struct{ address, refusedBy string }{
		{"2001:db8::1", ""},
		{"2001:db8::2", "address"}, // the same /64
		{"192.0.2.1", ""},
		{"::ffff:192.0.2.1", "address"},
		{"2001:db8:0:1::1", ""},
		{"192.0.2.2", "tenant"},
	} {
		r := request(cfg, lanes.P1)
		r.Address = netip.MustParseAddr(tc.address)
		refusedBy := ""
		if _, p := in.Admit(r); p != nil {
			refusedBy = p.Layer
		}
		if refusedBy != tc.refusedBy {
			t.Errorf("%s: refused by %q, want %q", tc.address, refusedBy, tc.refusedBy)
		}
	}
}

// The rates over time are checked on a simulated clock, in package lanes.
func TestIngestsShareOneBucket(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0.001, burst: 30", "rate: 0")
	first, _ := startIngest(t, server, cfg)
	second, _ := startIngest(t, server, cfg)
	r := request(cfg, lanes.P1)
	r.BucketsOnly = true
	bucket := appendLimits(nil, r)[0].bucket
	for _, in := range []ingest{first, second} {
		for range 15 {
			if _, p := in.Admit(r); p != nil {
				t.Fatal(p)
			}
		}
	}
	for _, in := range []ingest{first, second} {
		var wait time.Duration
		bustest.Eventually(t, "the other ingest's spending", func() bool {
			in.mu.Lock()
			defer in.mu.Unlock()
			wait = in.buckets.Wait(time.Now(), bucket)
			return wait > 0
		})
		if wait > 1001*time.Second {
			t.Errorf("the next token is %v away: some were counted twice", wait)
		}
	}
}

func TestWithNoFuserTheConfigsSeatsAreAssumed(t *testing.T) {
	cfg := configWith(t, "rate: 0", "rate: 0")
	in, _ := startIngest(t, bustest.NewServer(t), cfg)
	tickets, p := fill(t, in, request(cfg, lanes.P1))
	if len(tickets) != seats+16 || p.Code != streams.CodeOverloaded || p.Layer != "ceiling" || p.RetryAfterMS <= 0 {
		t.Errorf("%d tickets, then %+v", len(tickets), p)
	}
	if _, p := in.Admit(request(cfg, lanes.P0)); p != nil {
		t.Errorf("P0 was refused: %v", p)
	}
	if got := testutil.ToFloat64(in.metrics.shed[lanes.P1][layerCeiling]); got != 1 {
		t.Errorf("fuseline_shed_total = %v, want 1", got)
	}
	for _, ticket := range tickets {
		in.Leave(ticket)
	}
	if _, p := in.Admit(request(cfg, lanes.P3)); p != nil {
		t.Errorf("refused with nothing waiting: %v", p)
	}
}

func TestFusersReportStartsAndSeatsForTheirOwnClasses(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0", "rate: 0")
	in, _ := startIngest(t, server, cfg)
	report := func(free int, classes ...lanes.Class) (*Reporter, func()) {
		reporter := NewReporter(rand.Text(), server.Connect().Conn, testLog(t), classes, freeSeats(free), func() bool { return false })
		return reporter, bustest.Run(t, reporter.Run)
	}
	expect := func(wantWaiting, wantSeats int) {
		t.Helper()
		bustest.Eventually(t, fmt.Sprintf("%d waiting and %d seats", wantWaiting, wantSeats), func() bool {
			waiting, ceiling := in.load()
			return waiting == wantWaiting && ceiling == 16+wantSeats
		})
	}
	report(500, lanes.P0)
	expect(0, 0)
	reporter, stop := report(70, lanes.P1, lanes.P2)
	expect(0, 70)

	first, _ := in.Admit(request(cfg, lanes.P1))
	second, _ := in.Admit(request(cfg, lanes.P1))
	reporter.Started("another-ingest", uint64(first))
	reporter.Started(in.id, uint64(second))
	expect(1, 70)
	stop()
	expect(1, 0)
}

func TestTheFleetAddsUpItsIngests(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0", "rate: 0")
	ingests := make([]ingest, 2)
	for i := range ingests {
		ingests[i], _ = startIngest(t, server, cfg)
	}
	for i, latency := range []time.Duration{30 * time.Millisecond, 20 * time.Second} {
		for range 10 {
			ticket, _ := ingests[i].Admit(request(cfg, lanes.P2))
			ingests[i].Finish(ticket, latency, latency/4)
			ingests[i].Leave(ticket)
		}
	}
	var stats Stats
	bustest.Eventually(t, "both summaries", func() bool {
		stats = ingests[0].fleet.Snapshot()
		return stats.Finished == 20
	})
	if stats.P99MS != 20_000 || stats.OwnP99MS != 15_000 || stats.InsideSLO != 0.5 || stats.Classes[lanes.P2].Admitted != 20 {
		t.Errorf("stats = %+v", stats)
	}
	want := `
# HELP fuseline_fleet_inside_slo_ratio Share of admitted requests inside the SLO, fleet-wide, over 10 s.
# TYPE fuseline_fleet_inside_slo_ratio gauge
fuseline_fleet_inside_slo_ratio 0.5
`
	if err := testutil.GatherAndCompare(ingests[0].registry, strings.NewReader(want), "fuseline_fleet_inside_slo_ratio"); err != nil {
		t.Error(err)
	}
}

func BenchmarkRefusal(b *testing.B) {
	cfg := configWith(b, "rate: 1000000", "rate: 0")
	in, _ := startIngest(b, bustest.NewServer(b), cfg)
	r := request(cfg, lanes.P3)
	_, _ = fill(b, in, r)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = in.Admit(r)
	}
}

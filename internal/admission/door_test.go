package admission

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/node/nodetest"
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
`, seats, secret, key, tenant), "")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func openDoor(t testing.TB, server *bustest.Server, cfg *config.Config) (door *Door, stop func()) {
	t.Helper()
	env := nodetest.Env(t, server, cfg)
	door, err := NewDoor(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	if err := env.Bus.Conn.Flush(); err != nil {
		t.Fatal(err)
	}
	return door, bustest.Run(t, door.Run)
}

func entry(cfg *config.Config, class lanes.Class) Entry {
	tenant, key := cfg.Authenticate(secret)
	return Entry{Tenant: tenant, Key: key, Class: class}
}

// fill admits until the door refuses.
func fill(t testing.TB, door *Door, e Entry) ([]Pass, *streams.Problem) {
	t.Helper()
	var passes []Pass
	for range 10_000 {
		pass, problem := door.Admit(e)
		if problem != nil {
			return passes, problem
		}
		passes = append(passes, pass)
	}
	t.Fatal("the door never refused")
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
		door, _ := openDoor(t, server, cfg)
		e := entry(cfg, tc.class)
		e.Address = netip.MustParseAddr("192.0.2.1")
		passes, p := fill(t, door, e)
		if len(passes) != 1 || p.Status != 429 || p.Code != streams.CodeRateLimited || p.Layer != tc.layer {
			t.Errorf("%s: %d passes, then %+v", tc.layer, len(passes), p)
		}
		if wait := p.RetryAfter(); wait > 1000*time.Second || wait < 1000*time.Second-bustest.Patience {
			t.Errorf("%s: told to wait %v, want 1000s", tc.layer, wait)
		}
		if tc.class != lanes.P0 {
			e.Class = lanes.P0
			if _, p := door.Admit(e); p != nil {
				t.Errorf("%s: P1 emptied a bucket of P0's: %v", tc.layer, p)
			}
		}
	}
}

func TestOneAddressCannotSpendItsTenantsTokens(t *testing.T) {
	cfg := configWith(t, "rate: 0.001, burst: 3, ip_rate: 0.001", "rate: 0")
	door, _ := openDoor(t, bustest.NewServer(t), cfg)
	for _, tc := range []struct{ address, refusedBy string }{
		{"2001:db8::1", ""},
		{"2001:db8::2", "address"}, // the same /64
		{"192.0.2.1", ""},
		{"::ffff:192.0.2.1", "address"},
		{"2001:db8:0:1::1", ""},
		{"192.0.2.2", "tenant"},
	} {
		e := entry(cfg, lanes.P1)
		e.Address = netip.MustParseAddr(tc.address)
		refusedBy := ""
		if _, p := door.Admit(e); p != nil {
			refusedBy = p.Layer
		}
		if refusedBy != tc.refusedBy {
			t.Errorf("%s: refused by %q, want %q", tc.address, refusedBy, tc.refusedBy)
		}
	}
}

// The rates over time are checked on a simulated clock, in package lanes.
func TestDoorsShareOneBucket(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0.001, burst: 30", "rate: 0")
	first, _ := openDoor(t, server, cfg)
	second, _ := openDoor(t, server, cfg)
	e := entry(cfg, lanes.P1)
	e.BucketsOnly = true
	bucket := appendLimits(nil, e)[0].bucket
	for _, door := range []*Door{first, second} {
		for range 15 {
			if _, p := door.Admit(e); p != nil {
				t.Fatal(p)
			}
		}
	}
	for _, door := range []*Door{first, second} {
		var wait time.Duration
		bustest.Eventually(t, "the other door's spending", func() bool {
			door.mu.Lock()
			defer door.mu.Unlock()
			wait = door.buckets.Wait(time.Now(), bucket)
			return wait > 0
		})
		if wait > 1001*time.Second {
			t.Errorf("the next token is %v away: some were counted twice", wait)
		}
	}
}

func TestWithNoFuserTheConfigsSeatsAreAssumed(t *testing.T) {
	cfg := configWith(t, "rate: 0", "rate: 0")
	door, _ := openDoor(t, bustest.NewServer(t), cfg)
	passes, p := fill(t, door, entry(cfg, lanes.P1))
	if len(passes) != seats+16 || p.Code != streams.CodeOverloaded || p.Layer != "ceiling" || p.RetryAfterMS <= 0 {
		t.Errorf("%d passes, then %+v", len(passes), p)
	}
	if _, p := door.Admit(entry(cfg, lanes.P0)); p != nil {
		t.Errorf("P0 was refused: %v", p)
	}
	if got := testutil.ToFloat64(door.metrics.shed[lanes.P1][layerCeiling]); got != 1 {
		t.Errorf("fuseline_shed_total = %v, want 1", got)
	}
	for _, pass := range passes {
		door.Leave(pass)
	}
	if _, p := door.Admit(entry(cfg, lanes.P3)); p != nil {
		t.Errorf("refused with nothing waiting: %v", p)
	}
}

func TestFusersReportStartsAndSeatsForTheirOwnClasses(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0", "rate: 0")
	door, _ := openDoor(t, server, cfg)
	report := func(free int, classes ...lanes.Class) (*Reporter, func()) {
		reporter, err := NewReporter(t.Context(), nodetest.Env(t, server, cfg), func() int { return free }, classes)
		if err != nil {
			t.Fatal(err)
		}
		return reporter, bustest.Run(t, reporter.Run)
	}
	expect := func(wantWaiting, wantSeats int) {
		t.Helper()
		bustest.Eventually(t, fmt.Sprintf("%d waiting and %d seats", wantWaiting, wantSeats), func() bool {
			waiting, ceiling := door.load()
			return waiting == wantWaiting && ceiling == 16+wantSeats
		})
	}
	report(500, lanes.P0)
	expect(0, 0)
	reporter, stop := report(70, lanes.P1, lanes.P2)
	expect(0, 70)

	first, _ := door.Admit(entry(cfg, lanes.P1))
	second, _ := door.Admit(entry(cfg, lanes.P1))
	reporter.Started("another-ingest", first.Ticket)
	reporter.Started(door.env.ID, second.Ticket)
	expect(1, 70)
	stop()
	expect(1, 0)
}

func TestTheFleetAddsUpItsDoors(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0", "rate: 0")
	doors := make([]*Door, 2)
	for i := range doors {
		doors[i], _ = openDoor(t, server, cfg)
	}
	for i, latency := range []time.Duration{30 * time.Millisecond, 20 * time.Second} {
		for range 10 {
			pass, _ := doors[i].Admit(entry(cfg, lanes.P2))
			doors[i].Finish(pass, latency, latency/4)
			doors[i].Leave(pass)
		}
	}
	var stats Stats
	bustest.Eventually(t, "both summaries", func() bool {
		stats = doors[0].fleet.Snapshot()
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
	registry := doors[0].env.Metrics.(*prometheus.Registry)
	if err := testutil.GatherAndCompare(registry, strings.NewReader(want), "fuseline_fleet_inside_slo_ratio"); err != nil {
		t.Error(err)
	}
}

func BenchmarkRefusal(b *testing.B) {
	cfg := configWith(b, "rate: 1000000", "rate: 0")
	door, _ := openDoor(b, bustest.NewServer(b), cfg)
	e := entry(cfg, lanes.P3)
	_, _ = fill(b, door, e)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = door.Admit(e)
	}
}

package e2e_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// A request for "hurried" hardly waits for a provider that hangs. With no
// follow-ups, every call and probe is a request's own.
const probeConfig = `
breaker: {cooldown: 100ms, slow_p95: 1m, streak: {failures: 0}}
features: {default: {follow_up: 0s}, hurried: {grace: 20ms}}
`

// probeFleet is separate roles on a server of their own. No auditor trims the records.
type probeFleet struct {
	*testbed.Node // the ingest
	server        *bustest.Server
	reader        *bus.Bus
}

func newProbeFleet(t *testing.T, overlays ...string) *probeFleet {
	t.Parallel()
	server := bustest.NewServer(t)
	reader := server.Connect()
	return &probeFleet{testbed.New(t, append([]string{probeConfig}, overlays...)...).Role("ingest", server.URL()), server, reader}
}

func (f *probeFleet) fuser() *testbed.Node {
	return f.Command("fuser", "--nats-url", f.server.URL(), "--data-dir", f.T.TempDir())
}

func (f *probeFleet) halfOpen() {
	f.T.Helper()
	f.Operate("breaker", "drill", "vonage", "DE", "--reason", "test")
	outageAwait(f.Node, "DE", health.CauseCooldown)
}

// hurryUntilCalled is outageUntilCalled for a provider that hangs.
func (f *probeFleet) hurryUntilCalled(calls int) {
	f.T.Helper()
	f.Eventually("a probe", func() bool {
		f.Verify(streams.Request{Phone: outageDE, Feature: "hurried"})
		return f.Sim.Calls(sim.Vonage, "DE") >= calls
	})
}

func (f *probeFleet) recover() {
	f.T.Helper()
	f.Eventually("the breaker to close", func() bool {
		outageVerify(f.Node, outageDE, 1)
		return outageBreaker(f.Node, "DE").Cause == health.CauseRecovered
	})
}

// stored lists the causes of the transitions and the results of the probes, repeats of a transition included.
func (f *probeFleet) stored() (causes, probes []string) {
	f.T.Helper()
	ctx, stop := f.reader.UntilReconnect(f.T.Context())
	defer stop()
	seen := map[string]bool{}
	err := f.reader.Follow(ctx, bus.Following{Stream: bus.StreamRecords, CaughtUp: stop, Handle: func(msg bus.Message) error {
		var record bus.Record
		var fields struct{ Cause, Result string }
		if err := bus.RecordFormat.Decode(msg.Header, msg.Data, &record); err != nil {
			return err
		}
		err := json.Unmarshal(record.Fields, &fields)
		if record.Type == records.TypeTransition {
			causes = append(causes, fields.Cause)
		} else if record.Type == records.TypeProbe && !seen[record.ID] {
			probes, seen[record.ID] = append(probes, fields.Result), true
		}
		return err
	}})
	if err != nil {
		f.T.Fatal(err)
	}
	return causes, probes
}

func (f *probeFleet) wantTransitions(want string) {
	f.T.Helper()
	if got, _ := f.stored(); strings.Join(got, " ") != want {
		f.T.Errorf("the transitions are %q, want %q", got, want)
	}
}

func TestProbeIsOneAcrossThreeFusers(t *testing.T) {
	f := newProbeFleet(t, "providers: {vonage: {timeout: 10m}}")
	fusers := []*testbed.Node{f.fuser().Start(), f.fuser().Start(), f.fuser().Start()}
	defer f.Sim.Close() // or a failure would leave them waiting for their calls
	f.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Hang: true})
	f.halfOpen()

	var callers sync.WaitGroup
	for range 25 {
		callers.Go(func() {
			for range 20 {
				resp := f.Post("/v1/verifications", streams.Request{Phone: outageDE, Feature: "hurried", Class: "p0"})
				if resp.Status != http.StatusOK || resp.Verdict().Status != "ok" {
					t.Errorf("a request got %s", resp)
				}
			}
		})
	}
	callers.Wait()
	f.hurryUntilCalled(1)
	// A busy machine can make the health consumer lag. A fuser may then have one probe of its own, and says so.
	allowed := 1
	for _, fuser := range fusers {
		if strings.Contains(fuser.Logs(), "the health consumer lags") {
			allowed++
		}
	}
	if got := f.Sim.Calls(sim.Vonage, "DE"); got > min(allowed, len(fusers)) {
		t.Errorf("Vonage got %d calls, and %d fusers saw a lag", got, allowed-1)
	}
	for i, fuser := range fusers {
		if fuser.Metric("fuseline_provider_duration_seconds_count", `provider="twilio"`) == 0 {
			t.Errorf("fuser %d took no part", i)
		}
	}
	f.Sim.Clear(sim.Vonage, "DE")
	f.recover()
	f.wantTransitions("drill cooldown recovered")
}

func TestProbeThatHangsFailsAndOneWithNoDataPasses(t *testing.T) {
	f := newProbeFleet(t, "providers: {vonage: {timeout: 1s}}")
	f.fuser().Start()
	f.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Hang: true})
	f.halfOpen()
	f.hurryUntilCalled(1)
	f.Eventually("the probe to time out", func() bool {
		causes, _ := f.stored()
		return slices.Contains(causes, "probe_failed")
	})

	f.Sim.Set(sim.Vonage, "DE", sim.Behaviour{NoData: true})
	f.recover()
}

func TestProbeWaitsOutAFullBulkhead(t *testing.T) {
	f := newProbeFleet(t, "providers: {vonage: {max_concurrent: 1, timeout: 10m}}")
	f.fuser().Start()
	defer f.Sim.Close()
	f.halfOpen()

	// A British call has the only seat, so the would-be probe gets none.
	f.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Hang: true})
	f.Eventually("a request to find the bulkhead full", func() bool {
		f.Verify(streams.Request{Phone: outageGB, Feature: "hurried"})
		return outageSignal(f.Verify(streams.Request{Phone: outageDE, Feature: "hurried"}), sim.Vonage).Reason == "bulkhead_full"
	})
	f.Sim.Reset()
	f.recover()
	f.wantTransitions("drill cooldown recovered")
}

// A good probe must count even when its request goes on waiting, for another
// provider, until long after the lease would have run out.
func TestProbeBesideASlowProvider(t *testing.T) {
	f := newProbeFleet(t, "providers: {vonage: {timeout: 500ms, breaker: {success_threshold: 1}}}")
	f.fuser().Start()
	f.Sim.Set(sim.HLR, sim.All, sim.Behaviour{Latency: 2500 * time.Millisecond})
	f.halfOpen()
	f.recover()
}

func TestProbeAndConsumerDieWithTheirFuser(t *testing.T) {
	f := newProbeFleet(t, "providers: {vonage: {timeout: 2s}}")
	doomed := f.fuser().AsBinary().Start()
	f.Sim.Set(sim.Vonage, "DE", outage503)
	outageVerifyMany(f.Node, outageDE, 10)
	outageAwait(f.Node, "DE", health.CauseCooldown)
	if doomed.Metric("fuseline_health_consumer_active") != 1 {
		t.Fatal("the only fuser is not the health consumer")
	}
	// Britain is one failure from opening, which only the doomed fuser has counted.
	f.Sim.Set(sim.Vonage, "GB", outage503)
	outageVerifyMany(f.Node, outageGB, 9)
	outageJudged(f.Node, "GB", 9)

	f.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Hang: true})
	f.hurryUntilCalled(11)
	doomed.Kill()
	f.Sim.Clear(sim.Vonage, "DE")
	f.fuser().Start()
	f.recover()
	outageVerify(f.Node, outageGB, 1)
	outageAwait(f.Node, "GB", health.CauseCooldown)

	f.wantTransitions("failure_rate cooldown recovered failure_rate cooldown")
	if _, probes := f.stored(); !slices.Contains(probes, "expired") {
		t.Errorf("the probes were %s", probes)
	}
}

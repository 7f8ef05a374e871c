package breakers

import (
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

func TestAnOpeningReachesEveryView(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	a, b := f.view(), f.view()
	a.calls("DE", 5, good)
	a.calls("DE", 5, failed)
	a.settle()
	f.wantHistory("DE", "")

	b.calls("DE", 1, failed)
	a.await("DE", health.Open, 1)
	b.await("DE", health.Open, 1)
	for _, p := range []*process{a, b, f.view()} {
		permit := p.Check("vonage", "DE")
		if permit.Allowed || permit.NeedsProbe || permit.Reason != reasonOpen || time.Until(permit.RetryAt) < 55*time.Minute {
			t.Errorf("DE: %+v", permit)
		}
		if !p.Check("vonage", "GB").Allowed {
			t.Error("GB is refused")
		}
		if got := p.metric("fuseline_breaker_state", "DE", "vonage"); got != 2 {
			t.Errorf("the state metric is %v", got)
		}
	}
	bustest.Eventually(t, "the transition to be counted", func() bool {
		return a.metric("fuseline_breaker_transitions_total", "DE", "vonage", "open") == 1
	})
	r := storedRecords[records.Transition](f, records.TypeTransition)[0]
	if r.FailureRate != 0.545455 || r.P95MS != 40 || r.Active < 3 || *r.CooldownMS != 3600_000 || r.Why() != "6 of 11 calls failed (HTTP 503)" {
		t.Errorf("the record is %+v", r)
	}
}

func TestRecoveryNeedsNoTrafficToBeginAndIsRecorded(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	f.consumer()
	p := f.view()
	p.calls("DE", 30, failed)
	p.await("DE", health.HalfOpen, 2)
	p.probe("DE", failed)
	p.await("DE", health.HalfOpen, 4)
	p.probe("DE", Attempt{Ignored: true})
	p.probe("DE", Attempt{Result: NoData})
	p.probe("DE", good)
	p.await("DE", health.Closed, 5)

	f.wantHistory("DE", "1:failure_rate 2:cooldown 3:probe_failed 4:cooldown 5:recovered")
	ticks := 0
	f.readEntries(subjectControl, func(msg bus.Message) error {
		if string(msg.Data) == "{}" {
			ticks++
		}
		return nil
	})
	if ticks < 1 || ticks > 6 { // one for each cooldown, and again if it is slow to be seen
		t.Errorf("two cooldowns took %d ticks", ticks)
	}
	var results []health.ProbeResult
	for _, r := range storedRecords[records.Probe](f, records.TypeProbe) {
		results = append(results, r.Result)
	}
	// A claim that a busy machine answered too late is inconclusive too.
	if !slices.Contains(results, health.ProbeInconclusive) || !slices.Equal(
		slices.DeleteFunc(slices.Clone(results), func(r health.ProbeResult) bool { return r == health.ProbeInconclusive }),
		[]health.ProbeResult{"failed", "good", "good"}) {
		t.Errorf("the probes were %v", results)
	}
}

func TestManyRequestsOverThreeFusersSendOneProbe(t *testing.T) {
	bustest.Simulate(t, manyRequestsSendOneProbe) // on the real clock, a busy machine makes the consumer lag
}

func manyRequestsSendOneProbe(t *testing.T) {
	f := newSerialFleet(t, breakerstest.Quick)
	f.consumer()
	views := []*process{f.view(), f.view(), f.view()}
	views[0].calls("DE", 10, failed)
	for _, p := range views {
		p.await("DE", health.HalfOpen, 2)
	}
	var probes atomic.Int32
	rush := func() bool {
		var wg sync.WaitGroup
		for i := range 500 {
			wg.Go(func() {
				p := views[i%3]
				if p.ClaimProbe(t.Context(), p.Check("vonage", "DE"), time.Hour).Allowed {
					probes.Add(1)
				}
			})
		}
		wg.Wait()
		return probes.Load() > 0
	}
	bustest.Eventually(t, "a probe", rush)
	for _, p := range views {
		bustest.Eventually(t, "a fuser to ask again", func() bool { return p.Check("vonage", "DE").NeedsProbe })
	}
	if rush(); probes.Load() != 1 {
		t.Errorf("%d probes were sent", probes.Load())
	}
}

func TestAJobProbesOnlyWhatLiveTrafficLeaves(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		f := newSerialFleet(t, "{cooldown: 100ms, success_threshold: 3}")
		f.consumer()
		live, jobs := f.view(), f.view()
		if permit := jobs.CheckBackground("vonage", "DE"); !permit.Allowed {
			t.Errorf("a closed breaker gives %+v", permit)
		}
		began := time.Now()
		live.calls("DE", 10, failed)
		live.await("DE", health.HalfOpen, 2)
		jobs.await("DE", health.HalfOpen, 2)
		var ready Permit
		bustest.Eventually(t, "a job's turn", func() bool {
			ready = jobs.CheckBackground("vonage", "DE")
			if ready.Allowed || ready.Reason != reasonOpen || ready.NeedsProbe == !ready.RetryAt.IsZero() {
				t.Fatalf("a half-open breaker gives %+v", ready)
			}
			return ready.NeedsProbe
		})
		if waited := time.Since(began); waited < backgroundWait {
			t.Errorf("a job could probe after %s", waited)
		}

		// A live probe in another process starts the wait again, even for a job that has its permit.
		began = time.Now()
		live.probe("DE", good)
		bustest.Eventually(t, "the jobs to hear of it", func() bool { return !jobs.CheckBackground("vonage", "DE").NeedsProbe })
		if permit := jobs.Check("vonage", "DE"); !permit.NeedsProbe {
			t.Errorf("live traffic gets %+v", permit)
		}
		for range 2 {
			var permit Permit
			bustest.Eventually(t, "a job's probe", func() bool {
				permit = jobs.ClaimProbe(t.Context(), ready, time.Hour)
				return permit.Allowed
			})
			if waited := time.Since(began); waited < backgroundWait {
				t.Errorf("a job probed %s after live traffic", waited)
			}
			jobs.Report(0, Attempt{Permit: permit, Result: Good})
			if next := jobs.CheckBackground("vonage", "DE"); !next.NeedsProbe && !next.Allowed {
				t.Errorf("after a job's good probe, the next gets %+v", next)
			}
		}
		jobs.await("DE", health.Closed, 3)
	})
}

func TestAProbeOutlivesItsFuser(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		f := newSerialFleet(t, "{cooldown: 100ms, success_threshold: 1}")
		f.consumer()
		first, second, third := f.view(), f.view(), f.view()
		first.calls("DE", 10, failed)
		first.await("DE", health.HalfOpen, 2)
		orphan := first.claim("DE", time.Millisecond)
		first.crash()

		second.await("DE", health.HalfOpen, 2)
		stored, err := json.Marshal(second.claim("DE", time.Hour)) // once the orphan's lease has run out
		f.must(err)
		second.crash()

		var handedOver Permit
		f.must(json.Unmarshal(stored, &handedOver))
		third.Report(1, Attempt{Permit: orphan, Result: Failed})
		third.Report(1, Attempt{Permit: handedOver, Result: Good})
		third.await("DE", health.Closed, 3)
		f.wantHistory("DE", "1:failure_rate 2:cooldown 3:recovered")
	})
}

func TestAClaimThatWasGivenUpFreesItsLease(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	consumer, p := f.consumer(), f.view()
	p.calls("DE", 10, failed)
	p.await("DE", health.HalfOpen, 2)
	consumer.stop()
	if permit := p.ClaimProbe(t.Context(), p.Check("vonage", "DE"), time.Hour); permit.Allowed || permit.Reason != reasonOpen {
		t.Fatalf("with no consumer: %+v", permit)
	}
	f.consumer()
	p.claim("DE", time.Hour)
}

func TestAFuserThatIsProbingMakesNoSecondProbeWhenTheConsumerLags(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		f := newSerialFleet(t, breakerstest.Quick)
		consumer, p := f.consumer(), f.view()
		p.calls("DE", 10, failed)
		p.await("DE", health.HalfOpen, 2)
		first := p.claim("DE", time.Hour)
		consumer.stop()
		p.consumerLags.Store(true)
		claim := func() bool {
			time.Sleep(claimBackoff)
			return p.ClaimProbe(t.Context(), p.Check("vonage", "DE"), time.Hour).Allowed
		}
		for range 2 { // giving up the first claim must not end the probe
			if claim() {
				t.Fatal("a second probe began beside the first")
			}
		}
		p.Report(1, Attempt{Permit: first, Result: Good})
		if !claim() {
			t.Error("no probe began after the first had ended")
		}
	})
}

func TestWhatIsNoFailureOpensNothing(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	p := f.view()
	for _, c := range []Attempt{
		{Result: BadRequest}, {Result: NoData}, {Result: Failed, Ignored: true},
		{Result: Inconclusive},
	} {
		p.calls("DE", 200, c)
	}
	p.settle()
	if permit := p.Check("vonage", "DE"); !permit.Allowed || len(storedRecords[records.Transition](f, records.TypeTransition)) > 0 {
		t.Errorf("DE: %+v", permit)
	}
}

func TestAnAccountFaultStopsTheCountriesThatShareIt(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	p := f.view()
	p.calls("DE", 1, Attempt{Result: AccountFault})
	p.await("*", health.Open, 1)
	if permit := p.Check("vonage", "GB"); permit.Allowed || permit.Reason != reasonAccount {
		t.Errorf("GB: %+v", permit)
	}
	p.calls("NG", 1, Attempt{Result: AccountFault, OwnCredentials: true})
	p.await("NG", health.Open, 1)
	f.wantHistory("*", "1:account")
	f.wantHistory("DE", "")
}

func TestThrottlingPausesTheAccountInEveryFuser(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	a, b := f.view(), f.view()
	b.settle()
	a.calls("NG", 20, Attempt{Result: Throttled, OwnCredentials: true, RetryAfter: 50 * time.Millisecond})
	a.calls("DE", 20, Attempt{Result: Throttled, RetryAfter: 10 * time.Minute})
	if permit := a.Check("vonage", "GB"); permit.Allowed || permit.Reason != ReasonThrottled || time.Until(permit.RetryAt) < 9*time.Minute {
		t.Errorf("GB: %+v", permit)
	}
	bustest.Eventually(t, "the other fuser to pause", func() bool { return b.Check("vonage", "GB").Reason == ReasonThrottled })
	bustest.Eventually(t, "the other account's pause to end", func() bool { return a.Check("vonage", "NG").Allowed })
	a.settle()
	if got := storedRecords[records.Transition](f, records.TypeTransition); len(got) > 0 {
		t.Errorf("throttling moved a breaker: %+v", got)
	}
}

func TestOutcomesShareAMessageForAWhileAndProbesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := NewView(Deps{Config: config.NewLive(breakerstest.Config(t, breakerstest.Never)), Metrics: prometheus.NewRegistry()})
		want := func(sizes ...int) {
			t.Helper()
			synctest.Wait()
			var got []int
			for len(v.outbox) > 0 {
				if msg := <-v.outbox; msg.Subject == subjectReports {
					report, err := decodeReport(msg.Data)
					if err != nil {
						t.Fatal(err)
					}
					got = append(got, len(report.Observations))
				}
			}
			if !slices.Equal(got, sizes) {
				t.Errorf("the messages have %v outcomes, want %v", got, sizes)
			}
		}
		call := Attempt{Permit: v.Check("vonage", "DE"), Result: Good}
		for range 2 {
			v.Report(1, call)
			time.Sleep(shareFor - time.Nanosecond)
			v.Report(1, call, call)
			want()
			time.Sleep(time.Nanosecond)
			want(3)
		}

		probe := call
		probe.Permit.Lease = 1
		v.Report(1, call, call)
		v.Report(1, probe)
		want(2, 1)

		for range maxShared + 1 {
			v.Report(1, call)
		}
		want(maxShared)
		time.Sleep(shareFor)
		want(1)
	})
}

func TestAViewThatStopsSendsWhatItHas(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	stopping, other := f.view(), f.view()
	stopping.settle()
	stopping.calls("DE", 10, failed)
	stopping.stop()
	other.await("DE", health.Open, 1)
}

func TestReportNeverBlocks(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	p := f.view()
	p.stop()
	for range outboxSize + 7 {
		p.calls("DE", 1, good)
		p.flushReport()
	}
	if got := p.metric("fuseline_outcomes_dropped_total"); got != 7 {
		t.Errorf("%v were dropped", got)
	}
}

func TestNoStateIsExportedBeforeItIsKnown(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	v := NewView(f.deps())
	if n := testutil.CollectAndCount(v.metrics, "fuseline_breaker_state"); n != 0 {
		t.Errorf("%d states are exported before Prepare", n)
	}
	f.must(v.Prepare(t.Context()))
	if n := testutil.CollectAndCount(v.metrics, "fuseline_breaker_state"); n != 1 {
		t.Errorf("%d states are exported after Prepare, want 1", n)
	}
}

package stories_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// wantEndedUnheard checks that the operator was told of one German verification
// that gave up on a provider. The audit log counts them by the minute.
func wantEndedUnheard(s *testbed.Service, provider string) {
	s.T.Helper()
	time.Sleep(70 * time.Second)
	wantAlert(s, "unheard/"+provider, "1 verification ", "DE")
	type count struct {
		Tenant, Provider, Country string
		Count                     int
	}
	if got, want := audited[count](s, "verification.unheard"), []count{{"acme", provider, "DE", 1}}; !slices.Equal(got, want) {
		s.T.Errorf("the audit log counts %+v, want %+v", got, want)
	}
}

func TestACallThatTimesOutIsFollowedUp(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		for id, phone := range map[string]string{"swapped": swappedVonage, "clean": clean} {
			s.Sim.Set(sim.Vonage, sim.All, taking(6*time.Second))
			verify(s, streams.Request{ID: id, Phone: phone}, allowed)
			s.Sim.Set(sim.Vonage, sim.All, fast)
			time.Sleep(30 * time.Second)
		}
		wantRevisions(s, "swapped", allowed, deniedLate)
		wantRevisions(s, "clean", allowed)
		wantCalls(s, 2, 4, 2)
		if fired := alerts(s, "firing", ""); len(fired) > 0 {
			s.T.Errorf("everyone was heard, and these alerts fired: %+v", fired)
		}
	})
}

func TestAStragglersVetoOutlivesItsFuser(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, taking(2800*time.Millisecond))
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage}, allowed)
		time.Sleep(100 * time.Millisecond)
		s.KillFuser()
		s.StartFuser()
		time.Sleep(30 * time.Second)
		wantRevisions(s, "swapped", allowed, deniedLate)
		wantCalls(s, 1, 2, 1)
	})
}

func TestAFollowUpWaitsOutABreakerAndACrashAndStillSeesTheSwap(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		orderBreaker(s, "open", sim.Vonage)
		// By the time that Vonage is asked, the swap is more than 24 hours old.
		s.Sim.SetNumber(german(1), sim.Number{SwappedAt: time.Now().Add(-24*time.Hour + 10*time.Second), SeenBy: []string{sim.Vonage}})
		verify(s, streams.Request{ID: "swapped", Phone: german(1)}, allowed)
		time.Sleep(time.Minute)
		s.KillFuser()
		s.StartFuser()
		time.Sleep(time.Minute)
		wantCalls(s, 1, 0, 1)

		orderBreaker(s, "release", sim.Vonage) // with no live traffic, the follow-up must probe
		time.Sleep(30 * time.Second)
		wantRevisions(s, "swapped", allowed, deniedLate)
		wantCalls(s, 1, 1, 1)
	})
}

func TestAFollowUpEndsUnheardAfterThreeCalls(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, down)
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage}, allowed)
		time.Sleep(20 * time.Second)
		wantEndedUnheard(s, sim.Vonage)
		wantRevisions(s, "swapped", allowed)
		wantCalls(s, 1, 4, 1)
	})
}

func TestAFollowUpEndsUnheardAfterOneRefusal(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{RefusePackages: []string{"sim_swap"}})
		verify(s, streams.Request{ID: "clean", Phone: clean}, allowed)
		time.Sleep(10 * time.Second)
		wantEndedUnheard(s, sim.Twilio)
		wantCalls(s, 2, 1, 1)
	})
}

// An hour of the idle service costs over ten seconds of CPU, so follow_up is short here.
func TestAFollowUpEndsUnheardWhenItsTimeIsUp(t *testing.T) {
	testbed.Simulate(t, "features: {default: {follow_up: 30s}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		orderBreaker(s, "open", sim.Vonage)
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage}, allowed)
		time.Sleep(35 * time.Second)
		orderBreaker(s, "reset", sim.Vonage)
		wantEndedUnheard(s, sim.Vonage)
		wantCalls(s, 1, 0, 1)
	})
}

// Without a date, Twilio speaks only of the last 24 hours, and the follow-ups must look further back.
func TestAProviderThatCannotLookFarEnoughBringsOnlyBadNews(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.SetNumber(german(1), sim.Number{SwappedAgo: time.Hour, Undated: true, SeenBy: []string{sim.Twilio}})
		s.Sim.SetNumber(german(2), sim.Number{Undated: true, SeenBy: []string{sim.Twilio}})
		orderBreaker(s, "open", sim.Twilio)
		verify(s, streams.Request{ID: "swapped", Phone: german(1)}, allowed)
		verify(s, streams.Request{ID: "unproven", Phone: german(2)}, allowed)
		time.Sleep(90 * time.Second)
		orderBreaker(s, "reset", sim.Twilio)
		time.Sleep(10 * time.Second)
		wantEndedUnheard(s, sim.Twilio)
		wantRevisions(s, "swapped", allowed, deniedLate)
		wantRevisions(s, "unproven", allowed)
		wantCalls(s, 2, 2, 2)
	})
}

func TestOnLateVetoRevokesOnlyWhatWasAllowed(t *testing.T) {
	testbed.Simulate(t, "features: {login: {on_late_veto: revoke}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, taking(2800*time.Millisecond))
		verify(s, streams.Request{ID: "overturned", Phone: swappedVonage, Feature: "login"}, allowed)
		verify(s, streams.Request{ID: "denied", Phone: swapped, Feature: "login"}, denied)
		verify(s, streams.Request{ID: "clean", Phone: clean, Feature: "login"}, allowed)
		verify(s, streams.Request{ID: "other-feature", Phone: "+447400" + sim.EndSwappedVonage}, allowed)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "overturned", allowed, deniedLate)
		wantRevisions(s, "other-feature", allowed, deniedLate)
		if got := testbed.Events[streams.Revocation](s, "revocation.accepted"); len(got) != 1 || got[0].Phone != swappedVonage {
			s.T.Errorf("the revocations are %+v", got)
		}
	})
}

// A caller cannot revoke a test number, which no numbering plan has. A late veto must.
func TestALateVetoRevokesATestNumber(t *testing.T) {
	const testNumber = "+990123400"
	testbed.Simulate(t, `
providers: {vonage: {sandbox: true}}
features: {login: {on_late_veto: revoke, posture: open, swap_window: 720h}}`, func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, taking(2800*time.Millisecond))
		if v := s.Verify(streams.Request{ID: "overturned", Phone: testNumber, Feature: "login"}); v.Decision != "allow" {
			s.T.Fatalf("the first verdict is %+v", v)
		}
		time.Sleep(10 * time.Second)
		if got := testbed.Events[streams.Revocation](s, "revocation.accepted"); len(got) != 1 || got[0].Phone != testNumber {
			s.T.Errorf("the revocations are %+v", got)
		}
	})
}

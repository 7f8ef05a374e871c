package stories_test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// withOperator adds a CAMARA operator that wants CIBA.
const withOperator = `
providers:
  camara:
    type: camara_sim_swap
    base_url: $SIM
    weight: 0.35
    credentials: {grant: ciba, authorize_url: $SIM/oauth2/bc-authorize, token_url: $SIM/oauth2/token, client_id: sim-client, secret: sim-secret}
`

// authorizing has the operator keep each request pending for so long, and the other providers answer fast.
func authorizing(s *testbed.Service, after time.Duration) {
	s.Sim.Set(sim.All, sim.All, fast)
	s.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{Latency: 100 * time.Millisecond, AuthorizeAfter: after})
}

// swappedAtOperator gives the i-th of many numbers whose swap only the operator sees.
func swappedAtOperator(s *testbed.Service, i int) string {
	s.Sim.SetNumber(german(i), sim.Number{SwappedAgo: time.Hour, SeenBy: []string{sim.CAMARA}})
	return german(i)
}

func wantLogins(s *testbed.Service, phone string, logins, lookups int) {
	s.T.Helper()
	if got, asked := s.Sim.Logins(phone), s.Sim.CallsAbout(sim.CAMARA, phone); got != logins || asked != lookups {
		s.T.Errorf("%s had %d logins and %d lookups, want %d and %d", phone, got, asked, logins, lookups)
	}
}

func wantNoTrouble(s *testbed.Service) {
	s.T.Helper()
	if moved, fired := transitions(s), alerts(s, "firing", ""); len(moved)+len(fired) > 0 {
		s.T.Errorf("breakers moved: %+v; alerts fired: %+v", moved, fired)
	}
}

func TestPollingEndsInTimeOrAsALateAnswer(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		authorizing(s, 0)
		verify(s, streams.Request{ID: "at-once", Phone: swappedAtOperator(s, 1)}, denied)
		if v := verify(s, streams.Request{ID: "foreign", Phone: "+4915123" + sim.EndOtherOperator}, allowed); signal(v, sim.CAMARA).Reason != "no_data" {
			s.T.Errorf("another operator's subscriber gave %+v", signal(v, sim.CAMARA))
		}
		wantUnheard(s, "foreign")

		// This is longer than the deadline, slow_p95 and the timeout. Polling too soon would never end.
		s.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{AuthorizeAfter: 10 * time.Second, SlowDown: true})
		verify(s, streams.Request{ID: "late", Phone: swappedAtOperator(s, 2)}, allowed)
		wantUnheard(s, "late", sim.CAMARA)
		time.Sleep(13 * time.Second)
		wantRevisions(s, "late", allowed, deniedLate)
		wantLogins(s, german(2), 1, 1)
		wantNoTrouble(s)
	})
}

func TestASlowOperatorMissesNoSwapAndOpensNoBreaker(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		slowCarriers(s, 0.6)
		s.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{Latency: 500 * time.Millisecond, Sigma: 1, AuthorizeAfter: 3 * time.Second})
		const count = 100
		traffic(s, count, 100*time.Millisecond, func(i int) streams.Request {
			return streams.Request{ID: strconv.Itoa(i), Phone: swappedAtOperator(s, i)}
		})
		time.Sleep(2 * time.Minute) // some round trips time out, and are followed up
		for i := range count {
			if v := s.Lookup(strconv.Itoa(i)).Verdict(); gist(v) != deniedLate {
				s.T.Errorf("request %d ended as %q", i, gist(v))
			}
		}
		wantNoTrouble(s)
	})
}

func TestPausesHoldNoSeat(t *testing.T) {
	testbed.Simulate(t, withOperator+"    max_concurrent: 2\n", func(s *testbed.Service) {
		authorizing(s, 5*time.Second)
		// Six are polling at any time.
		traffic(s, 10, time.Second, func(i int) streams.Request {
			return streams.Request{ID: strconv.Itoa(i), Phone: swappedAtOperator(s, i)}
		})
		time.Sleep(7 * time.Second)
		for i := range 10 {
			wantRevisions(s, strconv.Itoa(i), allowed, deniedLate)
			wantLogins(s, german(i), 1, 1)
		}
	})
}

func TestOverloadOfAnOperatorIsRefusedAtTheDoor(t *testing.T) {
	// Each limit lets the operator serve 3.3 lookups a second. A lookup is three
	// calls, so the slow operator leaves 400 ms of the deadline.
	for _, c := range []struct {
		limit    string
		latency  time.Duration
		mostThin int
	}{
		{"rate: 3.3", 100 * time.Millisecond, 0},
		{"rate: 3.3", 500 * time.Millisecond, 3},
		{"max_concurrent: 1", 100 * time.Millisecond, 0},
		{"max_concurrent: 5", 500 * time.Millisecond, 3},
	} {
		t.Run(c.limit+" "+c.latency.String(), func(t *testing.T) {
			testbed.Simulate(t, withOperator+"    "+c.limit+"\n", func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				s.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{Latency: c.latency})
				// A flood's first requests are let in by their first calls alone.
				f := offer(s, 7, 15*time.Second, func(i int) (string, streams.Request) {
					if i < 7*5 {
						return "first", streams.Request{Phone: german(i)}
					}
					return germans(i)
				})[""]
				if f.sent-f.shed < 30 || f.thin > c.mostThin {
					s.T.Errorf("%+v, want 33 whole verdicts", f)
				}
			})
		})
	}
}

func TestPollingOutlivesItsFuser(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		for i, c := range []struct {
			pending time.Duration
			end     func()
			logins  int
		}{
			{time.Minute, s.KillFuser, 2},
			{5 * time.Second, s.StopFuser, 1}, // a stopping fuser polls on for a while
			{time.Minute, s.StopFuser, 2},
		} {
			id := strconv.Itoa(i)
			authorizing(s, c.pending)
			verify(s, streams.Request{ID: id, Phone: swappedAtOperator(s, i)}, allowed)
			began := time.Now()
			if c.end(); time.Since(began) > 21*time.Second {
				s.T.Errorf("the fuser took %s to stop", time.Since(began))
			}
			authorizing(s, 3*time.Second) // so that the follow-up has to poll too
			s.StartFuser()
			time.Sleep(15 * time.Second)
			wantRevisions(s, id, allowed, deniedLate)
			wantLogins(s, german(i), c.logins, 1)
		}
	})
}

func TestAnExpiredLoginIsFollowedUpAndNoSwapAgesOut(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		// Both swaps are over 24 hours old by the time that the operator is asked.
		for i, pending := range []time.Duration{time.Hour, 90 * time.Second} {
			authorizing(s, pending)
			s.Sim.SetNumber(german(i), sim.Number{SwappedAt: time.Now().Add(-24*time.Hour + 70*time.Second), SeenBy: []string{sim.CAMARA}})
			verify(s, streams.Request{ID: strconv.Itoa(i), Phone: german(i)}, allowed)
		}
		authorizing(s, 0)
		time.Sleep(125 * time.Second)
		for i, logins := range []int{2, 1} {
			wantRevisions(s, strconv.Itoa(i), allowed, deniedLate)
			wantLogins(s, german(i), logins, 1)
		}
	})
}

func TestAccessDeniedIsReportedAndNeverRetried(t *testing.T) {
	testbed.Simulate(t, withOperator+"features: {payout: {posture: closed, require_all: [sim_swap]}}", func(s *testbed.Service) {
		authorizing(s, 3*time.Second)
		for i := range 2 {
			s.Sim.SetNumber(german(i), sim.Number{NoConsent: true})
		}
		verify(s, streams.Request{ID: "followed-up", Phone: german(0)}, allowed)
		// Twilio's return makes the recheck ask every provider again.
		s.Sim.Set(sim.Twilio, sim.All, down)
		verify(s, streams.Request{ID: "held", Phone: german(1), Feature: "payout"}, held)
		s.Sim.Set(sim.Twilio, sim.All, fast)
		time.Sleep(5 * time.Second)
		wantEndedUnheard(s, sim.CAMARA)
		wantRevisions(s, "held", held)
		wantLogins(s, german(0), 1, 0)
		wantLogins(s, german(1), 1, 0)
		if fired := alerts(s, "firing", "package_refused/camara"); len(fired) > 0 {
			s.T.Errorf("a subscriber's refusal was taken for the account's: %+v", fired)
		}
		if moved := transitions(s); len(moved) > 0 {
			s.T.Errorf("breakers moved: %+v", moved)
		}
	})
}

func TestAProbeMayPollForLongerThanTheTimeout(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		authorizing(s, 9*time.Second)
		verify(s, streams.Request{ID: "0", Phone: swappedAtOperator(s, 0)}, allowed)
		orderBreaker(s, "open", sim.CAMARA) // in mid-poll
		verify(s, streams.Request{ID: "1", Phone: swappedAtOperator(s, 1)}, allowed)
		time.Sleep(10 * time.Second)
		wantLogins(s, german(0), 1, 0)

		orderBreaker(s, "release", sim.CAMARA)
		time.Sleep(30 * time.Second)
		wantRevisions(s, "0", allowed, deniedLate)
		wantRevisions(s, "1", allowed, deniedLate)
		if moved := transitions(s); len(moved) != 3 || moved[2].To != "closed" {
			s.T.Errorf("the breaker's moves were %+v", moved)
		}
	})
}

func TestPollingWaitsOutAPauseOfTheAccount(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		authorizing(s, 3*time.Second)
		verify(s, streams.Request{ID: "polling", Phone: swappedAtOperator(s, 0)}, allowed)
		s.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{Throttle: true, RetryAfter: 5 * time.Second})
		verify(s, streams.Request{ID: "throttled", Phone: swappedAtOperator(s, 1)}, allowed)
		authorizing(s, 0)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "polling", allowed, deniedLate)
		wantRevisions(s, "throttled", allowed, deniedLate)
		wantLogins(s, german(0), 1, 1)
	})
}

func TestOnlyASandboxIsAskedAboutTestNumbers(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		wantRefused := func(feature string) {
			if resp := s.Post("/v1/verifications", streams.Request{Phone: "+990123400", Feature: feature}); resp.Status != http.StatusBadRequest {
				s.T.Errorf("with no sandbox, a test number got %s", resp)
			}
		}
		wantRefused("default")
		s.Reload(`
providers: {vonage: {sandbox: true, fallback: hlr}}
features: {month: {swap_window: 720h}, live: {providers: [twilio, hlr]}}`)
		wantRefused("live")
		verify(s, streams.Request{ID: "day", Phone: "+990 123400"}, allowed)
		verify(s, streams.Request{ID: "month", Phone: "+990123400", Feature: "month"}, denied)
		s.Sim.Set(sim.Vonage, sim.All, down)
		s.Verify(streams.Request{ID: "outage", Phone: "+990123411"})
		wantCalls(s, 0, 3, 0)
	})
}

func TestLandlinesOpenNoBreaker(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for _, v := range traffic(s, 20, time.Second, func(i int) streams.Request {
			s.Sim.SetNumber(german(i), sim.Number{Landline: true})
			return streams.Request{ID: strconv.Itoa(i), Phone: german(i)}
		}) {
			if vonage := signal(v, sim.Vonage); vonage.Source != "live" || len(v.Unheard) > 0 || v.LineType != "landline" {
				s.T.Fatalf("a landline gave %+v", v)
			}
		}
		wantNoTrouble(s)
	})
}

package stories_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const backtestPrices = `
currency: EUR
providers:
  hlr: {price: 0.01}
  twilio: {prices: {sim_swap: 0.05, call_forwarding: 0.02, reassigned_number: 0.03}}
  vonage: {price: 0.07}`

// policyOf rewrites the config file, which the service reads only when it is told to.
func policyOf(s *testbed.Service, overlays ...string) *backtest.Policy {
	s.T.Helper()
	s.Configure(append([]string{backtestPrices}, overlays...)...)
	cfg, err := config.Load(s.ConfigPath, vendors.Types())
	if err != nil {
		s.T.Fatal(err)
	}
	return backtest.PolicyOf(cfg)
}

func backTest(s *testbed.Service, req backtest.Request) (r backtest.Result) {
	s.T.Helper()
	if resp := s.Admin(http.MethodPost, backtest.Path, req); resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &r) != nil {
		s.T.Fatalf("the back-test gave %s", resp)
	}
	return r
}

// sent is one request of some traffic, and a period that holds no other.
type sent struct {
	streams.Verdict
	period backtest.Request
	cost   money.Amount
}

// requestGap is the same whatever a verdict takes. The rules' windows end half a second
// before a request, where no config has a verdict.
const requestGap = 5 * time.Second

// sendUnevenTraffic is the same every time, but for its numbers' prefix. Each request
// meets latencies and faults of its own, and a few meet an open breaker.
func sendUnevenTraffic(s *testbed.Service, prefix string) (all []sent) {
	ends := []string{
		"000001", "000001", "000001", "000002", "000003", "000004", "000005", sim.EndSwappedVonage, sim.EndSwappedVonage, sim.EndSwapped,
		sim.EndSwappedOld, sim.EndSwappedNoDate, sim.EndForwarding, sim.EndVoIP, sim.EndNoData, sim.EndReassigned,
	}
	dice := rand.New(rand.NewPCG(1, 2))
	for i := range 64 {
		if action := map[int]string{30: "open", 36: "reset"}[i]; action != "" {
			want(s, s.Admin(http.MethodPost, "/admin/v1/breakers/"+action, `{"provider": "twilio", "country": "DE", "reason": "outage"}`), http.StatusOK)
			time.Sleep(requestGap)
		}
		for j, provider := range []string{sim.Twilio, sim.HLR, sim.Vonage} {
			latency := min([]float64{300, 500, 800}[j]*math.Exp(0.8*dice.NormFloat64()), 2900)
			b := sim.Behaviour{Latency: time.Duration(latency) * time.Millisecond}
			if dice.IntN(12) == 0 {
				b.ErrorStatus = http.StatusServiceUnavailable
			}
			s.Sim.Set(provider, sim.All, b)
		}
		r := streams.Request{
			ID: fmt.Sprint(prefix[1:], "-", i), Phone: prefix + ends[i%len(ends)], Feature: []string{"", "payout", ""}[i%3],
			Account: fmt.Sprint("user-", dice.IntN(4)), Metadata: fmt.Appendf(nil, `{"amount": %d}`, dice.IntN(2000)),
		}
		switch dice.IntN(8) {
		case 0:
			r.DeadlineMS = []int64{700, 4000}[i%2]
		case 1:
			r.LastVerifiedAt = "1999-01-01"
		case 2, 3:
			r.Phone, r.Feature = prefix+"000009", "login"
		}
		began := time.Now()
		v := s.Verify(r)
		if outcome := map[int]string{17: "fraud", 19: "fraud", 20: "genuine", 21: "fraud"}[i]; outcome != "" {
			s.Post("/v1/verifications/"+r.ID+"/feedback", streams.Feedback{Outcome: outcome})
		}
		for _, provider := range []string{sim.Twilio, sim.HLR, sim.Vonage} {
			s.Sim.Set(provider, sim.All, fast)
		}
		time.Sleep(time.Until(began.Add(requestGap)))
		from := began.Add(-time.Second / 2)
		all = append(all, sent{Verdict: v, period: backtest.Request{From: from.Format(time.RFC3339Nano), To: from.Add(requestGap).Format(time.RFC3339Nano)}})
	}
	time.Sleep(30 * time.Second)
	var ids []string
	for _, request := range all {
		ids = append(ids, request.ID)
	}
	for i, kept := range s.Archived("acme", ids...) {
		all[i].cost = kept.Cost().Total()
	}
	return all
}

func TestABacktestAgreesWithTheServiceItself(t *testing.T) {
	const login = "\n  login: {reuse_for: 17s, max_stale: 1h, follow_up: 0s, stages: [], rules: [], packages: {}}"
	configs := []string{`
features:
  payout: {posture: closed, require_all: [sim_swap]}` + login, `
tenants: {acme: {lists: {blocked: {numbers: ["+4915120000004", "+4915121000004", "+4915122000004"]}}}}
features:
  default:
    stages: [[hlr], [twilio], [vonage]]
    rules:
      - {name: blocked, when: "listed('blocked') || reported_fraud", decision: deny}
      - {name: big, when: "swapped_within('7d') && metadata.amount > 500", decision: step_up}
      - {name: shared, when: "accounts_within('100500ms') > 2 || checks_within('20500ms') > 2", decision: step_up}
  payout: {posture: closed}` + login, `
providers: {vonage: {price: 0.04, weight: 0.6}}
features:
  default: {deadline: 1500ms, min_trust: 0.8, veto: {voip: step_up}, packages: {twilio: [sim_swap, line_type_intelligence]}}
  payout: {swap_window: 7d, posture: open}` + login}

	testbed.Simulate(t, backtestPrices, func(s *testbed.Service) {
		traffic := make([][]sent, len(configs))
		// Only the first config buys every answer. foreseen has each request's own back-test.
		trials := []struct {
			from, to, leastChanged, mostUnknowable int
			foreseen                               []backtest.Result
		}{{0, 1, 5, 20, nil}, {0, 2, 5, 20, nil}, {1, 0, 1, 48, nil}}
		var paid spend.Usage
		for i := range configs {
			s.Reload(backtestPrices, configs[i])
			traffic[i] = sendUnevenTraffic(s, fmt.Sprint("+491512", i))
			before := paid.Total.Cost
			_ = json.Unmarshal(s.Admin(http.MethodGet, spend.Path, nil).Body, &paid)
			same := backTest(s, backtest.Request{From: traffic[i][0].period.From, Policy: policyOf(s, configs[i])})
			if cost := paid.Total.Cost - before; same.Verdicts != len(traffic[i]) || same.Changed+same.Unknowable+same.MissedLateVetoes.Count != 0 ||
				cost == 0 || same.Cost.Then != cost || same.Cost.Now != cost {
				s.T.Errorf("config %d, unchanged, cost %v and gives %+v", i, cost, same)
			}
			for j := range trials {
				if trial := &trials[j]; trial.from == i {
					policy := policyOf(s, configs[trial.to])
					for _, request := range traffic[i] {
						request.period.Policy = policy
						trial.foreseen = append(trial.foreseen, backTest(s, request.period))
					}
				}
			}
		}

		for _, trial := range trials {
			changed, unknowable := 0, 0
			for n, r := range trial.foreseen {
				then, now := traffic[trial.from][n], traffic[trial.to][n]
				if r.Verdicts != 1 || r.WhyUnknowable[backtest.NotReproduced] > 0 {
					s.T.Errorf("%s under config %d gives %+v", then.ID, trial.to, r)
				}
				if unknowable += r.Unknowable; r.Unknowable > 0 {
					continue
				}
				decision := then.Decision
				if changed += r.Changed; r.Changed > 0 {
					decision = r.Changes[0].To
				}
				if decision != now.Decision {
					s.T.Errorf("%s was to be %s under config %d, and was %s: %s, rules %v, unheard %v",
						then.ID, decision, trial.to, now.Decision, now.Status, now.Rules, now.Unheard)
				}
				// What follows an outage is only estimated.
				if !then.Degraded && !now.Degraded && r.Cost.Now != now.cost {
					s.T.Errorf("%s was to cost %v under config %d, and cost %v", then.ID, r.Cost.Now, trial.to, now.cost)
				}
			}
			s.T.Logf("from config %d to %d: %d changed, %d unknowable", trial.from, trial.to, changed, unknowable)
			if changed < trial.leastChanged || unknowable > trial.mostUnknowable {
				s.T.Errorf("from config %d to %d, %d changed and %d are unknowable", trial.from, trial.to, changed, unknowable)
			}
		}
	})
}

func TestABacktestCountsFraudMissedSwapsAndNobodyWhoWasErased(t *testing.T) {
	testbed.Simulate(t, backtestPrices, func(s *testbed.Service) {
		for i, outcome := range []string{"fraud", "fraud", "genuine", ""} {
			s.Verify(streams.Request{ID: fmt.Sprint("big-", i), Phone: german(i), Metadata: json.RawMessage(`{"amount": 5000}`)})
			if outcome != "" {
				s.Post(fmt.Sprintf("/v1/verifications/big-%d/feedback", i), streams.Feedback{Outcome: outcome})
			}
		}
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 2500 * time.Millisecond})
		s.Verify(streams.Request{ID: "late", Phone: "+4915123" + sim.EndSwappedVonage, Metadata: json.RawMessage(`{"amount": 5}`)})
		s.Await("late", 2)
		s.Verify(streams.Request{ID: "slow", Phone: german(9), Metadata: json.RawMessage(`{"amount": 5}`)})
		time.Sleep(10 * time.Second)

		wantResult := func(req backtest.Request, want string) {
			s.T.Helper()
			r := backTest(s, req)
			got := fmt.Sprint(r.Verdicts, " verdicts, ", r.WhyUnknowable, ", ", r.MissedLateVetoes.Count, " missed, ", r.Cost.Then, " to ", r.Cost.Now)
			for _, c := range r.Changes {
				got += fmt.Sprintf("; %s to %s: %d, %d fraud, %d genuine, newest %s", c.From, c.To, c.Count, c.Fraud, c.Genuine, c.Examples[0].ID)
			}
			if got != want {
				s.T.Errorf("the back-test gives\n%s, want\n%s", got, want)
			}
		}
		staged := policyOf(s, `features: {default: {stages: [[hlr, twilio]], rules: [{name: big, when: "metadata.amount > 1000", decision: deny}]}}`)
		wantResult(backtest.Request{Policy: staged}, "6 verdicts, map[], 1 missed, 0.9 to 0.16; allow to deny: 4, 2 fraud, 1 genuine, newest big-3")
		wantResult(backtest.Request{Policy: policyOf(s, "features: {default: {deadline: 4s}}")},
			"6 verdicts, map[not_kept:1], 0 missed, 0.9 to 0.9; allow to deny: 1, 0 fraud, 0 genuine, newest late")
		wantResult(backtest.Request{Policy: policyOf(s, "providers: {twilio: {packages: [sim_swap, call_forwarding, line_status]}}")},
			"6 verdicts, map[not_bought:6], 0 missed, 0.9 to 0.9")
		wantResult(backtest.Request{Policy: staged, Tenant: "globex"}, "0 verdicts, map[], 0 missed, 0 to 0")

		for _, i := range []int{0, 3} {
			want(s, s.Admin(http.MethodPost, "/admin/v1/history/erase", fmt.Sprintf(`{"phone": %q, "reason": "asked"}`, german(i))), http.StatusOK)
		}
		wantResult(backtest.Request{Policy: staged}, "4 verdicts, map[], 1 missed, 0.6 to 0.16; allow to deny: 2, 1 fraud, 1 genuine, newest big-2")

		for body, fault := range map[string]string{
			`{"tenant": "acne"}`: "neither config", `{"from": "soon"}`: "from", `{"config": "x"}`: "JSON object", `{} {}`: "JSON object",
			`{"policy": {}}`: "no features", `{"policy": {"features": {"default": {}}}}`: "needs a deadline",
		} {
			if resp := s.Admin(http.MethodPost, backtest.Path, body); resp.Status != http.StatusBadRequest || !strings.Contains(string(resp.Body), fault) {
				s.T.Errorf("%s gave %s", body, resp)
			}
		}
		want(s, s.Send(http.MethodPost, s.AdminURL+backtest.Path, testbed.ViewerToken, `{}`), http.StatusForbidden)
		text, _ := json.Marshal(staged)
		for _, private := range []string{sim.Secret, sim.Key, testbed.Key, testbed.OperatorToken, "PRIVATE KEY", s.SimURL} {
			if strings.Contains(string(text), private) {
				s.T.Errorf("the policy holds %s", private)
			}
		}
	})
}

func TestABacktestGuessesNoDateThatWasNotBought(t *testing.T) {
	testbed.Simulate(t, withOperator, func(s *testbed.Service) {
		s.Reload(withOperator, "features: {default: {providers: [camara]}}")
		authorizing(s, 0)
		verify(s, streams.Request{Phone: german(1)}, allowed)
		const week = `features: {default: {providers: [camara], rules: [{name: week, when: "swapped_within('7d')", decision: deny}], packages: {camara: [%s]}}}`
		for bought, want := range map[string]string{"check": "1 changed, map[]", "retrieve_date": "0 changed, map[not_bought:1]"} {
			r := backTest(s, backtest.Request{Policy: policyOf(s, withOperator, fmt.Sprintf(week, bought))})
			if got := fmt.Sprint(r.Changed, " changed, ", r.WhyUnknowable); got != want {
				s.T.Errorf("with %s it gives %s, want %s", bought, got, want)
			}
		}
	})
}

func TestABacktestBlamesNoConfigForHistoryThatDidNotAnswer(t *testing.T) {
	const rule = `features: {default: {rules: [{name: burst, when: "checks_within('10m') > 4", decision: deny}]}}`
	testbed.SimulateFleet(t, rule, func(s *testbed.Service) {
		wantRuling(s, s.Verify(streams.Request{Phone: german(1)}), "insufficient_signal step_up [] [burst]")
		want(s, s.Admin(http.MethodPost, backtest.Path, `{}`), http.StatusNotFound)
		a := s.StartArchivist(s.T.TempDir())
		s.Eventually("the archivist", a.Ready)
		var r backtest.Result
		resp := a.Admin(http.MethodPost, backtest.Path, `{}`)
		if json.Unmarshal(resp.Body, &r) != nil || r.Changed != 0 || r.WhyUnknowable[backtest.NotReproduced] != 1 {
			s.T.Errorf("the back-test gave %s", resp)
		}
	})
}

func TestABacktestTakesNoSettlementForAFirstDecision(t *testing.T) {
	const review = `features: {default: {rules: [{name: review, when: "true", decision: hold}]}}`
	testbed.Simulate(t, review+"\ntenants: {acme: {retention: 2s}}", func(s *testbed.Service) {
		wantRuling(s, s.Verify(streams.Request{ID: "held", Phone: german(1)}), "flagged hold [review] []")
		s.Eventually("the first revision to expire", func() bool { return backTest(s, backtest.Request{}).Verdicts == 0 })
		want(s, allowHold(s, "held", 1), http.StatusOK)
		if r := backTest(s, backtest.Request{}); r.Verdicts != 0 {
			s.T.Errorf("the back-test gave %+v", r)
		}
	})
}

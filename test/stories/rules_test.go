package stories_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// wantRuling compares a verdict's status, decision, rules that held and undecided rules.
func wantRuling(s *testbed.Service, v streams.Verdict, want string) {
	s.T.Helper()
	if got := fmt.Sprint(v.Status, " ", v.Decision, " ", v.Rules, " ", v.UndecidedRules); got != want {
		s.T.Errorf("%s is %s, want %s", v.ID, got, want)
	}
}

func TestRulesDecideAndAreNamed(t *testing.T) {
	testbed.Simulate(t, `
features:
  default:
    rules:
      - {name: big-payout, when: "swapped_within('7d') && metadata.amount > 1000", decision: step_up}
      - {name: abroad, when: "country != 'DE'", decision: none}`, func(s *testbed.Service) {
		old := "+4915123" + sim.EndSwappedOld
		for _, c := range [][4]string{
			{"big", old, `{"amount": 1001}`, "flagged step_up [big-payout] []"},
			{"small", old, `{"amount": 1000}`, "ok allow [] []"},
			{"no-amount", old, `{}`, "insufficient_signal step_up [] [big-payout]"},
			{"no-amount-and-no-swap", german(1), `{}`, "ok allow [] []"},
			{"swapped", "+4915123" + sim.EndSwapped, `{"amount": 5000}`, "vetoed deny [big-payout] []"},
			{"on-trial", "+447400123456", `{}`, "ok allow [abroad] []"},
		} {
			wantRuling(s, s.Verify(streams.Request{ID: c[0], Phone: c[1], Metadata: json.RawMessage(c[2])}), c[3])
		}
		time.Sleep(time.Second)
		var logged []string
		for _, r := range audited[records.Verdict](s, records.TypeVerdict) {
			logged = append(logged, fmt.Sprint(r.ID, r.Rules, r.UndecidedRules))
		}
		slices.Sort(logged)
		if got, want := strings.Join(slices.Compact(logged), " "), "big[big-payout] [] no-amount[] [big-payout] on-trial[abroad] [] swapped[big-payout] []"; got != want {
			s.T.Errorf("the audit log has %s, want %s", got, want)
		}
		if want := `fuseline_rule_outcomes_total{feature="default",outcome="held",rule="abroad"} 1`; !strings.Contains(s.FuserMetrics(), want) {
			s.T.Errorf("the metrics lack %s", want)
		}

		var trial console.TrialResult
		resp := s.Admin(http.MethodPost, "/admin/v1/playground", console.Trial{Key: testbed.Key, Phone: old, Metadata: json.RawMessage(`{"amount": 2000}`)})
		if err := json.Unmarshal(resp.Body, &trial); err != nil || len(trial.Rules) < 2 || trial.Rules[1].Name != "Rule big-payout" || trial.Rules[1].Decision != "step_up" {
			s.T.Errorf("the console explains %s", resp)
		}
	})
}

func TestAListDeniesForNothingAndIsReadAgainOnReload(t *testing.T) {
	file := filepath.Join(t.TempDir(), "blocked.csv")
	block := func(number string) {
		if err := os.WriteFile(file, []byte("name,phone\nAnn,"+number+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	block(german(1))
	overlay := fmt.Sprintf(`
tenants: {acme: {lists: {blocked: {file: %q}}}}
features: {default: {rules: [{name: blocked, when: "listed('blocked')", decision: deny}]}}`, file)
	testbed.Simulate(t, overlay, func(s *testbed.Service) {
		v := s.Verify(streams.Request{ID: "listed", Phone: german(1)})
		wantRuling(s, v, "flagged deny [blocked] []")
		time.Sleep(10 * time.Second)
		wantCalls(s, 0, 0, 0)
		if reason := signal(v, sim.Twilio).Reason; reason != "not_needed" || v.Degraded || !v.Final {
			s.T.Errorf("the verdict is %+v", v)
		}
		wantRuling(s, s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: german(1)}).Verdict(), "ok allow [] []")

		block(german(2))
		s.Reload(overlay)
		wantRuling(s, s.Verify(streams.Request{ID: "unlisted", Phone: german(1)}), "ok allow [] []")
		wantRuling(s, s.Verify(streams.Request{ID: "newly-listed", Phone: german(2)}), "flagged deny [blocked] []")
		time.Sleep(time.Second)
		if told := s.Logs() + string(s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).Body); strings.Contains(told, german(0)[1:12]) {
			s.T.Error("a listed number is in a log")
		}
	})
}

const historyRules = `
features:
  default:
    rules:
      - {name: burst, when: "checks_within('10s') > 4", decision: deny}
      - {name: shared, when: "accounts_within('1h') > 2", decision: step_up}
      - {name: fraud, when: reported_fraud, decision: deny}
  login: {rules: []}`

func TestCountsIncludeTheCheckThatWasJustAnswered(t *testing.T) {
	testbed.Simulate(t, historyRules, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, sim.Behaviour{}) // so that the archivist's batch is still open at the next check
		for i, c := range [][2]string{
			{"ann", "ok allow [] []"}, {"bob", "ok allow [] []"}, {"ann", "ok allow [] []"},
			{"cem", "flagged step_up [shared] []"}, {"ann", "flagged deny [burst shared] []"},
		} {
			request := streams.Request{ID: fmt.Sprint(i), Phone: german(1), Account: c[0]}
			wantRuling(s, s.Verify(request), c[1])
			wantRuling(s, s.Verify(request), c[1]) // a repeat is no new check
		}
		wantCalls(s, 4, 4, 4)
		time.Sleep(11 * time.Second)
		wantRuling(s, s.Verify(streams.Request{ID: "later", Phone: german(1)}), "flagged step_up [shared] []")

		s.Verify(streams.Request{ID: "payout", Phone: german(2)})
		for _, c := range [][2]string{{"fraud", "flagged deny [fraud] []"}, {"genuine", "ok allow [] []"}} {
			s.Post("/v1/verifications/payout/feedback", streams.Feedback{Outcome: c[0]})
			wantRuling(s, s.Verify(streams.Request{ID: "after-" + c[0], Phone: german(2)}), c[1])
		}
	})
}

func TestFraudThatIsReportedBeforeTheVerdictCounts(t *testing.T) {
	testbed.Simulate(t, historyRules, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(time.Second))
		want(s, s.Submit(streams.Request{ID: "slow", Phone: german(1)}), http.StatusAccepted)
		want(s, s.Post("/v1/verifications/slow/feedback", streams.Feedback{Outcome: "fraud"}), http.StatusAccepted)
		s.Await("slow", 1)
		wantRuling(s, s.Verify(streams.Request{Phone: german(1)}), "flagged deny [fraud] []")
	})
}

func TestWithoutHistoryOnlyItsRulesAreUndecided(t *testing.T) {
	testbed.SimulateFleet(t, historyRules, func(s *testbed.Service) {
		const undecided = "insufficient_signal step_up [] [burst shared fraud]"
		wantRuling(s, s.Verify(streams.Request{ID: "no-archivist", Phone: german(1)}), undecided)
		a := s.StartArchivist(s.T.TempDir())
		s.Eventually("history to answer", func() bool { return s.Verify(streams.Request{Phone: german(2)}).UndecidedRules == nil })

		defer a.Freeze()()
		began := time.Now()
		wantRuling(s, s.Verify(streams.Request{Phone: german(3), Feature: "login"}), "ok allow [] []")
		if took := time.Since(began); took > 200*time.Millisecond {
			s.T.Errorf("a feature with no rules waited %v", took)
		}
		wantRuling(s, s.Verify(streams.Request{Phone: german(4)}), undecided)
	})
}

func TestARulesHoldOutlastsItsRecheck(t *testing.T) {
	testbed.Simulate(t, `
features:
  default:
    posture: closed
    rules: [{name: first-swap, when: "checks_within('1h') == 1 && swapped_within('7d')", decision: hold}]`, func(s *testbed.Service) {
		setSwapProviders(s, down)
		request := streams.Request{ID: "held", Phone: "+4915123" + sim.EndSwappedOld}
		wantRuling(s, s.Verify(request), "insufficient_signal hold [] [first-swap]")
		s.Verify(streams.Request{Phone: request.Phone}) // the hold goes by the count at its request
		s.Reload("features: {default: {posture: closed}}")
		setSwapProviders(s, fast)
		wantRuling(s, s.Await("held", 2), "flagged hold [first-swap] []")
		time.Sleep(10 * time.Second)
		if resp := s.Admin(http.MethodGet, "/admin/v1/holds", nil); !strings.Contains(string(resp.Body), `"rules":["first-swap"]`) {
			s.T.Errorf("the holds are %s", resp)
		}
		s.Admin(http.MethodPost, "/admin/v1/holds/settle", `{"tenant": "acme", "id": "held", "decision": "allow", "reason": "called"}`)
		time.Sleep(10 * time.Second)
		wantRuling(s, s.Lookup("held").Verdict(), "flagged allow [first-swap] []")
	})
}

func TestLaterStagesAreAskedOnlyWhenNeeded(t *testing.T) {
	testbed.Simulate(t, "features: {default: {stages: [[hlr], [twilio]]}, payout: {require_all: [sim_swap]}}", func(s *testbed.Service) {
		for provider, ms := range map[string]int{sim.Twilio: 300, sim.HLR: 500, sim.Vonage: 600} {
			s.Sim.Set(provider, sim.All, sim.Behaviour{Latency: time.Duration(ms) * time.Millisecond})
		}
		want := func(id, phone, feature, want string) {
			s.T.Helper()
			v := s.Verify(streams.Request{ID: id, Phone: phone, Feature: feature})
			time.Sleep(10 * time.Second)
			got := fmt.Sprint(v.Decision, " at coverage ", v.Coverage)
			for _, provider := range []string{sim.HLR, sim.Twilio, sim.Vonage} {
				if signal(v, provider).Reason == "not_needed" && s.Sim.CallsAbout(provider, phone) == 0 {
					got += " without " + provider
				}
			}
			if got != want {
				s.T.Errorf("%s is %s, want %s", id, got, want)
			}
		}
		want("clean", german(1), "", "allow at coverage 1 without vonage")
		want("swapped", "+4915123"+sim.EndSwapped, "payout", "deny at coverage 1 without vonage")
		want("all-required", "+4915123"+sim.EndSwappedVonage, "payout", "deny at coverage 1")
		s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: 4 * time.Second})
		want("slow-second-stage", german(2), "", "allow at coverage 0.6")
	})
}

func TestALaterStagesLimitRefusesAtTheDoorAndThinsNoVerdict(t *testing.T) {
	for _, limit := range []string{"rate: 10", "max_concurrent: 3"} {
		testbed.Simulate(t, "providers: {twilio: {"+limit+"}}\nfeatures: {default: {providers: [hlr, twilio], stages: [[hlr]]}}", func(s *testbed.Service) {
			s.Sim.Set(sim.HLR, sim.All, sim.Behaviour{Latency: 500 * time.Millisecond})
			s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: 300 * time.Millisecond})
			traffic(s, 5, time.Second/2, func(i int) streams.Request { return streams.Request{Phone: german(i)} }) // the seats' pace is learned
			f := offer(s, 30, 6*time.Second, germans)[""]
			if f.sent-f.shed < 48 || f.thin > 0 {
				s.T.Errorf("with %s: %+v, want about 60 whole verdicts", limit, f)
			}
		})
	}
}

package stories_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	globexAnalyst = "globex-analyst-0123456789abcdef"
	reviewed      = `
admin:
  tokens:
    - {name: oncall, secret: ` + testbed.OperatorToken + `, role: operator}
    - {name: wallboard, secret: ` + testbed.ViewerToken + `, role: viewer}
    - {name: gil, secret: ` + globexAnalyst + `, role: analyst, tenants: [globex]}
features:
  login: {posture: open}
  payout:
    posture: closed
    reuse_for: 1h
    veto: {sim_swap: hold}
    rules: [{name: big, when: "metadata.amount > 1000", decision: hold}]
`
	flagged = "1 request flagged hold (not final)"
)

func payout(id, phone string, amount int) streams.Request {
	return streams.Request{ID: id, Phone: phone, Feature: "payout", Account: "ann", Metadata: fmt.Appendf(nil, `{"amount":%d}`, amount)}
}

func holdsAnswer[T any](s *testbed.Service, resp testbed.Response) (answer T) {
	s.T.Helper()
	if resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &answer) != nil {
		s.T.Fatalf("a route of the holds answered %s", resp)
	}
	return answer
}

func queue(s *testbed.Service, query string) holds.Listing {
	s.T.Helper()
	return holdsAnswer[holds.Listing](s, s.Admin(http.MethodGet, "/admin/v1/holds?"+query, nil))
}

func idsOf(l holds.Listing) (ids []string) {
	for _, h := range l.Holds {
		ids = append(ids, h.ID)
	}
	return ids
}

func askToRecheck(s *testbed.Service, id string) testbed.Response {
	return s.Admin(http.MethodPost, "/admin/v1/holds/recheck", holds.RecheckOrder{Tenant: "acme", ID: id})
}

// wantRecheck has the providers asked, and checks the revision that stands and what each said.
func wantRecheck(s *testbed.Service, id, want string) {
	s.T.Helper()
	c := holdsAnswer[holds.Case](s, askToRecheck(s, id))
	var said []string
	for _, a := range c.Recheck.Answers {
		said = append(said, strings.Join(strings.Fields(a.Provider+" "+a.Result+" "+a.Reason+" "+strings.Join(a.Findings, " ")), " "))
	}
	slices.Sort(said)
	if got := fmt.Sprintf("%d %s final=%t: %s", c.Hold.Revision, c.Hold.Decision, c.Final, strings.Join(said, ", ")); got != want {
		s.T.Errorf("asking about %s gave\n%s, want\n%s", id, got, want)
	}
}

func TestTheQueuePutsHeldPayoutsBeforeAllowedSignIns(t *testing.T) {
	testbed.Simulate(t, reviewed, func(s *testbed.Service) {
		setSwapProviders(s, down)
		var payouts, logins []string
		traffic(s, 36, 100*time.Millisecond, func(i int) streams.Request {
			if id := fmt.Sprint("payout-", i); i%4 == 3 {
				payouts = append(payouts, id)
				return payout(id, german(i), 100*i)
			}
			logins = append(logins, fmt.Sprint("login-", i))
			return streams.Request{ID: logins[len(logins)-1], Phone: german(i), Feature: "login"}
		})
		s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, payout("theirs", "+447400123456", 5))
		time.Sleep(time.Second)

		for query, want := range map[string][]string{
			"tenant=acme":                       slices.Concat(payouts, logins),
			"decision=hold&country=DE,FR":       payouts,
			"feature=login&limit=2":             logins[:2],
			"status=flagged":                    payouts[2:],
			"country=GB":                        {"theirs"},
			"tenant=acme&id=payout-3":           {"payout-3"},
			"tenant=nobody":                     nil,
			"decision=allow,step_up&country=GB": nil,
		} {
			if got := idsOf(queue(s, query)); !slices.Equal(got, want) {
				s.T.Errorf("%s lists %v, want %v", query, got, want)
			}
		}
		if got := queue(s, "tenant=acme&decision=allow&limit=1").Counts; got != (holds.Counts{Hold: 9, Allow: 27}) {
			s.T.Errorf("the counts are %+v", got)
		}
		for id, want := range map[string]string{"payout-3": "false deny 2", "payout-35": "true deny 2", "login-0": "false allow 2"} {
			if h := queue(s, "tenant=acme&id="+id).Holds[0]; fmt.Sprint(h.NeedsOperator, " ", h.EndsAs, " ", len(h.WaitingFor)) != want {
				s.T.Errorf("%s is listed as %+v, want %s", id, h, want)
			}
		}
		for _, query := range []string{"decision=deny", "status=held", "country=de", "country=UK", "feature=payuot", "after=x", "limit=0", "id=a&tenant=acme&country=DE"} {
			field, _, _ := strings.Cut(query, "=")
			if resp := s.Admin(http.MethodGet, "/admin/v1/holds?"+query, nil); resp.Status != http.StatusBadRequest || resp.Problem().Field != field {
				s.T.Errorf("%s gives %s", query, resp)
			}
		}
		checkWhoSeesWhat(s)

		// Between pages, the rows just seen are settled, and the rest are rechecked.
		var walked []string
		for after := ""; ; time.Sleep(20 * time.Second) {
			page := queue(s, "tenant=acme&limit=5&after="+after)
			walked = append(walked, idsOf(page)...)
			if resp := allowHold(s, page.Holds[0].ID, 0); resp.Status != http.StatusOK {
				s.T.Fatalf("settle: %s", resp)
			}
			if after = page.Next; !page.More {
				break
			}
		}
		if want := slices.Concat(payouts, logins); !slices.Equal(walked, want) {
			s.T.Errorf("the pages have %v, want %v", walked, want)
		}

		want := idsOf(queue(s, ""))
		s.StopFuser()
		if got := idsOf(queue(s, "")); !slices.Equal(got, want) || len(got) != 37-8 {
			s.T.Errorf("with no fuser the list is %v, and with one %v", got, want)
		}
	})
}

func checkWhoSeesWhat(s *testbed.Service) {
	const casePath = "/admin/v1/holds/case?tenant=acme&id=payout-3"
	get := func(token, path string) testbed.Response { return s.Send(http.MethodGet, s.AdminURL+path, token, nil) }
	if body := get(testbed.ViewerToken, "/admin/v1/holds").String(); !strings.Contains(body, "payout-3") ||
		strings.Contains(body, "+49") || strings.Contains(body, `"ann"`) || strings.Contains(body, "amount") {
		s.T.Errorf("a viewer's list is %s", body)
	}
	if theirs := holdsAnswer[holds.Listing](s, get(globexAnalyst, "/admin/v1/holds")); !slices.Equal(idsOf(theirs), []string{"theirs"}) || theirs.Counts != (holds.Counts{Hold: 1}) {
		s.T.Errorf("a confined token's list is %+v", theirs)
	}
	for _, token := range []string{testbed.ViewerToken, globexAnalyst} {
		recheck := s.Send(http.MethodPost, s.AdminURL+"/admin/v1/holds/recheck", token, holds.RecheckOrder{Tenant: "acme", ID: "payout-3"})
		if shown := get(token, casePath); shown.Status != http.StatusForbidden || recheck.Status != http.StatusForbidden {
			s.T.Errorf("%s got %s and %s", token, shown, recheck)
		}
	}
	if c := holdsAnswer[holds.Case](s, get(testbed.OperatorToken, casePath)); c.Phone != german(3) || c.Account != "ann" || string(c.Metadata) != `{"amount":300}` {
		s.T.Errorf("the case is %+v", c)
	}
	wantHoldActions(s, "hold.show payout-3")
}

func wantHoldActions(s *testbed.Service, want ...string) {
	s.T.Helper()
	var got []string
	for _, r := range audited[records.Operator](s, records.TypeOperator) {
		if strings.HasPrefix(r.Action, "hold.") {
			got = append(got, r.Action+" "+r.Target)
		}
	}
	if !slices.Equal(got, want) {
		s.T.Errorf("the audit log has %q, want %q", got, want)
	}
}

func TestAnAnalystAsksAfreshBeforeReleasing(t *testing.T) {
	testbed.Simulate(t, priced+reviewed, func(s *testbed.Service) {
		verify(s, payout("big", clean, 5000), flagged)
		wantRecheck(s, "big", "1 hold final=false: hlr clean, twilio clean, vonage clean")
		if calls := s.Sim.CallsAbout(sim.Vonage, clean); calls != 2 {
			s.T.Errorf("vonage has had %d calls, want one that the cache did not answer", calls)
		}

		s.Sim.Set(sim.Vonage, sim.All, down)
		s.Sim.SetNumber(clean, sim.Number{Findings: fusion.VoIP, SeenBy: []string{sim.Twilio}})
		time.Sleep(time.Second)
		wantRecheck(s, "big", "2 hold final=false: hlr clean, twilio bad_news voip, vonage not_heard unavailable")

		// The swap was inside swap_window at the request, and no longer is.
		s.Sim.SetNumber(clean, sim.Number{SwappedAt: time.Now().Add(-24*time.Hour + time.Minute), SeenBy: []string{sim.Twilio}})
		time.Sleep(10 * time.Minute)
		s.Sim.Set(sim.Vonage, sim.All, taking(time.Second))
		meanwhile := make(chan testbed.Response)
		time.AfterFunc(500*time.Millisecond, func() { meanwhile <- allowHold(s, "big", 2) })
		wantRecheck(s, "big", "3 hold final=false: hlr clean, twilio bad_news sim_swap, vonage clean")
		for _, resp := range []testbed.Response{<-meanwhile, allowHold(s, "big", 2)} {
			if resp.Status != http.StatusConflict {
				s.T.Errorf("allowing it without having seen the swap gave %s", resp)
			}
		}
		time.Sleep(5 * time.Second)
		wantRevisions(s, "big", flagged, "2 recheck flagged hold (not final)", "3 recheck vetoed hold (not final)")
		wantHoldActions(s, "hold.recheck big", "hold.recheck big", "hold.recheck big")
		wantUsageToBeTheInvoice(s)

		// A hold that waited only for an outage ends with it.
		setSwapProviders(s, down)
		verify(s, payout("small", german(1), 5), held)
		time.Sleep(100 * time.Millisecond)
		setSwapProviders(s, fast)
		wantRecheck(s, "small", "2 allow final=true: hlr clean, twilio clean, vonage clean")
		if resp := askToRecheck(s, "small"); resp.Status != http.StatusNotFound {
			s.T.Errorf("asking about a hold that has ended gave %s", resp)
		}
	})
}

func TestAskingAfreshLetsARunningRecheckEnd(t *testing.T) {
	testbed.Simulate(t, reviewed, func(s *testbed.Service) {
		setSwapProviders(s, down)
		verify(s, payout("big", clean, 5000), flagged)
		setSwapProviders(s, taking(3*time.Second))
		before := s.Sim.CallsAbout(sim.Vonage, clean)
		s.Eventually("the hold's own recheck", func() bool { return s.Sim.CallsAbout(sim.Vonage, clean) > before })

		c := holdsAnswer[holds.Case](s, askToRecheck(s, "big"))
		if c.Hold.Revision != 2 || len(c.Hold.WaitingFor) > 0 || len(c.Recheck.Answers) != 3 {
			s.T.Errorf("the case is %+v, with %+v", c.Hold, c.Recheck)
		}
		time.Sleep(time.Minute)
		wantRevisions(s, "big", flagged, "2 recheck flagged hold (not final)")
	})
}

func TestAskingAfreshHeedsBreakersAndBudgetsAndOutlastsAFuser(t *testing.T) {
	testbed.Simulate(t, priced+reviewed, func(s *testbed.Service) {
		verify(s, payout("big", clean, 5000), flagged)
		time.Sleep(time.Second)
		s.StopFuser()
		if c := holdsAnswer[holds.Case](s, askToRecheck(s, "big")); !c.Recheck.EndedAt.IsZero() || len(c.Recheck.Answers) > 0 {
			s.T.Errorf("with no fuser, the recheck is %+v", c.Recheck)
		}
		s.StartFuser()
		s.Eventually("the answers", func() bool {
			return len(holdsAnswer[holds.Case](s, s.Admin(http.MethodGet, "/admin/v1/holds/case?tenant=acme&id=big", nil)).Recheck.Answers) == 3
		})

		s.Reload(priced+reviewed, "providers: {twilio: {daily_budget: 0.01}}")
		holdsAnswer[struct{}](s, s.Admin(http.MethodPost, "/admin/v1/breakers/open", `{"provider": "vonage", "country": "DE", "reason": "test"}`))
		time.Sleep(10 * time.Second)
		wantRecheck(s, "big", "1 hold final=false: hlr clean, twilio not_heard budget, vonage not_heard breaker_open")

		s.Reload(priced+reviewed, "tenants: {acme: {daily_budget: 0.01}}")
		time.Sleep(10 * time.Second)
		if resp := askToRecheck(s, "big"); resp.Status != http.StatusTooManyRequests || resp.Problem().Layer != "budget" {
			s.T.Errorf("with the tenant's budget spent, asking gave %s", resp)
		}
		if swaps, others := s.Sim.CallsAbout(sim.Twilio, clean)+s.Sim.CallsAbout(sim.Vonage, clean), s.Sim.CallsAbout(sim.HLR, clean); swaps != 4 || others != 3 {
			s.T.Errorf("the providers of swaps had %d calls and the HLR %d, want 4 and 3", swaps, others)
		}
	})
}

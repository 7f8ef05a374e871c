package stories_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	secretNote = "her brother had the phone"
	pricedHLR  = "{currency: EUR, providers: {hlr: {price: 0.01}}}"
)

func openCase(s *testbed.Service, id string) (c historyapi.Case) {
	s.T.Helper()
	body := want(s, s.Admin(http.MethodPost, historyapi.CasePath, historyapi.CaseID{Tenant: "acme", ID: id}), http.StatusOK)
	if err := json.Unmarshal([]byte(body), &c); err != nil {
		s.T.Fatal(err)
	}
	return c
}

func leaveNote(c *testbed.Caller, id, text string) testbed.Response {
	return c.Admin(http.MethodPost, historyapi.NotesPath, historyapi.NewNote{CaseID: historyapi.CaseID{Tenant: "acme", ID: id}, Text: text})
}

// wantCase compares a case with "ARCHIVE COST: REVISION DECISION POLICY, ...; AUTHOR TEXT; ...".
func wantCase(s *testbed.Service, id, want string) historyapi.Case {
	s.T.Helper()
	c := openCase(s, id)
	var revisions []string
	for _, r := range c.Revisions {
		revisions = append(revisions, fmt.Sprint(r.Verdict.Revision, " ", r.Verdict.Decision, " ", r.Policy))
	}
	got := fmt.Sprintf("%s %s: %s", c.Archive, c.TotalCost, strings.Join(revisions, ", "))
	for _, n := range c.Notes {
		got += "; " + n.Author + " " + n.Text
	}
	if got != want {
		s.T.Errorf("%s is %q, want %q", id, got, want)
	}
	return c
}

func TestACaseIsNeverExplainedByALaterPolicy(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		const then = `
tenants: {acme: {min_trust: 0.61}}
features:
  default: {posture: closed}
  payout: {min_trust: 0.63, rules: [{name: always, when: "true", decision: step_up}]}`
		s.Reload(pricedHLR, then)
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(numbered(1))
		s.Verify(streams.Request{ID: "payout", Phone: german(3), Feature: "payout"})
		setSwapProviders(s, down)
		s.Verify(numbered(2))
		cases := map[string]struct{ decision, says string }{
			"id-1": {"allow", "min_trust of 0.61"}, "id-2": {"hold", "the posture (closed)"}, "payout": {"step_up", "min_trust of 0.63"},
		}
		explained := map[string]historyapi.ExplainedRevision{}
		for id, c := range cases {
			explained[id] = wantCase(s, id, "kept 0.01: 1 "+c.decision+" current").Revisions[0]
		}

		s.Reload(pricedHLR, "features: {default: {posture: open, min_trust: 0.72}}")
		for id, c := range cases {
			rules := wantCase(s, id, "kept 0.01: 1 "+c.decision+" earlier").Revisions[0].Rules
			if !slices.Equal(rules, explained[id].Rules) || !strings.Contains(fmt.Sprint(rules), c.says) {
				s.T.Errorf("%s was explained as %v, and now as %v", id, explained[id].Rules, rules)
			}
		}

		js, err := jetstream.New(s.ConnectAsService())
		if err != nil {
			s.T.Fatal(err)
		}
		state, err := js.Stream(s.T.Context(), bus.StreamState)
		if err == nil {
			err = state.Purge(s.T.Context(), jetstream.WithPurgeSubject("$KV.*.rulebook.*"))
		}
		if err != nil {
			s.T.Fatal(err)
		}
		wantCase(s, "id-2", "kept 0.01: 1 hold earlier") // a hold has its own plan
		if rules := wantCase(s, "payout", "kept 0.01: 1 step_up unknown").Revisions[0].Rules; !slices.Equal(rules, []fusion.Explanation{{Name: "Rule always", Why: "It held."}}) {
			s.T.Errorf("with its config's rules lost, the payout is explained as %v", rules)
		}
	})
}

func TestNotesAreBoundedAuditedWithoutTheirTextAndExpire(t *testing.T) {
	testbed.Simulate(t, "retention: {verdicts: 3m}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(numbered(1))
		s.Verify(numbered(2))
		want(s, s.Post("/v1/verifications/id-1/feedback", streams.Feedback{Outcome: "fraud"}), http.StatusAccepted)
		want(s, leaveNote(&s.Caller, "id-1", " "+secretNote+"\n"), http.StatusOK)
		want(s, leaveNote(&s.Caller, "id-3", secretNote), http.StatusNotFound)
		for _, text := range []string{" ", "\x1b[2J", strings.Repeat("ö", history.MaxNoteLength+1)} {
			want(s, leaveNote(&s.Caller, "id-1", text), http.StatusBadRequest)
		}
		time.Sleep(pastWindow)
		s.Restart()
		if c := wantCase(s, "id-1", "kept 0: 1 allow current; oncall "+secretNote); len(c.Feedback) != 1 || c.Feedback[0].Outcome != "fraud" {
			s.T.Errorf("the feedback is %+v", c.Feedback)
		}
		var actions []string
		for _, r := range audited[records.Operator](s, records.TypeOperator) {
			actions = append(actions, strings.Join([]string{r.Operator, r.Action, r.Tenant, r.Target}, " "))
		}
		if !slices.Equal(actions, []string{"oncall history.note acme id-1", "oncall history.case acme id-1"}) {
			s.T.Errorf("the audit log has %q", actions)
		}
		if all := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).String() + s.Logs(); strings.Contains(all, secretNote) || strings.Contains(all, german(1)[3:]) {
			s.T.Error("the note or the number is in the audit log or the service's")
		}

		// More than fit race for the places, each as large as a note can be. Those that are answered with a 200 are kept.
		statuses := make([]int, history.MaxNotes+5)
		var writers sync.WaitGroup
		for i := range statuses {
			writers.Go(func() {
				statuses[i] = leaveNote(&s.Caller, "id-2", fmt.Sprintf("%02d", i)+strings.Repeat("😀", history.MaxNoteLength-2)).Status
			})
		}
		writers.Wait()
		kept := openCase(s, "id-2").Notes
		for i, status := range statuses {
			has := slices.ContainsFunc(kept, func(n history.Note) bool { return n.Text[:2] == fmt.Sprintf("%02d", i) })
			if len(kept) != history.MaxNotes || has && status != http.StatusOK || !has && status != http.StatusConflict {
				s.T.Errorf("note %d got a %d, and of %d notes it is one: %t", i, status, len(kept), has)
			}
		}

		time.Sleep(3 * time.Minute)
		want(s, s.Admin(http.MethodPost, historyapi.CasePath, historyapi.CaseID{Tenant: "acme", ID: "id-1"}), http.StatusNotFound)
		s.Verify(numbered(1))
		wantCase(s, "id-1", "kept 0: 1 allow current")
	})
}

func TestNotesAreErasedWithTheirVerificationEvenInFlight(t *testing.T) {
	testbed.Simulate(t, mayErase, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		request := erikas("noted", "")
		s.Verify(request)
		s.Verify(numbered(1))
		want(s, leaveNote(&s.Caller, request.ID, secretNote), http.StatusOK)
		want(s, leaveNote(&s.Caller, "id-1", "stays"), http.StatusOK)
		copies := func() string {
			files, err := archivetest.Contains(s.DataDir, []byte(secretNote))
			if err != nil {
				s.T.Fatal(err)
			}
			return strings.Join(files, " ")
		}
		if !strings.Contains(copies(), "VERDICTS") {
			s.T.Fatalf("before the erasure the note is in %s", copies())
		}

		in := s.StartIngest()
		caught, release := in.Delay(history.NoteSubject)
		inFlight := make(chan testbed.Response)
		go func() { inFlight <- leaveNote(&in.Caller, request.ID, secretNote+" again") }()
		<-caught
		erase(s, streams.Erasure{Account: erikasAccount}, 1)
		if strings.Contains(copies(), "VERDICTS") {
			s.T.Error("the erasure left the note in the stream")
		}
		s.Verify(request) // the id is free again, and its new verification must not get the note
		release()
		want(s, <-inFlight, http.StatusNotFound)
		wantCase(s, request.ID, "kept 0: 1 allow current")

		traffic(s, 24, 10*time.Second, func(i int) streams.Request { return streams.Request{Phone: german(i)} })
		if files := copies(); files != "" {
			s.T.Errorf("after four minutes the note is still in %s", files)
		}
		wantCase(s, "id-1", "kept 0: 1 allow current; oncall stays")
		if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 {
			s.T.Errorf("the erasure was taken for a loss: %+v", losses)
		}
	})
}

func TestACaseSaysWhatItsArchivistsCannotGive(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Reload(pricedHLR, closed, "retention: {verdicts: 4m}")
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(numbered(1))
		wantCase(s, "id-1", "none 0.01: 1 allow current")
		wantRefusal(s.T, "a note with no archivist", leaveNote(&s.Caller, "id-1", "lost"), streams.CodeUnavailable)

		first := s.StartArchivist(s.T.TempDir())
		s.Eventually("the first archivist", first.Ready)
		want(s, leaveNote(&s.Caller, "id-1", "copied"), http.StatusOK)
		setSwapProviders(s, down)
		s.Verify(numbered(2))
		time.Sleep(pastWindow)
		second := s.StartArchivist(s.T.TempDir())
		s.Eventually("the second to copy the first", second.Ready)
		first.Stop()
		wantCase(s, "id-1", "kept 0.01: 1 allow current; oncall copied")

		time.Sleep(4 * time.Minute)
		wantCase(s, "id-2", "expired 0: 1 hold current")
		wantRefusal(s.T, "a note on a hold that has expired", leaveNote(&s.Caller, "id-2", "lost"), streams.CodeIDConflict)
		second.Stop()
		wantCase(s, "id-2", "unavailable 0: 1 hold current")
	})
}

func TestALookIsAuditedWithItsIDOnlyIfThatIsOne(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		const order = "48213377" // an id, although it could be a phone number
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(streams.Request{ID: order, Phone: german(1), Account: erikasAccount})
		for _, typed := range []string{erikasAccount, "tel " + german(1), order} {
			s.Admin(http.MethodPost, historyapi.SearchPath, historyapi.OperatorSearch{ID: typed})
			s.Admin(http.MethodPost, historyapi.CasePath, historyapi.CaseID{Tenant: "acme", ID: typed})
			s.Admin(http.MethodPost, historyapi.CasePath, historyapi.CaseID{Tenant: typed, ID: "swapped-fields"})
			leaveNote(&s.Caller, typed, secretNote)
		}
		var got []string
		for _, r := range audited[records.Operator](s, records.TypeOperator) {
			got = append(got, r.Action+"/"+r.Tenant+"/"+r.Target)
		}
		wanted := []string{"history.search//", "history.search//", "history.search//" + order, "history.case/acme/" + order, "history.note/acme/" + order}
		if !slices.Equal(got, wanted) {
			s.T.Errorf("the audit log has %q, want %q", got, wanted)
		}
	})
}

func TestThePlaygroundExplainsByTheConfigThatDecided(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		behind := s.StartIngest()
		s.ReloadIngest("tenants: {acme: {min_trust: 0.72}}")
		// Either ingest may take a request, so this goes on until the one that has reloaded does.
		for range 40 {
			var result console.TrialResult
			body := want(s, behind.Admin(http.MethodPost, "/admin/v1/playground", console.Trial{Key: testbed.Key, Phone: german(1)}), http.StatusOK)
			if err := json.Unmarshal([]byte(body), &result); err != nil || result.Verdict == nil {
				s.T.Fatal(body)
			}
			decided := openCase(s, result.Verdict.ID).Revisions[0]
			if !slices.Equal(result.Rules, decided.Rules) {
				s.T.Fatalf("the playground says %v, and history %v", result.Rules, decided.Rules)
			}
			if strings.Contains(fmt.Sprint(decided.Rules), "min_trust of 0.72") {
				return
			}
		}
		s.T.Error("the ingest that reloaded took no request")
	})
}

func TestASettlementsReasonMayNotNameThePerson(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		const analyst = "analyst-secret-0123456789"
		s.Reload(closed, fmt.Sprintf("admin: {tokens: [{name: oncall, secret: %s, role: operator}, {name: ana, secret: %s, role: analyst}]}", testbed.OperatorToken, analyst))
		s.Sim.Set(sim.All, sim.All, fast)
		setSwapProviders(s, down)
		for _, id := range []string{"one", "two"} {
			s.Verify(streams.Request{ID: id, Phone: german(1), Account: erikasAccount})
		}
		settle := func(token, id, reason string, status int) {
			s.T.Helper()
			body := holds.Settlement{Tenant: "acme", ID: id, Decision: fusion.Deny, Reason: reason}
			want(s, s.Send(http.MethodPost, s.AdminURL+"/admin/v1/holds/settle", token, body), status)
		}
		rang := "rang 0" + german(1)[3:6] + " " + german(1)[6:]
		settle(analyst, "one", rang, http.StatusBadRequest)
		settle(analyst, "one", "asked "+erikasAccount, http.StatusBadRequest)
		settle(testbed.OperatorToken, "one", "asked "+erikasAccount, http.StatusBadRequest)
		settle(analyst, "one", "ticket 4711", http.StatusOK)
		if actions := audited[records.Operator](s, records.TypeOperator); len(actions) != 1 || actions[0].Reason != "ticket 4711" {
			s.T.Errorf("the audit log has %+v", actions)
		}
		settle(testbed.OperatorToken, "two", rang, http.StatusOK) // as in the first release
	})
}

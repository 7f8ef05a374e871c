package stories_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	// Erika listens to a call until a key is pressed for her. Her account needs escaping in JSON.
	erikasPhone   = "+1202555" + telnyx.EndWaits
	erikasAccount = `erika "ö" <7>`
	// doomed begins the id of each of her requests that an erasure is to take.
	doomed = "doomed-"

	mayErase = "tenants: {acme: {keys: [{secret: " + testbed.Key + ", classes: [p1, p0], history: true}]}}"
)

// outside is the tenant's endpoints: /up takes all, /gone is disabled at once, and
// the rest fail until they are mended.
type outside struct {
	mu     sync.Mutex
	mended bool
	bodies []string
}

func (o *outside) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch o.bodies = append(o.bodies, r.URL.Path+" "+string(body)); {
	case o.mended || r.URL.Path == "/up":
		w.WriteHeader(http.StatusAccepted)
	case r.URL.Path == "/gone":
		w.WriteHeader(http.StatusGone)
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// mend also forgets what was sent so far.
func (o *outside) mend() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.mended, o.bodies = true, nil
}

func (o *outside) sent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Join(o.bodies, "\n")
}

func connectOutside(s *testbed.Service) *outside {
	o, phones := &outside{}, telnyx.New(telnyx.Options{WebhookURL: s.URL + "/v1/carrier-events/telnyx"})
	s.Telnyx = phones
	s.Reload(mayErase, telnyx.VoiceYAML(s.Host(phones)), fmt.Sprintf(`
features: {cached: {reuse_for: 1h}, strict: {posture: closed}}
tenants:
  acme:
    call_countries: [US]
    caep: [{name: idp, url: %[1]s/idp, audience: idp}]
    webhooks:
      - {name: up, url: %[1]s/up, secret: %[2]s}
      - {name: down, url: %[1]s/down, secret: %[2]s}
      - {name: gone, url: %[1]s/gone, secret: %[2]s}`, s.Host(o), delivertest.Secret("acme")))
	s.T.Cleanup(phones.Close)
	return o
}

func erikas(id, feature string) streams.Request {
	return streams.Request{ID: doomed + id, Phone: erikasPhone, Account: erikasAccount, Feature: feature}
}

func want(s *testbed.Service, resp testbed.Response, status int) string {
	s.T.Helper()
	if resp.Status != status {
		s.T.Fatalf("got %s, want %d", resp, status)
	}
	return string(resp.Body)
}

// verifyErika gives her a cached answer, a follow-up, a hold and a request in flight, whose
// response is to come. Their verdicts are also waiting webhooks and dead letters.
func verifyErika(s *testbed.Service) <-chan testbed.Response {
	s.T.Helper()
	s.Sim.Set(sim.All, sim.All, fast)
	s.Sim.SetNumber(erikasPhone, sim.Number{SwappedAgo: time.Hour})
	verify(s, erikas("cached", "cached"), denied)
	s.Sim.SetNumber(erikasPhone, sim.Number{})
	verify(s, erikas("from-cache", "cached"), denied)

	s.Sim.Set(sim.Vonage, sim.All, down)
	if v := s.Verify(erikas("followed", "")); len(v.Unheard) == 0 {
		s.T.Fatalf("want a follow-up, got %+v", v)
	}
	setSwapProviders(s, down)
	verify(s, erikas("held", "strict"), held)

	s.Sim.Set(sim.HLR, sim.All, taking(time.Second))
	inFlight := make(chan testbed.Response, 1)
	go func() { inFlight <- s.Post("/v1/verifications", erikas("in-flight", "strict")) }()
	time.Sleep(200 * time.Millisecond)
	return inFlight
}

// erikasVerifications is how many verifyErika makes.
const erikasVerifications = 5

func callErika(s *testbed.Service, id string) {
	s.T.Helper()
	want(s, s.Post("/v1/calls", streams.CallRequest{ID: id, Phone: erikasPhone, Message: "Was this you?"}), http.StatusAccepted)
	s.Eventually("Erika to listen", func() bool {
		legs := s.Telnyx.Legs(erikasPhone)
		return len(legs) > 0 && !legs[len(legs)-1].Ended && len(legs[len(legs)-1].Heard) > 0
	})
}

func erase(s *testbed.Service, who streams.Erasure, count int) {
	s.T.Helper()
	var got streams.Erased
	if err := json.Unmarshal([]byte(want(s, s.Post("/v1/history/erase", who), http.StatusOK)), &got); err != nil || got.Erased != count {
		s.T.Errorf("%d were erased (%v), want %d", got.Erased, err, count)
	}
}

// listings gives what each route that lists anything says.
func listings(s *testbed.Service) map[string]string {
	s.T.Helper()
	all := map[string]string{}
	for _, path := range []string{"/v1/history/search", "/v1/history/feed"} {
		all[path] = want(s, s.Post(path, "{}"), http.StatusOK)
	}
	for _, path := range []string{"/admin/v1/holds", "/admin/v1/webhooks/deliveries", "/admin/v1/webhooks/dead-letters"} {
		all[path] = want(s, s.Admin(http.MethodGet, path, nil), http.StatusOK)
	}
	return all
}

func wantListed(s *testbed.Service) {
	s.T.Helper()
	for path, body := range listings(s) {
		if !strings.Contains(body, doomed) {
			s.T.Fatalf("before the erasure %s has nothing of Erika's: %s", path, body)
		}
	}
}

func wantGone(s *testbed.Service, when string) {
	s.T.Helper()
	for path, body := range listings(s) {
		if strings.Contains(body, doomed) {
			s.T.Errorf("%s, %s gives %s", when, path, body)
		}
	}
	for _, id := range []string{"cached", "from-cache", "followed", "held", "in-flight", "call", "running-call"} {
		for _, resp := range []testbed.Response{s.Lookup(doomed + id), s.Get("/v1/calls/" + doomed + id), allowHold(s, doomed+id, 0)} {
			if resp.Status != http.StatusNotFound {
				s.T.Errorf("%s, %s gives %s", when, id, resp)
			}
		}
	}
}

// wantNothingComesBack mends everything, and then restarts the service.
func wantNothingComesBack(s *testbed.Service, o *outside, inFlight <-chan testbed.Response) {
	s.T.Helper()
	wantGone(s, "at once")
	if len(inFlight) == 0 {
		s.T.Error("the caller in flight is still waiting")
	} else if resp := <-inFlight; resp.Status != http.StatusNotFound || !strings.Contains(resp.Problem().Detail, "erased") {
		s.T.Errorf("the caller in flight got %s", resp)
	}
	o.mend()
	s.Sim.Set(sim.All, sim.All, fast)
	want(s, s.Admin(http.MethodPost, "/admin/v1/webhooks/enable", `{"endpoint":"acme/gone","reason":"mended"}`), http.StatusOK)
	want(s, s.Admin(http.MethodPost, "/admin/v1/webhooks/replay", `{"endpoint":"acme/gone","reason":"mended","all":true}`), http.StatusAccepted)

	// The cache had a swap, which would deny this.
	verify(s, streams.Request{ID: "later", Phone: erikasPhone, Account: erikasAccount, Feature: "cached"}, allowed)
	time.Sleep(45 * time.Second)
	wantGone(s, "later")
	s.Restart()
	time.Sleep(5 * time.Second)
	wantGone(s, "after a restart")

	want(s, s.Lookup("later"), http.StatusOK)
	if sent := o.sent(); strings.Contains(sent, doomed) || strings.Contains(sent, "/idp") || !strings.Contains(sent, `"later"`) {
		s.T.Errorf("after the erasure the tenant was sent:\n%s", sent)
	}
	if settled := audited[records.Hold](s, records.TypeHoldSettled); slices.ContainsFunc(settled, func(h records.Hold) bool { return h.Tenant == "acme" }) {
		s.T.Errorf("an erased hold was settled: %+v", settled)
	}
}

// wantAudited checks the log's first erasure, and that the log verifies and names nobody.
func wantAudited(s *testbed.Service, of string, jobs map[string]int) {
	s.T.Helper()
	all := audited[records.Erasure](s, records.TypeErasure)
	if len(all) == 0 || all[0].Tenant != "acme" || all[0].By == "" || all[0].Of != of || all[0].Erased != erikasVerifications || !maps.Equal(all[0].Jobs, jobs) {
		s.T.Errorf("the audit log has %+v, want the jobs %v", all, jobs)
	}
	get := func(what string) string {
		return want(s, s.Admin(http.MethodGet, "/admin/v1/audit/"+what, nil), http.StatusOK)
	}
	export := get("export")
	if _, err := audit.Verify(strings.NewReader(export), get("key"), nil); err != nil {
		s.T.Errorf("the audit log does not verify: %v", err)
	}
	if timeline := get("timeline"); !strings.Contains(timeline, `"erasures"`) {
		s.T.Errorf("the timeline has no erasure: %s", timeline)
	}
	for _, personal := range []string{erikasPhone[1:], "erika", string(history.PhoneToken("acme", erikasPhone)), string(history.AccountToken("acme", erikasAccount))} {
		if strings.Contains(export+s.Logs(), personal) {
			s.T.Errorf("%s is in the audit log or the service's", personal)
		}
	}
	if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 {
		s.T.Errorf("the erasure was taken for a loss: %+v", losses)
	}
}

// troubleErika gives her a finished call, a running one and a revocation that is not delivered.
func troubleErika(s *testbed.Service) {
	s.T.Helper()
	callErika(s, doomed+"call")
	if err := s.Telnyx.Press(erikasPhone, "1"); err != nil {
		s.T.Fatal(err)
	}
	s.Eventually("the call to complete", func() bool { return bytes.Contains(s.Get("/v1/calls/"+doomed+"call").Body, []byte(`"completed"`)) })
	want(s, s.Post("/v1/revocations", streams.Revocation{ID: doomed + "revocation", Phone: erikasPhone}), http.StatusAccepted)
	callErika(s, doomed+"running-call")
}

func TestAnErasedNumberIsGoneFromEverywhereAndStaysGone(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		o := connectOutside(s)
		setSwapProviders(s, down)
		theirs := func(method, path string, body any) streams.Verdict {
			return s.Send(method, s.URL+"/v1/verifications"+path, testbed.OtherKey, body).Verdict()
		}
		if v := theirs(http.MethodPost, "", streams.Request{ID: "theirs", Phone: erikasPhone, Account: erikasAccount, Feature: "strict"}); gist(v) != held {
			s.T.Fatalf("the other tenant got %+v", v)
		}
		troubleErika(s)
		inFlight := verifyErika(s)
		wantListed(s)

		erase(s, streams.Erasure{Phone: erikasPhone}, erikasVerifications)
		time.Sleep(10 * time.Millisecond)
		if legs := s.Telnyx.Legs(erikasPhone); len(legs) != 2 || !legs[1].Ended {
			s.T.Errorf("the running call was not hung up: %+v", legs)
		}
		wantNothingComesBack(s, o, inFlight)
		wantAudited(s, "phone", map[string]int{"hold": 1, "follow-up": 1, "call": 2, "webhook": 6, "caep": 1, "dead-letter": 6})

		if legs := s.Telnyx.Legs(erikasPhone); len(legs) != 2 {
			s.T.Errorf("Erika was called again: %+v", legs)
		}
		if calls := `fuseline_jobs{kind="call"} 0`; !strings.Contains(s.FuserMetrics(), calls) {
			s.T.Errorf("the fuser's metrics lack %s", calls)
		}
		if v := theirs(http.MethodGet, "/theirs", nil); gist(v) != cleared {
			s.T.Errorf("the other tenant's hold ended as %+v", v)
		}
		erase(s, streams.Erasure{Phone: erikasPhone}, 1) // the later request
		erase(s, streams.Erasure{Phone: erikasPhone}, 0)
		verify(s, erikas("held", "strict"), allowed) // an erased id is free
	})
}

func TestAnErasedAccountIsGoneAndItsNumbersOtherAccountsStay(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		o := connectOutside(s)
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.SetNumber(erikasPhone, sim.Number{SwappedAgo: time.Hour})
		verify(s, streams.Request{ID: "neighbour", Phone: erikasPhone, Account: "max"}, denied)
		inFlight := verifyErika(s)
		wantListed(s)

		erase(s, streams.Erasure{Account: erikasAccount}, erikasVerifications)
		time.Sleep(10 * time.Millisecond)
		wantNothingComesBack(s, o, inFlight)
		wantAudited(s, "account", map[string]int{"hold": 1, "follow-up": 1, "webhook": 4, "dead-letter": 4})
		if want(s, s.Lookup("neighbour"), http.StatusOK); !strings.Contains(o.sent(), "neighbour") {
			s.T.Error("the other account's dead letter was not replayed")
		}
	})
}

func TestAnOrderThatNoFuserHasTakenIsErased(t *testing.T) {
	testbed.Simulate(t, mayErase, func(s *testbed.Service) {
		s.StopFuser()
		want(s, s.Submit(erikas("in-flight", "")), http.StatusAccepted)
		erase(s, streams.Erasure{Phone: erikasPhone}, 1)
		s.StartFuser()
		time.Sleep(5 * time.Second)
		wantGone(s, "with a fuser")
		wantCalls(s, 0, 0, 0)
	})
}

func TestAFuserThatMissedAnErasureBringsNothingBack(t *testing.T) {
	testbed.Simulate(t, mayErase, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(500*time.Millisecond))
		const orders = 20
		for i := range orders {
			want(s, s.Submit(erikas(fmt.Sprint(i), "")), http.StatusAccepted)
			time.Sleep(20 * time.Millisecond)
		}
		mend := s.CutFuserOff()
		erase(s, streams.Erasure{Phone: erikasPhone}, orders)
		time.Sleep(2 * time.Second)
		mend()
		time.Sleep(5 * time.Second)
		verify(s, streams.Request{ID: "later", Phone: erikasPhone}, allowed)
		wantGone(s, "with the fuser back")
		time.Sleep(time.Second)
		if sent := testbed.Events[streams.Verdict](s, deliver.TypeVerdict); len(sent) != 1 || sent[0].ID != "later" {
			s.T.Errorf("want only the later request's webhook, got %d", len(sent))
		}
	})
}

func TestAnErasureThatBreaksOffIsFinishedAndLeavesNoCopyOnDisk(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		o := connectOutside(s)
		s.Sim.Set(sim.All, sim.All, fast)
		verify(s, streams.Request{Phone: clean}, allowed) // its jobs keep the streams from emptying
		troubleErika(s)
		verifyErika(s)
		copies := func() []string {
			files, err := archivetest.Contains(s.DataDir, []byte(erikasPhone[1:]))
			if err != nil {
				s.T.Fatal(err)
			}
			return files
		}
		if files := strings.Join(copies(), " "); !strings.Contains(files, "JOBS_WEBHOOK") || !strings.Contains(files, "VERDICTS") {
			s.T.Fatalf("before the erasure the number is in %s", files)
		}

		in := s.StartIngest()
		_, release := in.Delay("fl.verdict.erasure")
		defer release()
		want(s, in.Post("/v1/history/erase", streams.Erasure{Phone: erikasPhone}), http.StatusServiceUnavailable)
		wantGone(s, "with only the ledger written")
		before := strings.Count(o.sent(), doomed)

		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 24, 10*time.Second, func(i int) streams.Request { return streams.Request{Phone: german(i)} })
		if files := copies(); len(files) > 0 {
			s.T.Errorf("after four minutes the number is still in %s", files)
		}
		if all := audited[records.Erasure](s, records.TypeErasure); len(all) != 1 || all[0].Erased < erikasVerifications-1 {
			s.T.Errorf("the audit log has %+v", all)
		}
		if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 || strings.Count(o.sent(), doomed) > before {
			s.T.Errorf("with the losses %+v, the tenant was sent:\n%s", losses, o.sent())
		}
	})
}

func TestAnIDThatIsUsedAgainOutlastsAnErasureThatBrokeOff(t *testing.T) {
	const review = `features: {review: {rules: [{name: all, when: "true", decision: hold}]}}`
	testbed.Simulate(t, review+"\n"+mayErase, func(s *testbed.Service) {
		requests := []streams.Request{erikas("final", ""), erikas("held", "review")}
		for _, r := range requests {
			s.Verify(r)
		}
		in := s.StartIngest()
		_, release := in.Delay("fl.verdict.erasure")
		defer release()
		want(s, in.Post("/v1/history/erase", streams.Erasure{Phone: erikasPhone}), http.StatusServiceUnavailable)
		erased := time.Now().Add(-time.Millisecond)

		for _, r := range slices.Backward(requests) {
			if v := s.Verify(r); v.DecidedAt.Before(erased) {
				s.T.Errorf("the erased verdict came back: %+v", v)
			}
			want(s, s.Lookup(r.ID), http.StatusOK)
		}
		want(s, allowHold(s, doomed+"held", 1), http.StatusOK)
		wantPage(s.T, "the feed", s.Post(feedRoute, "{}"), doomed+"held/1 "+doomed+"final/1 "+doomed+"held/2")
	})
}

package stories_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	searchRoute, feedRoute, eraseRoute = "/v1/history/search", "/v1/history/feed", "/v1/history/erase"

	plainKey  = "acme-plain-0123456789abcdef"
	payoutKey = "acme-payout-0123456789abcdef"

	historyKeys = `
features: {payout: {posture: closed}}
tenants:
  acme:
    keys:
      - {secret: ` + testbed.Key + `, history: true}
      - {secret: ` + plainKey + `}
      - {secret: ` + payoutKey + `, history: true, features: [payout]}
  globex: {keys: [{secret: ` + testbed.OtherKey + `, history: true}]}
`
)

func postAs(s *testbed.Service, key, path string, body any) testbed.Response {
	return s.Send(http.MethodPost, s.URL+path, key, body)
}

// pageIn reads an answer that must be a page.
func pageIn(t testing.TB, resp testbed.Response) (page streams.Page) {
	t.Helper()
	if err := json.Unmarshal(resp.Body, &page); err != nil || resp.Status != http.StatusOK || page.Verdicts == nil {
		t.Fatalf("not a page: %s", resp)
	}
	return page
}

// listed names each verdict as ID/REVISION.
func listed(verdicts []streams.Verdict) string {
	var names []string
	for _, v := range verdicts {
		names = append(names, fmt.Sprint(v.ID, "/", v.Revision))
	}
	return strings.Join(names, " ")
}

func wantPage(t testing.TB, what string, resp testbed.Response, want string) {
	t.Helper()
	if got := listed(pageIn(t, resp).Verdicts); got != want {
		t.Errorf("%s gave %q, want %q", what, got, want)
	}
}

func wantRefusal(t testing.TB, what string, resp testbed.Response, code string) {
	t.Helper()
	if resp.Problem().Code != code {
		t.Errorf("%s gave %s, want %s", what, resp, code)
	}
}

// clientOver makes a Go client that uses only "HTTP" or only "NATS".
func clientOver(s *testbed.Service, transport string) *client.Client {
	s.T.Helper()
	config := client.Config{Key: testbed.Key}
	if transport == "NATS" {
		config.NATS = s.Connect()
	} else {
		config.URLs, config.HTTPClient = []string{s.URL}, &http.Client{Transport: &http.Transport{DialContext: network.Dialer(0)}}
		s.T.Cleanup(config.HTTPClient.CloseIdleConnections)
	}
	c, err := client.New(config)
	if err != nil {
		s.T.Fatal(err)
	}
	return c
}

func TestATenantFindsItsVerdictsAfterTheStreamHasLetThemGo(t *testing.T) {
	testbed.Simulate(t, historyKeys, func(s *testbed.Service) {
		t := s.T
		s.Sim.SetNumber(german(2), sim.Number{SwappedAgo: time.Hour})
		first := s.Post("/v1/verifications", `{"id": "a", "phone": "`+german(1)+`", "account": "Zoë <7>", "metadata": {"z": 1.50, "a": "<&>"}}`)
		postAs(s, testbed.OtherKey, "/v1/verifications", streams.Request{ID: "theirs", Phone: german(1), Account: "Zoë <7>"})
		time.Sleep(time.Minute)
		s.Verify(streams.Request{ID: "b", Phone: german(2), Account: "Zoë <7>"})
		s.Verify(streams.Request{ID: "c", Phone: german(1)})
		time.Sleep(time.Minute)

		conn := s.Connect()
		for body, want := range map[string]string{
			`{}`: "c/1 b/1 a/1",
			`{"phone": "01512 3000001", "country": "de"}`:          "c/1 a/1",
			`{"account": "Zoë <7>"}`:                               "b/1 a/1",
			`{"account": "Zoë <7>", "phone": "` + german(2) + `"}`: "b/1",
			`{"decision": "deny"}`:                                 "b/1",
			`{"from": "90s", "to": "9999-12-31"}`:                  "c/1 b/1",
			`{"from": "1000-01-01", "to": "90s"}`:                  "a/1",
			`{"account": "nobody", "after": ""}`:                   "",
			`{"phone": "+990123456"}`:                              "",
		} {
			wantPage(t, body, s.Post(searchRoute, body), want)
			wantPage(t, body+" over NATS", testbed.Request(conn, streams.SubjectSearch, testbed.Key, body), want)
		}
		for _, route := range []string{searchRoute, feedRoute} {
			if resp := s.Post(route, `{}`); !bytes.Contains(resp.Body, bytes.TrimSpace(first.Body)) {
				t.Errorf("%s changed the bytes of %s:\n%s", route, first.Body, resp.Body)
			}
		}

		c := clientOver(s, "HTTP")
		var paged []streams.Verdict
		for search, pages := (streams.Search{Limit: 2}), 1; ; pages++ {
			page, err := c.Search(t.Context(), search)
			if err != nil || pages > 2 {
				t.Fatalf("page %d: %v", pages, err)
			}
			if paged, search.After = append(paged, page.Verdicts...), page.Next; page.Next == "" {
				break
			}
		}
		if got := listed(paged); got != "c/1 b/1 a/1" {
			t.Errorf("paging gave %s", got)
		}

		wantRefusal(t, "an id used again for another account", s.Post("/v1/verifications", streams.Request{ID: "b", Phone: german(2), Account: "Bo"}), streams.CodeIDConflict)
		if erased, err := clientOver(s, "NATS").Erase(t.Context(), streams.Erasure{Account: "Zoë <7>"}); erased != 2 || err != nil {
			t.Errorf("erased %d by account: %v", erased, err)
		}
		if erased, err := c.Erase(t.Context(), streams.Erasure{Phone: "01512 3000001", Country: "DE"}); erased != 1 || err != nil {
			t.Errorf("erased %d by number: %v", erased, err)
		}
		wantPage(t, "a search after the erasures", s.Post(searchRoute, `{}`), "")
		wantPage(t, "the other tenant's search", postAs(s, testbed.OtherKey, searchRoute, `{}`), "theirs/1")

		export, metrics := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil), s.Admin(http.MethodGet, "/metrics", nil)
		if all := s.Logs() + export.String() + metrics.String() + s.FuserMetrics(); strings.Contains(all, "Zoë") {
			t.Error("the account is in a log, a metric or an audit record")
		}
		if got := s.Metric("fuseline_requests_total", `operation="erase"`, `result="ok"`); got != 2 {
			t.Errorf("%v erasures were counted", got)
		}
	})
}

func TestBadRequestsAboutHistoryNameTheirField(t *testing.T) {
	testbed.Simulate(t, historyKeys, func(s *testbed.Service) {
		const verify, look, erase = "/v1/verifications", "/admin/v1/history/search", "/admin/v1/history/erase"
		const number = `"phone": "+4915123000001"`
		s.Verify(streams.Request{ID: "a", Phone: german(1), Account: "ann"})
		feedCursor := pageIn(s.T, s.Post(feedRoute, `{}`)).Next
		theirCursor := pageIn(s.T, postAs(s, testbed.OtherKey, feedRoute, `{}`)).Next
		conn := s.Connect()
		for _, bad := range []struct{ route, body, field string }{
			{verify, number + `, "account": ""`, "account"},
			{verify, number + `, "account": "a\nb"`, "account"},
			{verify, number + `, "account": 42`, "account"},
			{verify, number + `, "account": "` + strings.Repeat("é", 129) + `"`, "account"},
			{searchRoute, `"phone": ""`, "phone"},
			{searchRoute, `"phone": "01512 3000001"`, "phone"},
			{searchRoute, `"account": ""`, "account"},
			{searchRoute, `"phone": null`, "phone"},
			{searchRoute, `"Account" : null`, "account"},
			{look, `"phone": null`, "phone"},
			{look, `"id": null`, "id"},
			{searchRoute, number + `, "country": "Deutschland"`, "country"},
			{searchRoute, `"country": "DE"`, "country"},
			{searchRoute, `"decision": "denied"`, "decision"},
			{searchRoute, `"from": "03/04/2026"`, "from"},
			{searchRoute, `"from": "1h", "to": "2026-03-02T12:00:00"`, "to"},
			{searchRoute, `"from": "1h", "to": "2h"`, "from"},
			{searchRoute, `"limit": 0`, "limit"},
			{searchRoute, `"limit": 1001`, "limit"},
			{searchRoute, `"limit": "5"`, "limit"},
			{searchRoute, `"after": "nonsense"`, "after"},
			{searchRoute, `"after": "` + feedCursor + `"`, "after"},
			{searchRoute, `"tenant": "globex"`, "tenant"},
			{feedRoute, `"after": "` + theirCursor + `", "wait_ms": 30000`, "after"},
			{feedRoute, `"after": "` + feedCursor[1:] + `"`, "after"},
			{feedRoute, `"limit": -1`, "limit"},
			{feedRoute, `"wait_ms": -1`, "wait_ms"},
			{feedRoute, `"wait_ms": 30001`, "wait_ms"},
			{eraseRoute, ``, "phone"},
			{eraseRoute, number + `, "account": "ann"`, "account"},
			{eraseRoute, `"account": ""`, "account"},
			{eraseRoute, `"phone": "+49"`, "phone"},
			{look, `"id": ""`, "id"},
			{look, `"id": "a", "from": "1h"`, "id"},
			{look, `"limit": "5"`, "limit"},
			{look, `"tenant": "acne"`, "tenant"},
			{erase, number, "reason"},
			{erase, `"reason": "ticket 12"`, "phone"},
			{erase, number + `, "reason": "ticket 12", "tenant": "acne"`, "tenant"},
			{erase, number + `, "reason": "ticket 12", "tenant": ""`, "tenant"},
			{erase, number + `, "reason": "asked by 01512 / 300 00 01"`, "reason"},
			{erase, `"account": "ann", "reason": "Ann's letter"`, "reason"},
			{erase, `"account": "ann", "reason": "asked from +49 (1512) 3000001"`, "reason"},
			{erase, number + `, "reason": "ticket 12", "tenant": null`, "tenant"},
		} {
			body, began := "{"+bad.body+"}", time.Now()
			var answers []testbed.Response
			if strings.HasPrefix(bad.route, "/admin/") {
				answers = append(answers, s.Admin(http.MethodPost, bad.route, body))
			} else {
				subject := map[string]string{verify: streams.SubjectVerify, searchRoute: streams.SubjectSearch, feedRoute: streams.SubjectFeed, eraseRoute: streams.SubjectErase}[bad.route]
				answers = append(answers, s.Post(bad.route, body), testbed.Request(conn, subject, testbed.Key, body))
			}
			for _, resp := range answers {
				if resp.Status != http.StatusBadRequest || resp.Problem().Field != bad.field || time.Since(began) > time.Second {
					s.T.Errorf("%s %.80s gave %s, want a prompt 400 about %s", bad.route, body, resp, bad.field)
				}
			}
		}
		for _, route := range []string{searchRoute, feedRoute, eraseRoute} {
			wantRefusal(s.T, route+" without history: true", postAs(s, plainKey, route, `{`+number+`}`), streams.CodeForbidden)
		}
		for _, route := range []string{look, erase} {
			wantRefusal(s.T, "a viewer's "+route, s.Send(http.MethodPost, s.AdminURL+route, testbed.ViewerToken, `{`+number+`}`), streams.CodeForbidden)
		}
		wantPage(s.T, "a search after all those refusals", s.Post(searchRoute, `{}`), "a/1")
	})
}

func TestEveryBadRangeNamesItsEnd(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for _, bad := range []struct{ from, to, field string }{{"soon", "now", "from"}, {"1h", "soon", "to"}, {"1h", "2h", "from"}} {
			answers := map[string]testbed.Response{"backtest": s.Admin(http.MethodPost, "/admin/v1/backtest", map[string]string{"from": bad.from, "to": bad.to})}
			for _, route := range []string{"usage", "audit/export", "webhooks/dead-letters"} {
				answers[route] = s.Admin(http.MethodGet, "/admin/v1/"+route+"?from="+bad.from+"&to="+bad.to, nil)
			}
			for route, resp := range answers {
				if resp.Status != http.StatusBadRequest || resp.Problem().Field != bad.field {
					s.T.Errorf("%s from %s to %s gave %s, want a 400 about %s", route, bad.from, bad.to, resp, bad.field)
				}
			}
		}
	})
}

func TestAKeyReadsOnlyItsOwnFeatures(t *testing.T) {
	testbed.Simulate(t, historyKeys, func(s *testbed.Service) {
		check := func(state, id string, allowed bool) {
			s.T.Helper()
			get := s.Send(http.MethodGet, s.URL+"/v1/verifications/"+id, payoutKey, nil)
			feedback := postAs(s, payoutKey, "/v1/verifications/"+id+"/feedback", streams.Feedback{Outcome: "fraud"})
			for _, resp := range []testbed.Response{get, feedback} {
				if allowed && resp.Status/100 != 2 || !allowed && resp.Problem().Code != streams.CodeFeatureForbidden {
					s.T.Errorf("%s, %s, gave %s", id, state, resp)
				}
			}
		}
		s.StopFuser()
		s.Submit(streams.Request{ID: "sign-in", Phone: german(1)})
		s.Submit(streams.Request{ID: "payout", Phone: german(1), Feature: "payout"})
		check("in its lane", "sign-in", false)
		check("in its lane", "payout", true)
		s.StartFuser()
		s.Await("sign-in", 1)
		s.Await("payout", 1)

		s.Reload(historyKeys, closed)
		setSwapProviders(s, down)
		if v := s.Verify(streams.Request{ID: "held", Phone: german(2)}); v.Decision != "hold" {
			s.T.Fatalf("got %s, want a hold", v.Decision)
		}
		time.Sleep(time.Minute)
		check("in the archive", "sign-in", false)
		check("in the archive", "payout", true)
		check("in a hold", "held", false)
		for _, route := range []string{searchRoute, feedRoute} {
			wantPage(s.T, route, postAs(s, payoutKey, route, `{}`), "payout/1")
		}
		archive := history.NewClient(&bus.Bus{Conn: s.ConnectAsService()})
		if kept, err := archive.Get(s.T.Context(), history.Get{Key: verdicts.Key("acme", "payout")}); err != nil || len(kept.Feedback) == 0 {
			s.T.Errorf("history has no feedback: %v", err)
		}
		s.Reload(historyKeys, "tenants: {acme: {retention: 1m}}")
		if resp := postAs(s, payoutKey, "/v1/verifications/long-gone/feedback", streams.Feedback{Outcome: "fraud"}); resp.Status != http.StatusAccepted {
			s.T.Errorf("feedback on an id that is not kept gave %s", resp)
		}
		var ids []string
		for _, f := range audited[records.Feedback](s, records.TypeFeedback) {
			ids = append(ids, f.ID)
		}
		if want := []string{"payout", "payout", "long-gone"}; !slices.Equal(ids, want) {
			s.T.Errorf("feedback was recorded for %v, want %v", ids, want)
		}
	})
}

func TestWaitingFeedsAreBoundedAndEndAtAStop(t *testing.T) {
	testbed.Simulate(t, historyKeys, func(s *testbed.Service) {
		t, began := s.T, time.Now()
		quiet := pageIn(t, s.Post(feedRoute, streams.Feed{WaitMS: streams.MaxFeedWaitMS - 1000}))
		if waited := time.Since(began); len(quiet.Verdicts) > 0 || quiet.Next == "" || waited.Round(time.Second) != 29*time.Second {
			t.Fatalf("a quiet feed gave %+v after %v", quiet, waited)
		}

		const followers, seats = 70, 64
		follow := func(after string) (wait func() []testbed.Response) {
			answers := make([]testbed.Response, followers)
			var waiting sync.WaitGroup
			for i := range answers {
				waiting.Go(func() { answers[i] = s.Post(feedRoute, streams.Feed{After: after, WaitMS: streams.MaxFeedWaitMS}) })
			}
			time.Sleep(5 * time.Second)
			return func() []testbed.Response {
				began := time.Now()
				if waiting.Wait(); time.Since(began) > 100*time.Millisecond {
					t.Errorf("the feeds waited %v longer", time.Since(began))
				}
				admitted := slices.DeleteFunc(answers, func(r testbed.Response) bool { return r.Problem().Layer == "feeds" })
				if len(admitted) != seats {
					t.Fatalf("%d feeds were admitted", len(admitted))
				}
				return admitted
			}
		}
		wait := follow(quiet.Next)
		wantPage(t, "another tenant's feed", postAs(s, testbed.OtherKey, feedRoute, `{}`), "")
		wantPage(t, "a search", s.Post(searchRoute, `{}`), "")
		wantRefusal(t, "a look-up", s.Lookup("a"), streams.CodeNotFound)
		s.Verify(streams.Request{ID: "a", Phone: german(1)})
		woken := wait()
		for _, resp := range woken {
			wantPage(t, "a waiting feed", resp, "a/1")
		}

		wait, began = follow(pageIn(t, woken[0]).Next), time.Now()
		if s.StopFirstIngest(); time.Since(began) > 3*time.Second {
			t.Errorf("the stop took %v", time.Since(began))
		}
		for _, resp := range wait() {
			wantRefusal(t, "a feed at the stop", resp, streams.CodeUnavailable)
		}
	})
}

func TestAFollowerMissesNothingThroughItsOwnCrashAndAnOutage(t *testing.T) {
	testbed.SimulateFleet(t, historyKeys, func(s *testbed.Service) {
		t := s.T
		wantRefusal(t, "a search in a fleet with no archivist", s.Post(searchRoute, `{}`), streams.CodeUnavailable)
		wantRefusal(t, "a look-up there", s.Lookup("none"), streams.CodeNotFound)
		archivist := s.StartArchivist(t.TempDir())
		s.Eventually("the archivist", archivist.Ready)

		const requests = 60
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		follow := func(c *client.Client) (got []streams.Verdict) {
			for saved := ""; len(got) < requests; { // each round is a new run of the follower
				for page, err := range c.Feed(ctx, streams.Feed{After: saved, Limit: 7}) {
					if err != nil {
						t.Errorf("the feed ended after %d: %v", len(got), err)
						return got
					}
					if got, saved = append(got, page.Verdicts...), page.Next; len(got)%10 == 0 {
						break
					}
				}
			}
			return got
		}
		transports, got := []string{"HTTP", "NATS"}, make([][]streams.Verdict, 2)
		var following sync.WaitGroup
		for i, transport := range transports {
			c := clientOver(s, transport)
			following.Go(func() { got[i] = follow(c) })
		}
		var sent []streams.Verdict
		send := func(count int, gap time.Duration) {
			before := len(sent)
			sent = append(sent, traffic(s, count, gap, func(i int) streams.Request {
				return streams.Request{ID: fmt.Sprint(before + i), Phone: german(before + i)}
			})...)
		}
		send(21, 200*time.Millisecond)
		archivist.Stop()
		wantRefusal(t, "a look-up that misses while no archivist answers", s.Lookup("none"), streams.CodeUnavailable)
		send(20, 2*time.Second) // for longer than the client retries any other request
		s.StartArchivist(archivist.DataDir)
		send(19, 200*time.Millisecond)
		following.Wait()
		for i, transport := range transports {
			if listed(got[i]) != listed(sent) {
				t.Errorf("over %s, the follower got %s", transport, listed(got[i]))
			}
		}
	})
}

func TestAFollowerThatFellBehindRetentionIsTold(t *testing.T) {
	testbed.Simulate(t, historyKeys, func(s *testbed.Service) {
		s.Reload(historyKeys, "tenants: {acme: {retention: 1m}}")
		saved := pageIn(s.T, s.Post(feedRoute, `{}`)).Next
		s.Verify(streams.Request{ID: "missed", Phone: german(1)})
		time.Sleep(90 * time.Second)
		var ends []error
		for _, err := range clientOver(s, "HTTP").Feed(s.T.Context(), streams.Feed{After: saved}) {
			if ends = append(ends, err); err == nil {
				break
			}
		}
		if problem, ok := errors.AsType[*streams.Problem](ends[0]); !ok || problem.Code != streams.CodeCursorExpired || len(ends) != 1 {
			s.T.Errorf("the feed gave %v", ends)
		}
	})
}

func TestAnOperatorsLookIsAuditedWithoutThePerson(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		look := func(body, want string) {
			s.T.Helper()
			wantPage(s.T, body, s.Admin(http.MethodPost, "/admin/v1/history/search", body), want)
		}
		postAs(s, testbed.OtherKey, "/v1/verifications", streams.Request{ID: "theirs", Phone: german(1)})
		setSwapProviders(s, down)
		s.Verify(streams.Request{ID: "held", Phone: german(1), Account: "user-42"})
		look(`{"id": "held"}`, "held/1")
		s.Eventually("the hold to be settled", func() bool { return allowHold(s, "held", 0).Status == http.StatusOK })
		time.Sleep(time.Minute)

		look(`{"id": "held", "tenant": "acme"}`, "held/2 held/1")
		look(`{"phone": "`+german(1)+`"}`, "held/2 theirs/1")
		look(`{"account": "user-42", "tenant": "globex"}`, "")
		look(`{"id": "`+german(1)+`"}`, "")
		s.Reload(closed, "tenants: {globex: null}")
		look(`{}`, "held/2")
		look(`{"tenant": "globex"}`, "theirs/1")

		var looks []string
		for _, r := range audited[records.Operator](s, records.TypeOperator) {
			if r.Action == "history.search" {
				looks = append(looks, strings.Join([]string{r.Operator, r.Tenant, r.Query, r.Target}, "/"))
			}
		}
		const want = "oncall//id/held oncall/acme/id/held oncall//phone/ oncall/globex/account/ oncall//id/ oncall//all/ oncall/globex/all/"
		if got := strings.Join(looks, " "); got != want {
			s.T.Errorf("the looks were audited as\n%s, want\n%s", got, want)
		}
		if export := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).String(); strings.Contains(export, german(1)[3:]) || strings.Contains(export, "user-42") {
			s.T.Error("the audit log names the person")
		}
	})
}

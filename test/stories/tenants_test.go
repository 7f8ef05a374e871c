package stories_test

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestFeedbackIsBounded(t *testing.T) {
	testbed.Simulate(t, "tenants: {acme: {retention: 5s, rate: 0}, globex: {retention: 5s}}", func(s *testbed.Service) {
		want := func(c *testbed.Caller, key, id, outcome string, status int) {
			s.T.Helper()
			if resp := c.Send(http.MethodPost, c.URL+"/v1/verifications/"+id+"/feedback", key, streams.Feedback{Outcome: outcome}); resp.Status != status {
				s.T.Fatalf("%s for %s gave %s, want %d", outcome, id, resp, status)
			}
		}
		first, second := &s.Caller, &s.StartIngest().Caller
		s.Verify(streams.Request{ID: "old", Phone: clean})
		want(first, testbed.Key, "made-up", "fraud", http.StatusNotFound)
		want(first, testbed.OtherKey, "old", "fraud", http.StatusNotFound)

		s.Verify(streams.Request{ID: "disputed", Phone: clean})
		for range 16 {
			want(first, testbed.Key, "disputed", "fraud", http.StatusAccepted)
			time.Sleep(time.Millisecond) // history takes two reports of the same instant for one
		}
		want(first, testbed.Key, "disputed", "genuine", http.StatusConflict)
		time.Sleep(time.Second)
		want(second, testbed.Key, "disputed", "genuine", http.StatusConflict)
		want(second, testbed.Key, "disputed", "fraud", http.StatusAccepted)

		s.Eventually("the verdict to expire", func() bool { return s.Lookup("old").Status == http.StatusNotFound })
		want(first, testbed.Key, "old", "fraud", http.StatusAccepted)
		for i := range 99 {
			want(first, testbed.Key, fmt.Sprint(i), "fraud", http.StatusAccepted)
		}
		want(first, testbed.Key, "one-more", "fraud", http.StatusTooManyRequests)
		want(first, testbed.OtherKey, "theirs", "fraud", http.StatusAccepted)
		s.Verify(streams.Request{ID: "new", Phone: clean})
		want(first, testbed.Key, "new", "fraud", http.StatusAccepted)
		time.Sleep(time.Second)
		want(first, testbed.Key, "one-more", "fraud", http.StatusAccepted)

		unverified := map[bool]int{}
		for _, f := range audited[records.Feedback](s, records.TypeFeedback) {
			unverified[f.Unverified]++
		}
		if want := map[bool]int{false: 17, true: 102}; !maps.Equal(unverified, want) {
			s.T.Errorf("the log's reports, by whether they are unverified, are %v, want %v", unverified, want)
		}
	})
}

func TestOneTenantsLookUpsLeaveRoomForAnothers(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		in := s.StartIngest()
		release := in.DelayAll("$JS.API.")
		var callers sync.WaitGroup
		defer callers.Wait()
		defer release()
		for range 768 { // all but the quarter that is reserved for globex
			callers.Go(func() { in.Lookup("a") })
		}
		time.Sleep(100 * time.Millisecond)
		if p := in.Lookup("a").Problem(); p.Status != http.StatusTooManyRequests || p.Layer != "lookups" {
			s.T.Errorf("past its share, acme got %+v", p)
		}
		if n := in.Metric("fuseline_share_refusals_total", `tenant="acme"`, `store="lookups"`); n != 1 {
			s.T.Errorf("%v refusals are counted", n)
		}
		time.AfterFunc(100*time.Millisecond, release)
		if resp := in.Send(http.MethodGet, in.URL+"/v1/verifications/a", testbed.OtherKey, nil); resp.Status != http.StatusNotFound {
			s.T.Errorf("globex got %s", resp)
		}
	})
}

package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestWhoMaySeeWhat(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	trial := console.Trial{Key: testbed.Key, Phone: british}
	for _, c := range []struct {
		method, url, token string
		body               any
		want               int
	}{
		{http.MethodGet, n.AdminURL + "/", "", nil, http.StatusOK},
		{http.MethodGet, n.AdminURL + "/console/missing.js", "", nil, http.StatusNotFound},
		{http.MethodGet, n.URL + "/", "", nil, http.StatusNotFound},
		{http.MethodGet, n.AdminURL + "/admin/v1/session", testbed.Key, nil, http.StatusUnauthorized},
		{http.MethodGet, n.AdminURL + "/admin/v1/demo", testbed.OperatorToken, nil, http.StatusNotFound},
		{http.MethodPost, n.AdminURL + "/admin/v1/playground", testbed.ViewerToken, trial, http.StatusForbidden},
		{http.MethodPost, n.AdminURL + "/admin/v1/playground", testbed.OperatorToken, console.Trial{Phone: british}, http.StatusBadRequest},
	} {
		if resp := n.Send(c.method, c.url, c.token, c.body); resp.Status != c.want {
			t.Errorf("%s %s: got %s, want %d", c.method, c.url, resp, c.want)
		}
	}
	if calls := n.Sim.Calls(sim.All, sim.All); calls != 0 {
		t.Errorf("refused trials made %d calls", calls)
	}

	for _, page := range []string{n.AdminURL + "/", n.URL + "/status"} {
		policy := n.Send(http.MethodGet, page, "", nil).Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", page, policy)
		}
	}

	n.Verify(streams.Request{Phone: british})
	for accept, want := range map[string]string{"*/*": "text/html", "text/html,application/json;q=0.9": "text/html", "application/json": "application/json"} {
		resp := n.Send(http.MethodGet, n.URL+"/status", "", nil, "Accept", accept)
		if got := resp.Header.Get("Content-Type"); resp.Status != http.StatusOK || !strings.HasPrefix(got, want) {
			t.Errorf("Accept %s: got %d %s, want %s", accept, resp.Status, got, want)
		}
		for _, private := range []string{"acme", "twilio", british} {
			if strings.Contains(string(resp.Body), private) {
				t.Errorf("the status names %s", private)
			}
		}
	}
}

package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestTheReadmesBacktest(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(readme), "## Decide better")
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(section)[1]

	w := testbed.New(t, "features: {payout: {}}")
	n := w.Serve()
	replay := func() string {
		_, stderr, _ := n.CLI("replay", "--config", w.ConfigPath, "--admin-url", n.AdminURL, "--admin-token", testbed.ViewerToken)
		return stderr
	}
	for id, phone := range map[string]string{"clean": german, "listed": british, "old-swap": "+4915123999004"} {
		n.Verify(streams.Request{ID: id, Phone: phone, Feature: "payout", Metadata: json.RawMessage(`{"amount": 2500}`)})
	}
	n.Post("/v1/verifications/old-swap/feedback", streams.Feedback{Outcome: "fraud"})
	w.Configure("features: {payout: {}}", "breaker: {min_calls: 3}")
	if said := replay(); said != "" {
		t.Errorf("with other breakers alone, a replay says %s", said)
	}

	w.Configure(example)
	if err := os.WriteFile(filepath.Join(filepath.Dir(w.ConfigPath), "blocked.csv"), []byte("phone\n"+british+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if said := replay(); !strings.Contains(said, "fuseline backtest --config") {
		t.Errorf("with another policy, a replay says %q", said)
	}
	for args, want := range map[string]string{
		"--from 7d": `(?s): 3, of which 2 changed and 0 unknowable.*allow +deny +1 +0 +0 +acme/listed.*allow +step_up +1 +1 +0 +acme/old-swap.*` +
			`payout +big-payout +1.*Cost: 0.00 EUR then, 0.19 EUR now.*come to 0.39 EUR`,
		"--tenant acme -o json": `"verdicts":3,"changed":2,"unknowable":0,"changes":\[\{"from":"allow","to":"deny","count":1,"fraud":0,"genuine":0,.*"then":0,.*"now":0.19`,
		"--to 2d":               `^No verdict`,
	} {
		got := n.Operate(append([]string{"backtest", "--config", w.ConfigPath}, strings.Fields(args)...)...)
		if !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("backtest %s gave\n%s\nwant %s", args, got, want)
		}
	}
}

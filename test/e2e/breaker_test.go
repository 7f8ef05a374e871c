package e2e_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

func breakerWantText(t *testing.T, text string, patterns ...string) {
	t.Helper()
	t.Log(text)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

func TestBreakerCommands(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	outageVerify(n, outageDE, 3)
	n.Eventually("the fleet's numbers", func() bool { return strings.Contains(n.Operate("status"), "3 verdicts") })
	breakerWantText(t, n.Operate("status"), `p1 +3 +0 +0`, `All 6 breakers are closed`)

	breakerWantText(t, n.Operate("breaker", "open", "vonage", "--reason", "their upgrade"), `vonage/\* is open`)
	n.Stop()
	n.Start()
	if s := outageVerify(n, outageGB, 1); s.Reason != "breaker_open" || n.Sim.Calls(sim.Vonage, "GB") > 0 {
		t.Errorf("after a restart, Vonage's signal is %+v", s)
	}
	breakerWantText(t, n.Operate("status"), `stopping calls: 1 of`, `vonage +\* +open .* forced open by oncall: their upgrade`)
	breakerWantText(t, n.Operate("breaker", "release", "vonage", "--reason", "done"), `is half_open`)
	n.Eventually("probes to close it", func() bool {
		return outageVerify(n, outageGB, 1).Source == "live" && outageBreaker(n, "*").State == health.Closed
	})

	breakerWantText(t, n.Operate("breaker", "drill", "vonage/de", "--reason", "quarterly"), `vonage/DE is open. Probes begin in`)
	breakerWantText(t, n.Operate("breaker"), `vonage +DE +open .* drill by oncall: quarterly`, `twilio +GB +closed`)
	breakerWantText(t, n.Operate("breaker", "reset", "vonage", "DE", "--reason", "enough", "-o", "json"), `"applied":true.*"state":"closed"`)

	for _, c := range []struct {
		token, args, want string
		code              int
	}{
		{testbed.ViewerToken, "open vonage --reason x", "viewer", 1},
		{testbed.OperatorToken, "open vonage", "--reason", 2},
		{testbed.OperatorToken, "open vonnage --reason x", "hlr, twilio, vonage", 2},
		{testbed.OperatorToken, "open vonage UK --reason x", "ISO code", 2},
		{testbed.OperatorToken, "release vonage --reason x", "nobody forced it open", 2},
	} {
		args := append([]string{"breaker", "--admin-url", "$ADMIN_URL", "--admin-token", c.token}, strings.Fields(c.args)...)
		if _, stderr, code := n.CLI(args...); code != c.code || !strings.Contains(stderr, c.want) {
			t.Errorf("%s: exit %d, %s", c.args, code, stderr)
		}
	}
	if b := outageBreaker(n, "*"); b.State != health.Closed {
		t.Errorf("a refused command left %+v", b)
	}
}

func TestReplayCommand(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "breaker: {cooldown: 5m, streak: {failures: 0}}", "features: {default: {follow_up: 0s}}").Serve()
	outageVerify(n, outageDE, 10)
	n.Sim.Set(sim.Vonage, "DE", outage503)
	outageVerifyMany(n, outageDE, 11)
	opened := outageAwait(n, "DE", health.CauseFailureRate)

	var same replay.Result
	if err := json.Unmarshal([]byte(n.Operate("replay", "--config", n.ConfigPath, "--from", "1h", "-o", "json")), &same); err != nil {
		t.Fatal(err)
	}
	want := []replay.Change{{At: opened.Since, To: health.Open, Cause: opened.Cause, Why: opened.Why, CooldownMS: 300_000}}
	if len(same.Breakers) != 1 || !reflect.DeepEqual(same.Breakers[0].Replayed, want) || !reflect.DeepEqual(same.Breakers[0].Recorded, want) {
		t.Errorf("the unchanged config gives %+v, want %+v", same.Breakers, want)
	}

	// The next call may begin a moment before the third failure is stored, and is then not saved.
	n.Configure("providers: {vonage: {breaker: {streak: {failures: 3, lasting: 0s}}}}")
	breakerWantText(t, n.Operate("replay", "--config", n.ConfigPath, "--from", "1h"),
		`Replayed 63 calls`, `vonage/DE`, `- +open for 30s \(streak\)`, `open for 5m0s \(failure_rate\) +-`,
		`Failed calls saved: [1-8] of 11`, `never made`)

	for _, args := range []string{"--config /nonexistent.yaml", "--config " + n.ConfigPath + " --from 03/04/2026"} {
		if _, stderr, code := n.CLI(append([]string{"replay", "--admin-url", "$ADMIN_URL", "--admin-token", testbed.ViewerToken}, strings.Fields(args)...)...); code != 2 {
			t.Errorf("%s: exit %d, %s", args, code, stderr)
		}
	}
}

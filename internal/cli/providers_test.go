package cli_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/cli"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/trial"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestProvidersTry(t *testing.T) {
	world := testbed.New(t)
	try := func(code int, args ...string) (stdout, stderr string) {
		t.Helper()
		stdout, stderr = expectExit(t, code, "", append([]string{"providers", "try", "--config", world.ConfigPath}, args...)...)
		if strings.Contains(stdout+stderr, sim.EndSwapped) || strings.Contains(stdout+stderr, sim.Secret) {
			t.Errorf("%v printed the number or a secret:\n%s%s", args, stdout, stderr)
		}
		return stdout, stderr
	}
	calls := func() [3]int {
		return [3]int{world.Sim.Calls(sim.HLR, "GB"), world.Sim.Calls(sim.Twilio, "GB"), world.Sim.Calls(sim.Vonage, "GB")}
	}
	const number = "+447400" + sim.EndSwapped

	for _, args := range [][]string{
		{"07400" + sim.EndSwapped}, {number, "--provider", "twillio"}, {number, "--provider", ""}, {number, "--feature", "none"},
		{number, "--last-verified", "31/01/2026"}, {number, "--config", "absent.yaml"}, {"+990123456"}, {},
	} {
		if _, stderr := try(2, args...); strings.Contains(stderr, "billed") || calls() != [3]int{} {
			t.Errorf("%v made calls %v: %s", args, calls(), stderr)
		}
	}

	text, _ := try(0, "07400", sim.EndSwapped, "--country", "GB")
	for _, want := range []string{"hlr (hlr_lookups): answer in ", "  sim_swap         bad\n", "  not understood   "} {
		if !strings.Contains(text, want) || strings.Contains(text, "> GET") || calls() != [3]int{1, 1, 1} {
			t.Fatalf("calls %v; no %q in:\n%s", calls(), want, text)
		}
	}

	world.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{BadCredentials: true, Echo: true})
	text, stderr := try(1, number, "--provider", "twilio", "--raw")
	for _, want := range []string{"refused the account", "/v2/PhoneNumbers/<number>", "> Authorization: Basic <secret>", "< 401 Unauthorized", "no whole answer from twilio"} {
		if !strings.Contains(text+stderr, want) || calls() != [3]int{1, 2, 1} {
			t.Fatalf("calls %v; no %q in:\n%s%s", calls(), want, text, stderr)
		}
	}

	text, _ = try(1, number, "--provider", "vonage,twilio", "--raw", "-o", "json")
	var got struct{ Providers []trial.Report }
	if err := json.Unmarshal([]byte(text), &got); err != nil || len(got.Providers) != 2 ||
		got.Providers[0].Exchanges[0].Status != http.StatusUnauthorized || got.Providers[1].Facts["sim_swap"] != "bad" {
		t.Errorf("%v in %s", err, text)
	}
}

// noticeWriter notes that the user has been told of the bill.
type noticeWriter struct{ told atomic.Bool }

func (n *noticeWriter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "billed") {
		n.told.Store(true)
	}
	return len(p), nil
}

func TestProvidersTryTellsOfTheBillFirstAndReadsNoInput(t *testing.T) {
	var stderr noticeWriter
	server := carriertest.Stub(t, func(w http.ResponseWriter, r *http.Request) {
		if !stderr.told.Load() {
			t.Error("the call came before the notice")
		}
		carriertest.Reply(http.StatusOK, "{\"voip\": false, \"\\u001b[2J\": \"\u009b\"}")(w, r)
	})
	world := testbed.New(t, `providers: {other: {type: http, base_url: "`+server+`", request: {path: "/{digits}"}, response: {facts: {voip: body.voip}}}}`)
	var stdout strings.Builder
	args := []string{"providers", "try", carriertest.Phone, "--config", world.ConfigPath, "--provider", "other", "--raw"}
	// Reading this nil input would panic.
	if code := cli.Program.Run(t.Context(), args, &program.Stdio{Stdout: &stdout, Stderr: &stderr}); code != 0 || strings.ContainsAny(stdout.String(), "\x1b\u009b") {
		t.Errorf("exit %d: %q", code, &stdout)
	}
}

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestVoicePrimaryDiesInTheMiddleOfFiftyCalls(t *testing.T) {
	t.Parallel()
	pager := delivertest.NewReceiver(t)
	c := caller{testbed.New(t, voiceConfig, fmt.Sprintf(`
voice: {input_timeout: 1m, breaker: {cooldown: 1s, max_cooldown: 1s}}
alerts: [{type: slack, url: %q}]`, pager.URL)).Serve()}

	// Of the fifty, fifteen are done when it dies, ten are hearing the message
	// and lose the line, and the rest are dialled afterwards.
	done, after := callees(0, 15), callees(25, 50)
	var cutOff []string
	for n := 15; n < 25; n++ {
		cutOff = append(cutOff, callee(n, telnyx.EndWaits))
	}
	c.place(slices.Concat(done, cutOff)...)
	for _, number := range done {
		c.expect(number, "confirmed primary:answered")
		c.reachedOnce(number)
	}
	for _, number := range cutOff {
		c.listening(number, telnyx.Primary)
	}
	c.Telnyx.Set(telnyx.Primary, telnyx.Down)
	c.place(after...)
	for _, number := range cutOff {
		c.listening(number, telnyx.Backup)
		if err := c.Telnyx.Press(number, "2"); err != nil {
			t.Fatal(err)
		}
	}
	for _, number := range cutOff {
		c.expect(number, "blocked primary:route_failed backup:answered")
		legs, texts := c.Telnyx.Legs(number), c.Telnyx.Texts(number)
		if len(legs) != 2 || legs[1].Heard[0] != backupNotice+" "+fraudAlert || len(texts) != 1 {
			t.Errorf("%s saw %+v, and was texted %+v", number, legs, texts)
		}
	}
	for _, number := range after {
		if call := c.reachedOnce(number); call.Result != "confirmed" || call.Route != telnyx.Backup {
			t.Errorf("%s: %s", number, callStory(call))
		}
	}

	// Traffic returns with nobody's help.
	c.awaitBreaker(telnyx.Primary, "US", health.HalfOpen)
	c.Telnyx.Set(telnyx.Primary, telnyx.Healthy)
	c.place(callee(50, "0101"))
	c.expect(callee(50, "0101"), "confirmed primary:answered")
	c.awaitBreaker(telnyx.Primary, "US", health.Closed)
	c.place(callees(51, 55)...)
	for _, number := range callees(51, 55) {
		c.expect(number, "confirmed primary:answered")
	}

	var log []byte
	c.Eventually("the audit log to have the recovery", func() bool {
		path := filepath.Join(t.TempDir(), "audit.jsonl")
		c.Operate("audit", "export", "--out", path)
		log, _ = os.ReadFile(path) // an empty log has no recovery
		var states []health.State
		for line := range bytes.Lines(log) {
			var r records.Transition
			if json.Unmarshal(line, &r) == nil && r.Provider == "voice-primary" && r.Country == "US" && r.To != "" {
				states = append(states, r.To)
			}
		}
		return len(states) >= 3 && states[0] == health.Open && states[len(states)-1] == health.Closed
	})
	alerts := pager.Await(2)
	for _, alert := range alerts[:2] {
		if !strings.Contains(string(alert.Body), "voice-primary") {
			t.Errorf("an alert was %s", alert.Body)
		}
	}
	if all := c.Logs() + string(log) + string(alerts[0].Body); strings.Contains(all, "1202555") || strings.Contains(all, "1202580") || strings.Contains(all, telnyx.APIKey) {
		t.Errorf("a number or a key got out:\n%s", all)
	}
}

func TestVoiceThreeFailuresOpenOneCountryOfOneRoute(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig, "{voice: {breaker: {cooldown: 4m}}, tenants: {acme: {call_countries: [US, GB]}}}").Serve()}
	c.Telnyx.Set(telnyx.Primary, telnyx.SIP503)
	for _, number := range callees(0, 3) {
		c.place(number)
		c.expect(number, "confirmed primary:route_failed backup:answered")
	}
	c.awaitBreaker(telnyx.Primary, "US", health.Open)
	c.Telnyx.Set(telnyx.Primary, telnyx.Healthy)
	c.place(callee(3, "0101"), "+447400123456")
	c.expect(callee(3, "0101"), "confirmed backup:answered")
	c.expect("+447400123456", "confirmed primary:answered")

	// With every route down a call fails, and in the end without a dial.
	c.Telnyx.Set(telnyx.Backup, telnyx.SIP503)
	for _, number := range callees(4, 7) {
		c.place(number)
		c.expect(number, "failed backup:route_failed")
	}
	c.awaitBreaker(telnyx.Backup, "US", health.Open)
	c.place(callee(7, "0101"))
	c.expect(callee(7, "0101"), "failed")
}

func TestVoiceBusyCustomersOpenNothingUnlessCounted(t *testing.T) {
	t.Parallel()
	for causes, want := range map[string]struct {
		busy, next string
		state      health.State
	}{
		"[]":                              {"unreached primary:busy", "confirmed primary:answered", health.Closed},
		"[user_busy, no_answer, timeout]": {"unreached primary:busy backup:busy", "failed", health.Open},
	} {
		t.Run(causes, func(t *testing.T) {
			t.Parallel()
			c := caller{testbed.New(t, voiceConfig, "voice: {breaker: {cooldown: 4m}, count_as_failure: "+causes+"}").Serve()}
			for n := range 3 {
				c.place(callee(n, telnyx.EndBusy))
				c.expect(callee(n, telnyx.EndBusy), want.busy)
			}
			if want.state == health.Open {
				c.awaitBreaker(telnyx.Backup, "US", health.Open)
			}
			c.Eventually("health to judge the three calls", func() bool {
				b := c.breaker(telnyx.Primary, "US")
				return b.State == want.state && (b.State == health.Open || b.Traffic != nil && b.Traffic.Calls == 3)
			})
			c.place(callee(3, "0101"))
			c.expect(callee(3, "0101"), want.next)
		})
	}
}

func TestVoiceGetsThroughEveryKindOfFault(t *testing.T) {
	t.Parallel()
	for fault, tc := range map[telnyx.Fault]struct{ config, want string }{
		telnyx.HTTP503:      {"", "confirmed primary:dial_failed backup:answered"},
		telnyx.Barred:       {"", "confirmed primary:dial_failed backup:answered"},
		telnyx.Throttled:    {"", "confirmed primary:dial_failed backup:answered"},
		telnyx.LostResponse: {"", "confirmed primary:answered"},
		telnyx.Silent:       {"voice: {ring_timeout: 5s, event_timeout: 2s}", "confirmed primary:silence backup:answered"},
		telnyx.Hang: {
			strings.Replace(telnyx.VoiceYAML("$SIM"), "type: telnyx", "type: telnyx\n      timeout: 200ms", 1),
			"confirmed primary:dial_failed backup:answered",
		},
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			c := caller{testbed.New(t, voiceConfig, tc.config).Serve()}
			c.Telnyx.Set(telnyx.Primary, fault)
			number := callee(0, "0101")
			c.place(number)
			c.expect(number, tc.want)
			c.reachedOnce(number)
		})
	}
}

func TestVoiceCallsBackWhenTheLineDropsInMidMessage(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig).Serve()}
	for n := range 3 {
		number := callee(n, telnyx.EndWaits)
		c.Telnyx.Set(telnyx.Primary, telnyx.Healthy)
		c.place(number)
		c.listening(number, telnyx.Primary)
		c.Telnyx.Set(telnyx.Primary, telnyx.Down)
		c.listening(number, telnyx.Backup)
		if err := c.Telnyx.Press(number, "2"); err != nil {
			t.Fatal(err)
		}
		c.expect(number, "blocked primary:route_failed backup:answered")
		if texts := c.Telnyx.Texts(number); len(texts) != 1 {
			t.Errorf("texts: %+v", texts)
		}
	}
	// Connecting a call does not make up for dropping it.
	c.awaitBreaker(telnyx.Primary, "US", health.Open)
}

func TestVoiceFailsWhenNoRouteTakesADial(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig, "voice: {breaker: {cooldown: 4m}}").Serve()}
	c.Telnyx.Set(telnyx.Primary, telnyx.HTTP503)
	c.Telnyx.Set(telnyx.Backup, telnyx.HTTP503)
	c.place(callees(0, 3)...)
	for _, number := range callees(0, 3) {
		c.expect(number, "failed primary:dial_failed backup:dial_failed")
	}
	c.awaitBreaker(telnyx.Primary, "US", health.Open)
	c.awaitBreaker(telnyx.Backup, "US", health.Open)
	c.place(callee(3, "0101"))
	c.expect(callee(3, "0101"), "failed")
}

func TestVoiceCallOutlivesAReloadThatRemovesItsRoute(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig).ServeBinary()}
	number := callee(0, telnyx.EndWaits)
	c.place(number)
	c.listening(number, telnyx.Primary)

	before := c.Metric("fuseline_config_hash")
	c.Configure(strings.ReplaceAll(voiceConfig, telnyx.Primary, "other"))
	c.Signal(syscall.SIGHUP)
	c.Eventually("the reload", func() bool { return c.Metric("fuseline_config_hash") != before })
	if err := c.Telnyx.Press(number, "2"); err != nil {
		t.Fatal(err)
	}
	c.expect(number, "blocked primary:answered")
	c.reachedOnce(number)
}

func TestVoiceDrillEndsInASingleProbe(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig, "voice: {breaker: {cooldown: 1s}}").Serve()}
	c.Operate("breaker", "drill", "voice-primary", "US", "--reason", "rehearsal")
	c.awaitBreaker(telnyx.Primary, "US", health.HalfOpen)

	// The probe hears nothing, so it is still out when the other calls are done.
	c.Telnyx.Set(telnyx.Primary, telnyx.Silent)
	c.place(callees(0, 10)...)
	c.Eventually("nine calls to get through", func() bool { return len(c.Telnyx.Texts("")) >= 9 })
	probes := slices.DeleteFunc(c.Telnyx.Legs(""), func(l telnyx.Leg) bool { return l.Connection != telnyx.Primary })
	if len(probes) != 1 {
		t.Errorf("the primary got %d dials", len(probes))
	}
}

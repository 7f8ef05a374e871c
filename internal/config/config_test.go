package config_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

const (
	providers = "providers: {hlr: {type: hlr_lookups, weight: 1, credentials: {key: k, secret: s}}}\n"
	tenants   = "tenants: {acme: {keys: [{secret: acme-key-0123456789}]}}\n"
	minimal   = providers + tenants
)

var keyFiles = sync.OnceValue(func() map[string][]byte {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ecDER, _ := x509.MarshalPKCS8PrivateKey(ecKey)
	return map[string][]byte{
		"rsa.pem":    pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)}),
		"ec.pem":     pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: ecDER}),
		"secret.txt": []byte("MARKER-from-a-file\r\n"),
	}
})

// dirWithKeys returns a folder that holds the files the test configs name.
func dirWithKeys(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range keyFiles() {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse([]byte(text), dirWithKeys(t), vendors.Types())
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func everything(t *testing.T) string {
	t.Helper()
	t.Setenv("ONCALL_TOKEN", "MARKER-oncall-token")
	text, err := os.ReadFile("testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	spelledOut := parse(t, `
nats: {replicas: 1, sync: interval}
retention: {verdicts: 24h, max_verdicts: 0, outcomes: 7d, calls: 168h, dead_letters: 13d24h}
breaker: {window: 60s, min_calls: 10, failure_rate: 0.5, slow_p95: 3s, streak: {failures: 5, lasting: 15s},
  cooldown: 30s, max_cooldown: 5m, success_threshold: 2}
admission: {slo: 80ms, weights: {p1: 16, p2: 3, p3: 1}}
providers:
  hlr: {type: hlr_lookups, weight: 1, credentials: {key: k, secret: s}, timeout: 5s, max_concurrent: 256,
    base_url: "https://www.hlr-lookups.com/"}
features:
  default: {posture: step_up, on_no_coverage: step_up, require: [], swap_window: 24h, providers: [], min_providers: 2,
    veto: {sim_swap: deny, invalid_number: deny, reassigned: deny},
    penalties: {call_forwarding: 0.6, voip: 0.5, sms_pumping: 0.5, unreachable: 0.3, roaming: 0.05, ported: 0},
    deadline: 2s, reuse_for: 0s, max_stale: 0, hold_for: 24h, audit: notable,
    require_all: [], follow_up: 1h, on_late_veto: none}
tenants:
  acme: {rate: 0, min_trust: 0.6, nats_password: acme-key-0123456789, keys: [{secret: acme-key-0123456789, classes: [p1]}]}
voice: {breaker: {streak: {failures: 3, lasting: 0s}, success_threshold: 1}}
`)
	bare := parse(t, minimal)
	equal(t, "changes", config.Changes(bare, spelledOut), nil)
	equal(t, "hash", bare.Hash, spelledOut.Hash)
	equal(t, "warnings", bare.Warnings, []string{"line 1: features.default: vetoes sim_swap, " + unseen})
}

func TestProvidersByCountry(t *testing.T) {
	twilio := parse(t, everything(t)).Providers["twilio"]
	home := twilio.SiteFor("US")
	equal(t, "default site", []any{home.BaseURL, home.OwnCredentials}, []any{"https://lookups.twilio.com", false})
	if twilio.SiteFor("NG") != home {
		t.Error("a country that only sets weights should share the provider's site")
	}
	gb := twilio.SiteFor("GB")
	equal(t, "GB", []any{gb.BaseURL, gb.Credentials.Key.Reveal(), gb.OwnCredentials, gb.Packages},
		[]any{"https://ie.example.com", "MARKER-ie-key", true, home.Packages})
	norway := twilio.SiteFor("NO")
	equal(t, "NO", []any{norway.Packages, norway.Credentials, norway.OwnCredentials}, []any{[]string{"line_status"}, home.Credentials, false})

	for country, want := range map[string]float64{"US": 0.4, "GB": 0.4, "NG": 0.3, "CN": 0} {
		weight, _ := twilio.WeightsFor(country)
		equal(t, country+" weight", weight, want)
	}
	_, byCarrier := twilio.WeightsFor("NG")
	equal(t, "carriers", byCarrier, map[string]float64{"62130": 0.25})
}

func TestBreakersInherit(t *testing.T) {
	c := parse(t, everything(t))
	want := c.Breaker
	equal(t, "unknown provider", c.BreakerFor("gone"), want)
	want.Streak.Failures, want.Cooldown, want.MaxCooldown = 0, 10*time.Minute, 10*time.Minute
	equal(t, "twilio", c.BreakerFor("twilio"), want)
	voice := c.BreakerFor("voice-backup")
	equal(t, "voice", []any{voice.Window, voice.Streak, voice.SuccessThreshold}, []any{45 * time.Second, config.Streak{Failures: 3}, 1})
}

func TestFeaturesStartFromDefault(t *testing.T) {
	c := parse(t, minimal+`
features:
  payout: {veto: {sim_swap: none, voip: none, reassigned: hold}, require: [sim_swap, voip], penalties: {roaming: 0.2}}
  login:
  default: {posture: closed, require: [ported], veto: {reassigned: none}, penalties: {voip: 0.1}}
`)
	payout, login := c.Features["payout"].Policy, c.Features["login"].Policy
	equal(t, "posture", payout.Posture, fusion.PostureClosed)
	equal(t, "require", payout.Require, fusion.SIMSwap|fusion.VoIP)
	equal(t, "veto", payout.Veto, map[fusion.Facts]fusion.Decision{fusion.InvalidNumber: fusion.Deny, fusion.Reassigned: fusion.Hold})
	equal(t, "penalties", []float64{payout.Penalties[fusion.SIMSwap], payout.Penalties[fusion.VoIP], payout.Penalties[fusion.Roaming]},
		[]float64{1, 0.1, 0.2})
	equal(t, "login", login, c.Features["default"].Policy)
	equal(t, "login's vetoes", login.Vetoes(), fusion.SIMSwap|fusion.InvalidNumber)
	equal(t, "login's penalties", []float64{login.Penalties[fusion.Reassigned], login.Penalties[fusion.Roaming]}, []float64{1, 0.05})
}

func TestAuthenticate(t *testing.T) {
	text := everything(t)
	c := parse(t, text)
	tenant, key := c.Authenticate("MARKER-from-a-file")
	if tenant == nil {
		t.Fatal("the key from a file is not known")
	}
	equal(t, "key", []any{tenant.Name, tenant.Burst, key.Classes}, []any{"acme", 1000.0, []lanes.Class{lanes.P3, lanes.P0}})
	if _, again := parse(t, text).Authenticate("MARKER-from-a-file"); again.ID != key.ID || key.ID == tenant.Keys[0].ID {
		t.Errorf("key IDs should be stable and distinct: %s, %s, %s", key.ID, again.ID, tenant.Keys[0].ID)
	}
	for _, wrong := range []string{"", "MARKER-from-a-fil", "MARKER-oncall-token", strings.Repeat("x", 500)} {
		if tenant, key := c.Authenticate(wrong); tenant != nil || key != nil {
			t.Errorf("%q was taken for a key", wrong)
		}
	}
	token, ok := c.AdminToken("MARKER-oncall-token")
	equal(t, "token", []any{ok, token.Name, token.Role}, []any{true, "oncall", config.RoleOperator})
	if _, ok := c.AdminToken("MARKER-from-a-file"); ok {
		t.Error("a tenant's key was taken for an operator's token")
	}
	equal(t, "allocations", testing.AllocsPerRun(10, func() { c.Authenticate("MARKER-from-a-file") }), 0)
}

func TestVariablesAreNotReadAsYAML(t *testing.T) {
	t.Setenv("KEY", `a: [b, "${RATE}"] # c`)
	t.Setenv("RATE", "0.5")
	acme := parse(t, providers+`tenants: {acme: {rate: "${RATE}", keys: [{secret: "$x-${KEY}-$${KEY}"}]}}`).Tenants["acme"]
	equal(t, "secret", acme.Keys[0].Secret.Reveal(), `$x-a: [b, "${RATE}"] # c-${KEY}`)
	equal(t, "rate and burst", []float64{acme.Rate, acme.Burst}, []float64{0.5, 1})
}

func TestAnchorsAndMerges(t *testing.T) {
	c := parse(t, tenants+`
providers:
  a: &hlr {type: hlr_lookups, weight: 1, timeout: 1s, credentials: {key: k, secret: s}}
  b: {<<: *hlr, weight: 2}
  c: *hlr
`)
	equal(t, "names", slices.Sorted(maps.Keys(c.Providers)), []string{"a", "b", "c"})
	equal(t, "b", []any{c.Providers["b"].Weight, c.Providers["b"].Timeout}, []any{2.0, time.Second})
}

func TestSecretsStayHidden(t *testing.T) {
	c := parse(t, everything(t))
	var shown strings.Builder
	for _, part := range []any{c, c.Providers["twilio"], c.Providers["vonage"], c.Tenants["acme"], c.Tenants["acme"].Keys[0]} {
		fmt.Fprintf(&shown, "%v %+v %#v", part, part, part)
		slog.New(slog.NewTextHandler(&shown, nil)).Info("config", "part", part)
		if err := json.NewEncoder(&shown).Encode(part); err != nil {
			t.Fatal(err)
		}
	}
	fmt.Fprint(&shown, config.Changes(c, parse(t, minimal)), config.Changes(parse(t, minimal), c), c.Warnings)
	for _, secret := range []string{"MARKER", "PRIVATE KEY"} {
		if i := strings.Index(shown.String(), secret); i >= 0 {
			t.Errorf("a secret is shown: %s", shown.String()[max(0, i-80):i+len(secret)])
		}
	}
}

func TestChanges(t *testing.T) {
	text := everything(t)
	old := parse(t, text)
	rotated := parse(t, strings.Replace(text, "MARKER-ie-key", "MARKER-new-key", 1))
	if rotated.Hash == old.Hash {
		t.Error("a new secret should change the hash")
	}
	updated := parse(t, strings.NewReplacer(
		"MARKER-ie-key", "MARKER-new-key", "weight: 0.30", "weight: 0", "+12025550100", "+12025550199",
		"call_countries: [NO, GB]", "ip_rate: 5", "audit: all", "audit: all, require: [sim_swap]",
	).Replace(text))
	equal(t, "changes", config.Changes(old, updated), []string{
		"features.payout.require: set to sim_swap",
		"providers.twilio.countries.GB.credentials.key: changed",
		"providers.twilio.countries.NG.weight: 0.3 -> 0",
		"tenants.acme.call_countries: removed",
		"tenants.acme.ip_rate: 0 -> 5",
		"voice.routes[0].from: changed",
		"voice.routes[1].from: changed",
	})
}

func TestChangesQuoteNoURLThatMayHoldASecret(t *testing.T) {
	version := func(n string) *config.Config {
		return parse(t, strings.ReplaceAll(`
providers:
  p:
    type: camara_sim_swap
    weight: 1
    base_url: https://a.example/SECRET
    path: /SECRET
    credentials: {grant: ciba, client_id: c, secret: s, token_url: "https://a.example/SECRET", authorize_url: "https://a.example/?SECRET"}
    countries: {DE: {base_url: "https://de.example/SECRET"}}
voice: {routes: [{name: r, base_url: "https://a.example/SECRET", connection_id: c, from: "+12025550100", credentials: {api_key: k, public_key: `+strings.Repeat("A", 43)+`=}}]}
tenants: {acme: {keys: [{secret: a-key-for-the-config-tests}]}}`, "SECRET", "hunter"+n))
	}
	changes := config.Changes(version("1"), version("2"))
	if len(changes) < 6 || strings.Contains(fmt.Sprint(changes), "hunter") {
		t.Errorf("got %q", changes)
	}
}

func TestWarnings(t *testing.T) {
	c := parse(t, `providers:
  old: {type: vonage_number_insight, weight: 1, base_url: "http://example.com", credentials: {key: k, secret: s}}
  idle: {type: hlr_lookups, credentials: {key: k, secret: s}}
tenants: {acme: {keys: [{secret: short}]}}`)
	equal(t, "warnings", c.Warnings, []string{
		"line 1: features.default: vetoes sim_swap, " + unseen,
		"line 2: providers.old.base_url: http:// is not encrypted; use https:// outside your own network",
		"line 2: providers.old.type: Vonage ends Number Insight on 2027-02-04; move to vonage_identity_insights",
		"line 3: providers.idle: has no weight and is nobody's fallback, so it is never asked",
		"line 4: tenants.acme.keys[0].secret: is short enough to guess; use at least 16 random characters",
	})
}

func TestLive(t *testing.T) {
	first, second := &config.Config{}, &config.Config{}
	live := config.NewLive(first)
	changed := live.Changed()
	isClosed := func(ch <-chan struct{}) bool {
		select {
		case <-ch:
			return true
		default:
			return false
		}
	}
	equal(t, "before", []bool{isClosed(changed), live.Get() == first}, []bool{false, true})
	live.Swap(second)
	equal(t, "after", []bool{isClosed(changed), isClosed(live.Changed()), live.Get() == second}, []bool{true, false, true})
}

func BenchmarkAuthenticate(b *testing.B) {
	c, err := config.Parse([]byte(minimal), "", vendors.Types())
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		c.Authenticate("acme-key-0123456789")
	}
}

package config_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"strconv"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

const (
	oneTenant = "tenants: {acme: {keys: [{secret: a-key-for-the-vendor-tests-0123456789}]}}\n"
	anyTwilio = "type: twilio_lookup, credentials: {key: k, secret: s}"
	anyCAMARA = `type: camara_sim_swap, base_url: "https://operator.example", credentials: {token_url: "https://operator.example/t", client_id: c, `
)

func TestWhatIsSaidOfAProvider(t *testing.T) {
	vonage := "type: vonage_identity_insights, credentials: {application_id: a, private_key: " + strconv.Quote(sim.PrivateKey()) + "}"
	p224 := strconv.Quote(carriertest.EncodeKey(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)))
	for _, c := range []struct{ settings, want string }{
		{vonage, "warning: providers.p.packages: lacks original_carrier"},
		{vonage + ", packages: [sim_swap, original_carrier], countries: {DE: {weight: 2}}", ""},
		{vonage + ", packages: [sim_swap, original_carrier], countries: {DE: {packages: [sim_swap]}}", "warning: providers.p.countries.DE.packages: lacks"},
		{anyTwilio + ", sandbox: true", "warning: providers.p.sandbox: lets a +990"},
		{anyTwilio + `, base_url: "http://[2001:db8::1]:8080"`, "warning: providers.p.base_url: http:// is not encrypted"},
		{anyTwilio + `, base_url: "http://[::ffff:203.0.113.1]"`, "warning: providers.p.base_url: http:// is not encrypted"},
		{anyTwilio + `, base_url: "http://[::1]"`, ""},
		{anyTwilio + `, base_url: "http://[fd00::1]"`, ""},
		{anyTwilio + ", sandbox: false", ""},
		{anyTwilio + ", sandbox: maybe", "must be true or false"},
		{anyTwilio + ", path: /v3", "providers.p.path: is not used by the type twilio_lookup"},
		{anyCAMARA + "secret: s}, path: sim-swap", "providers.p.path: must start with /"},
		{anyCAMARA + `secret: s}, path: "/a?b"`, "providers.p.path: must start with /"},
		{anyCAMARA + "secret: s, grant: ciba}", "providers.p.credentials.authorize_url: is required"},
		{anyCAMARA + `secret: s, authorize_url: "https://operator.example/a"}`, "authorize_url: is used only with grant: ciba"},
		{anyCAMARA + "private_key: " + p224 + "}", "warning: providers.p.credentials.private_key: cannot sign a JWT"},
	} {
		var said string
		if cfg, err := config.Parse([]byte(oneTenant+"providers: {p: {weight: 1, "+c.settings+"}}"), "", vendors.Types()); err != nil {
			said = err.Error()
		} else {
			for _, w := range cfg.Warnings {
				said += "warning: " + strings.TrimPrefix(w, "line 2: ")
			}
		}
		if !strings.Contains(said, c.want) || c.want == "" && said != "" {
			t.Errorf("%.60s...%s: got %q, want %q", c.settings, c.settings[len(c.settings)-40:], said, c.want)
		}
	}
}

func TestDefaultsOfNewKeysAreNotHashed(t *testing.T) {
	const text = `
providers: {p: {weight: 1, type: twilio_lookup, credentials: {key: k, secret: s}}}
tenants: {acme: {keys: [{secret: a-key-for-the-vendor-tests-0123456789}], caep: [{name: idp, url: "https://idp.example", audience: a}]}}
voice: {language: de-DE}`
	equal(t, "hash", parse(t, text).Hash, "1ffc600db9158e433d5e9770afe03eb706541ebcb0f144a57ea706d6fd3d9acf") // what the first release computes
}

func TestACountryMayHaveItsOwnPath(t *testing.T) {
	p := parse(t, oneTenant+"providers: {p: {"+anyCAMARA+"secret: s}, weight: 1, path: /fr, countries: {ES: {path: /es}, BE: {packages: [check]}}}}").Providers["p"]
	equal(t, "paths", []string{p.SiteFor("FR").Path, p.SiteFor("ES").Path, p.SiteFor("BE").Path}, []string{"/fr", "/es", "/fr"})
}

func TestTheLanguageChoosesAPollyVoice(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                       "AWS.Polly.Joanna",
		"language: de-DE":                        "AWS.Polly.Vicki",
		"language: de-AT":                        "AWS.Polly.Vicki",
		"language: pt-PT":                        "AWS.Polly.Ines",
		"voice: AWS.Polly.Hans":                  "AWS.Polly.Hans",
		"language: de-DE, voice: AWS.Polly.Hans": "AWS.Polly.Hans",
		"language: de-DE, voice: female":         "female",
		"language: de-DE, voice: AWS.Polly.Joanna-Neural": "AWS.Polly.Joanna-Neural, with a warning",
		"language: sw-KE": "AWS.Polly.Joanna, with a warning",
	} {
		c := parse(t, oneTenant+"providers: {p: {weight: 1, "+anyTwilio+"}}\nvoice: {"+settings+"}")
		equal(t, settings, c.Voice.Speaker+strings.Repeat(", with a warning", len(c.Warnings)), want)
	}
}

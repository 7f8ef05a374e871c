package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

const unseen = "which no provider of this feature can see; check their types, packages and weights"

func TestLateAnswerKeysAreInherited(t *testing.T) {
	keys := func(f *config.Feature) []any {
		return []any{f.Policy.RequireAll, f.FollowUp, f.OnLateVeto, f.GraceSet}
	}
	c := parse(t, minimal+`features: {payout: {require_all: [sim_swap], follow_up: 0s, on_late_veto: revoke, grace: 500ms}, login: }`)
	equal(t, "payout", keys(c.Features["payout"]), []any{fusion.SIMSwap, time.Duration(0), "revoke", true})
	equal(t, "login", keys(c.Features["login"]), []any{fusion.Facts(0), time.Hour, "none", false})

	c = parse(t, minimal+`features: {login: , default: {require_all: [voip], follow_up: 5m, on_late_veto: revoke, grace: 0s}}`)
	equal(t, "inherited", keys(c.Features["login"]), []any{fusion.VoIP, 5 * time.Minute, "revoke", true})

	_, err := config.Parse([]byte(minimal+`features: {default: {on_late_veto: deny}}`), "", vendors.Types())
	equal(t, "fault", fmt.Sprint(err), `line 3: features.default.on_late_veto: "deny" is not valid: must be one of none, revoke`)
}

func TestAFeaturesMinTrustReplacesTheTenants(t *testing.T) {
	c := parse(t, minimal+`features: {default: {min_trust: 0.8}, login: , lax: {min_trust: 0}, plain: {min_trust: null}}`)
	for name, want := range map[string]float64{"login": 0.8, "lax": 0, "plain": 0.6} {
		equal(t, name, c.Features[name].PolicyFor(c.Tenants["acme"]).MinTrust, want)
	}
}

func TestAConfigWithoutNewKeysKeepsItsHash(t *testing.T) {
	const released = "aa9babf1bb1233392c0ff97babdb4f42b85229e5425b5510dcfb3151697d2b54" // what the first release computes
	withPayout := func(keys string) *config.Config { return parse(t, minimal+"features: {payout: {"+keys+"}}") }
	bare, withGrace := withPayout(""), withPayout("grace: 500ms")
	equal(t, "hashes", []string{bare.Hash, withGrace.Hash}, []string{released, released})
	equal(t, "setting grace", config.Changes(bare, withGrace), []string{"features.payout.grace: set to 500ms"})
	equal(t, "removing grace", config.Changes(withGrace, bare), []string{"features.payout.grace: removed"})
	for key, change := range map[string]string{
		"follow_up: 0s":           "follow_up: 1h0m0s -> 0s",
		"on_late_veto: revoke":    "on_late_veto: none -> revoke",
		"min_trust: 0":            "min_trust: set to 0",
		"require_all: [sim_swap]": "require_all: set to sim_swap",
	} {
		c := withPayout(key)
		equal(t, key, []any{c.Hash == released, config.Changes(bare, c)}, []any{false, []string{"features.payout." + change}})
	}
}

func TestFeatureWarnings(t *testing.T) {
	const (
		twilio   = "type: twilio_lookup, credentials: {key: k, secret: s}"
		hlr      = "type: hlr_lookups, credentials: {key: k, secret: s}, weight: 1"
		both     = "t: {" + twilio + ", weight: 1}, h: {" + hlr + "}"
		noSwaps  = "line 1: features.default: vetoes sim_swap, " + unseen
		outage   = "line 1: features.default: vetoes sim_swap, which only a fallback can see, and a fallback is asked only in an outage"
		lineOnly = "packages: [line_status]"
	)
	for name, test := range map[string]struct {
		providers, features string
		want                []string
	}{
		"the default veto of reassigned": {providers: both},
		"a lifted veto":                  {providers: "h: {" + hlr + "}", features: "default: {veto: {sim_swap: none}}"},
		"no swap package":                {providers: "t: {" + twilio + ", weight: 1, " + lineOnly + "}", want: []string{noSwaps}},
		"the package in one country": {
			providers: "t: {" + twilio + ", weight: 1, " + lineOnly + ", countries: {GB: {packages: [sim_swap]}}}",
		},
		"the package only where there is no weight": {
			providers: "t: {" + twilio + ", countries: {GB: {weight: 1, " + lineOnly + "}, DE: {weight: 0}}}", want: []string{noSwaps},
		},
		"a weight for one carrier": {providers: "t: {" + twilio + ", countries: {GB: {carriers: {23410: {weight: 1}}}}}"},
		"only a fallback":          {providers: "t: {" + twilio + "}, h: {" + hlr + ", fallback: t}", want: []string{outage}},
		"the feature's own providers": {
			providers: both, features: "payout: {providers: [h], require: [sim_swap, ported], require_all: [voip]}",
			want: []string{
				"line 3: features.payout: vetoes sim_swap, " + unseen,
				"line 3: features.payout.require: requires sim_swap, " + unseen,
				"line 3: features.payout.require_all: requires voip, " + unseen,
			},
		},
		"a veto that the file sets": {
			providers: both, features: "default: {veto: {reassigned: deny}}, login: , news: {veto: {reassigned: none}}",
			want: []string{
				"line 3: features.default.veto.reassigned: vetoes reassigned, " + unseen,
				"line 3: features.login: vetoes reassigned, " + unseen,
			},
		},
		"an inherited cache": {
			providers: both,
			features: "default: {reuse_for: 5m, max_stale: 1h}, login: , a: {require: [sim_swap], max_stale: 0s}, " +
				"b: {require_all: [sim_swap], reuse_for: 5m}",
			want: []string{
				"line 3: features.a: requires sim_swap but inherits reuse_for, so it uses answers up to 5m0s old; set reuse_for here, to 0s or to keep it",
				"line 3: features.b: requires sim_swap but inherits max_stale, so it uses answers up to 1h0m0s old; set max_stale here, to 0s or to keep it",
			},
		},
	} {
		text := "providers: {" + test.providers + "}\n" + tenants
		if test.features != "" {
			text += "features: {" + test.features + "}"
		}
		equal(t, name, parse(t, text).Warnings, test.want)
	}
}

// subsets lists every choice of packages as a YAML list's items, starting with none.
func subsets(packages ...string) []string {
	all := []string{""}
	for _, name := range packages {
		for _, others := range all {
			all = append(all, others+name+",")
		}
	}
	return all
}

func TestWarningsAgreeWithWhatAdaptersSee(t *testing.T) {
	const everyFact, keyAndSecret = ^fusion.Facts(0), "credentials: {key: k, secret: s}"
	dir := dirWithKeys(t)
	for kind, choices := range map[string][]string{
		"twilio_lookup, " + keyAndSecret: subsets(
			"sim_swap", "line_type_intelligence", "call_forwarding", "line_status", "sms_pumping_risk", "reassigned_number"),
		"vonage_identity_insights, credentials: {application_id: a, private_key_file: rsa.pem}": subsets(
			"format", "sim_swap", "current_carrier", "original_carrier", "roaming", "reachability"),
		"camara_sim_swap, credentials: {token_url: 'http://127.0.0.1', client_id: c, secret: s}": subsets("check", "retrieve_date"),
		"vonage_number_insight, " + keyAndSecret:                                                 subsets(),
		"hlr_lookups, " + keyAndSecret:                                                           subsets(),
	} {
		for _, packages := range choices {
			if packages != "" {
				packages = "packages: [" + packages + "]"
			}
			c, err := config.Parse(fmt.Appendf(nil, "providers: {p: {type: %s, base_url: 'http://127.0.0.1', weight: 1, %s}}\n%sfeatures: {default: {require: [%s]}}",
				kind, packages, tenants, everyFact), dir, vendors.Types())
			if err != nil {
				t.Fatal(err)
			}
			adapter, err := vendors.New(c.Providers["p"], &c.Providers["p"].Site)
			if err != nil {
				t.Fatal(err)
			}
			sees := adapter.Sees(carrier.Query{LastVerified: time.Now()})
			for fact := range everyFact.Each() {
				warned := slices.ContainsFunc(c.Warnings, func(w string) bool { return strings.Contains(w, "requires "+fact.String()+",") })
				if warned == sees.Has(fact) {
					t.Errorf("%s, %s: the adapter sees %s, but the warnings are %q", kind, packages, sees, c.Warnings)
				}
			}
		}
	}
}

func TestALateVetosRevocationNeedsAnIssuer(t *testing.T) {
	const (
		receiver = "tenants: {acme: {keys: [{secret: 0123456789abcdef}], caep: [{name: idp, url: 'https://idp.example', audience: a}]}}\n"
		revokes  = "features: {login: {on_late_veto: revoke}}\n"
	)
	for text, warns := range map[string]bool{
		receiver + revokes: true,
		receiver + revokes + "public_url: https://fuseline.example":     false,
		receiver + revokes + "caep: {issuer: 'https://issuer.example'}": false,
		receiver:          false,
		tenants + revokes: false,
	} {
		if got := strings.Join(parse(t, providers+text).Warnings, "\n"); strings.Contains(got, "have no issuer") != warns {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

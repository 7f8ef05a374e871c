package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

func faults(t *testing.T, text string) []config.Fault {
	t.Helper()
	_, err := config.Parse([]byte(text), dirWithKeys(t), vendors.Types())
	wrong, ok := errors.AsType[*config.Error](err)
	if !ok {
		t.Fatalf("got %v, want faults, for:\n%s", err, text)
	}
	return wrong.Faults
}

func TestEachMistakeIsOneFault(t *testing.T) {
	t.Setenv("EMPTY", "")
	section := func(text string) string { return minimal + text }
	provider := func(text string) string {
		return tenants + "providers:\n  p: {weight: 1, " + text + "}"
	}
	twilio := func(text string) string {
		return provider("type: twilio_lookup, credentials: {key: k, secret: s}, " + text)
	}
	features := func(text string) string {
		return tenants + "providers: {twilio: {type: twilio_lookup, weight: 1, credentials: {key: k, secret: s}}}\nfeatures: {" + text + "}"
	}
	camara := func(text string) string {
		return provider(`type: camara_sim_swap, base_url: "https://a", credentials: {token_url: "https://a", client_id: c, ` + text + "}")
	}
	tenant := func(text string) string { return providers + "tenants:\n  t: {keys: [{secret: k}], " + text + "}" }
	key := func(text string) string { return providers + "tenants:\n  t: {keys: [" + text + "]}" }
	const hook = `{name: a, url: "https://a", secret: whsec_YWJj`

	for _, test := range []struct{ text, want string }{
		{section("colour: red"), "colour: unknown key; the keys here are public_url, admin,"},
		{section("features: {f: {min_trust: 2}}"), "features.f.min_trust: \"2\" is not valid: must be from 0 to 1"},
		{section("features: {f: {packages: {nobody: [sim_swap]}}}"), "features.f.packages.nobody: is not a provider"},
		{features("default: {packages: {twilio: [swap]}}, f: "), `features.default.packages.twilio[0]: "swap" is not valid`},
		{features("f: {packages: {twilio: []}}"), "features.f.packages.twilio: needs at least one of sim_swap,"},
		{section("admission: {weights: {p0: 1}}"), "weights.p0: unknown key; the keys here are p1, p2, p3"},
		{section("admission: {weights: {p3: 0}}"), "weights.p3: must be more than 0"},
		{section("nats: {replicas: 1, replicas: 3}"), "nats.replicas: is given twice; see line 3"},
		{twilio("rate: -1"), `providers.p.rate: "-1" is not valid: must not be negative`},
		{twilio("countries: {DE: {rate: 5}}"), "countries.DE.rate: a rate belongs to an account"},
		{section("nats: {replicas: 7}"), "must be from 1 to 5"},
		{section("nats: {replicas: 1.5}"), "must be a whole number"},
		{section("nats: {sync: never}"), `"never" is not valid: must be one of interval, always`},
		{section("nats: {password: '${EMPTY}'}"), "nats.password: is empty"},
		{section("nats: {password: acme-key-0123456789}"), "could then log in as the service"},
		{section("nats: [1]"), "nats: must be a mapping"},
		{section("retention: {verdicts: 10ms}"), "must be at least 1s"},
		{section("retention: {verdicts: 60000d}"), "must be at most 3650d"},
		{section("breaker: {window: 60}"), "must be a duration with its unit"},
		{section("breaker: {window: -1s}"), "must not be negative"},
		{section("breaker: {window: 0s}"), "breaker.window: must be more than 0"},
		{section("breaker: {window: }"), "breaker.window: has no value"},
		{section("breaker: {failure_rate: 50}"), "must be from 0 to 1"},
		{section("breaker: {failure_rate: NaN}"), "must be a number"},
		{section("breaker: {failure_rate: .nan}"), "must be a number"},
		{section("breaker: {failure_rate: Inf}"), "is too large"},
		{section("breaker: {max_cooldown: 10s}"), "must be at least cooldown, which is 30s"},
		{section("trusted_proxies: [proxy]"), "trusted_proxies[0]: \"proxy\" is not valid: must be an IP address"},
		{section("trusted_proxies: 10.0.0.1"), "must be a list"},
		{section("features: {default: {posture: ajar}, child: {}}"), "features.default.posture"},
		{section("features: {default: {penalties: {voip: 2}}, child: {}}"), "features.default.penalties.voip"},
		{section("features: {f: {veto: {simswap: deny}}}"), "veto.simswap: a fact is one of sim_swap,"},
		{section("features: {f: {veto: {voip: allow}}}"), "must be one of step_up, hold, deny, none"},
		{section("features: {f: {require: [swap]}}"), "require[0]: \"swap\" is not valid: a fact is one of"},
		{section("features: {f: {providers: [twilio]}}"), `"twilio" is not valid: must be one of hlr`},
		{section("admin: {tokens: [{name: a, secret: acme-key-0123456789x, role: root}]}"), "must be one of viewer, operator, analyst, auditor"},
		{section("admin: {tokens: [{name: a, secret: acme-key-0123456789x, tenants: []}]}"), "must name at least one tenant"},
		{section("admin: {tokens: [{name: a, secret: acme-key-0123456789x, tenants: null}]}"), "must name at least one tenant"},
		{section("admin: {tokens: [{name: a, secret: acme-key-0123456789x, tenants: [acme, acne]}]}"), "tenants[1]: \"acne\" is not valid: must be one of the config's tenants"},
		{section("admin: {tokens: [{name: a, secret: acme-key-0123456789x, tenants: [null]}]}"), "has no value"},
		{section("caep: {private_key_file: ec.pem}"), "caep.private_key_file: must be an RSA key"},
		{section("caep: {private_key_file: secret.txt}"), "must be a private key in PEM"},
		{section("caep: {private_key_file: gone.pem}"), "cannot read gone.pem: no such file"},
		{section("caep: {private_key_file: rsa.pem, private_key: ''}"), "not both"},
		{section("alerts: [{type: pagerduty}]"), "alerts[0].routing_key: is required"},
		{section("alerts: [{type: slack, url: 'https://a', api_key: k}]"), "is not used by the type slack"},
		{section("alerts: [{type: email}]"), "must be one of slack,"},
		{section("alerts: [slack]"), "alerts[0]: must be a mapping"},
		{section("voice: {count_as_failure: [busy]}"), "user_busy"},
		{section("voice: {routes: [{name: a, connection_id: 1, from: '+12025550100', credentials: {api_key: k, public_key: YWJj}}]}"), "32 bytes"},
		{section("--- {nats: {}}"), "a second YAML document"},
		{section("nats: {password: ${EMPTY}}"), `write "${VAR}" in quotes`},
		{section("nats: {password: '${UNSET_VARIABLE}'}"), "the environment variable UNSET_VARIABLE is not set"},
		{section("nats: {password: '${EMPTY:-x}'}"), "write a variable as ${NAME}"},
		{section("nats: {password: *abc}"), "put quotes around a value that starts with *"},
		{section("nats:  {password: !abc }"), "put quotes around a value that starts with !"},

		{provider("type: twillio, countries: {DE: {weight: 1}}"), "must be one of camara_sim_swap,"},
		{provider("type: twilio_lookup, credentials: {key: k}"), "credentials.secret: is required"},
		{provider("type: twilio_lookup, credentials: none"), "credentials: must be a mapping"},
		{provider("type: hlr_lookups, credentials: {key: k, secret: s}, packages: [all]"), "has no packages"},
		{provider("type: vonage_identity_insights, credentials: {application_id: a, private_key_file: ec.pem}"), "must be an RSA key"},
		{twilio("packages: [simswap]"), `packages[0]: "simswap" is not valid: must be one of sim_swap,`},
		{twilio("packages: [sim_swap, sim_swap], countries: {DE: {weight: 1}}"), "is listed twice"},
		{twilio("packages: []"), "needs at least one"},
		{twilio("fallback: q"), `"q" is not valid: must be one of p`},
		{twilio("fallback: p"), "lead back"},
		{twilio("base_url: lookups.example.com"), "starts with https://"},
		{twilio("base_url: 'https://a:b@example.com'"), "must not hold a user name"},
		{twilio("timeout: 0s"), "must be more than 0"},
		{twilio("countries: {UK: {weight: 1}}"), "code is GB"},
		{twilio("countries: {de: {weight: 1}}"), "in capitals: DE"},
		{twilio("countries: {DE: {weight: -1}}"), "must not be negative"},
		{twilio("countries: {DE: {credentials: {key: k}}}"), "DE.credentials.secret: is required"},
		{twilio("countries: {DE: {carriers: {vodafone: {weight: 1}}}}"), "5 or 6 digits"},
		{twilio("countries: {DE: {carriers: {26202: {}}}}"), "26202.weight: is required"},
		{camara("scope: s"), "give private_key, private_key_file or secret"},
		{camara("secret: s, grant: jwt_bearer"), "private_key: is required"},
		{tenants + "\nproviders: {p: {type: hlr_lookups, credentials: {key: k, secret: s}}}", "no provider has a weight"},
		{tenants + "\n" + strings.Replace(providers, "hlr:", "voice-a:", 1), "kept for voice routes"},

		{providers + "\ntenants: {a.b: {keys: [{secret: k}]}}", "a name is up to 64 letters"},
		{providers + "\ntenants: {'*': {keys: [{secret: k}]}}", "a name is up to 64 letters"},
		{providers + "\ntenants: {fuseline: {keys: [{secret: k}]}}", "kept for the service"},
		{providers + "\ntenants: {a: {keys: [{secret: k}]}, b: {keys: [{secret: k}]}}", "is the same as tenants.a.keys[0].secret"},
		{tenant("min_trust: 60"), "must be from 0 to 1"},
		{tenant("rate: 1, burst: 0.5"), "must be at least 1"},
		{tenant("call_countries: [Germany]"), "two-letter"},
		{tenant("webhooks: [" + hook + "}, " + hook + "}]"), "another item of this list has that name"},
		{tenant("webhooks: [" + hook + "!}]"), "must be whsec_ and then base64"},
		{tenant("webhooks: [" + hook + ", events: [decided]}]"), "verification.decided"},
		{tenant("caep: [{name: a, url: 'https://a'}]"), "audience: is required"},
		{key(""), "at least one key"},
		{key("{secret: '${EMPTY}'}"), "secret: is empty"},
		{key("{secret: 'k '}"), "no space at either end"},
		{key("{secret: k, classes: [p4]}"), "a class is one of"},
		{key("{secret: k, classes: []}"), "needs at least one class"},
		{key("{secret: k, features: [payout]}"), "must be one of default"},
	} {
		got := faults(t, test.text)
		if len(got) != 1 || got[0].Line != 3 && !strings.Contains(got[0].Message, "line 3") || !strings.Contains(got[0].String(), test.want) {
			t.Errorf("%s\n got: %q\nwant: one fault on line 3 with %q", strings.TrimPrefix(test.text, minimal), got, test.want)
		}
	}
}

func TestLoadListsEveryFaultWithItsLine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fuseline.yaml")
	text := `providers:
  a:
    type: hlr_lookups
    wieght: 1
    fallback: b
    credentials: {key: k}
  b:
    type: hlr_lookups
    fallback: a
    credentials: {key: k, secret: s}
    timeout: soon
`
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := config.Load(file, vendors.Types())
	var got []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		got = append(got, strings.Join(strings.Split(strings.TrimPrefix(line, file+": "), ": ")[:2], " "))
	}
	equal(t, "faults", got, []string{
		"line 1 tenants", "line 4 providers.a.wieght", "line 5 providers.a.fallback",
		"line 6 providers.a.credentials.secret", "line 9 providers.b.fallback", "line 11 providers.b.timeout",
	})
	equal(t, "faults of an empty file", len(faults(t, "# nothing\n")), 2)
}

// Each secret of the full config is mistyped in each way in turn.
func TestNoFaultQuotesASecret(t *testing.T) {
	t.Setenv("SECRET", "MARKER")
	text, dir := everything(t), dirWithKeys(t)
	refused := 0
	for start := range len(text) {
		if !strings.HasPrefix(text[start:], " MARKER-") && !strings.HasPrefix(text[start:], " whsec_") {
			continue
		}
		end := start + strings.IndexAny(text[start:], ",}\n")
		for _, mistake := range []string{
			" *MARKER", " !MARKER ", " @MARKER", " [MARKER]", " {MARKER: MARKER}", " a,MARKER", " MARKER,MARKER,MARKER", "MARKER",
			" 'MARKER ${'", ` "MARKER\q"`, ` "MARKER\n"`, " 'MARKER", " x, secret_file: MARKER", " x, rate: '${SECRET}'",
		} {
			_, err := config.Parse([]byte(text[:start]+mistake+text[end:]), dir, vendors.Types())
			if err != nil {
				refused++
			}
			if strings.Contains(fmt.Sprint(err), "MARKER") {
				t.Errorf("with %q at %d: %v", mistake, start, err)
			}
		}
	}
	if refused < 100 {
		t.Errorf("only %d mistakes were refused", refused)
	}
	if got := fmt.Sprint(faults(t, minimal+"caep: {private_key_file: MARKER/MARKER}")); strings.Contains(got, "MARKER") {
		t.Error(got)
	}
}

func TestRunawayAliasesAreRefused(t *testing.T) {
	many := func(alias string) string { return strings.Join(slices.Repeat([]string{alias}, 300), ", ") }
	long := strings.Repeat("x", 100_000)
	for _, text := range []string{
		fmt.Sprintf("trusted_proxies: [&a %s, %s]", long, many("*a")),
		fmt.Sprintf("features: {default: {require: [&a %s, %s]}}", long, many("*a")),
		fmt.Sprintf("alerts: [&a {url: %s}, %s]", long, many("*a")),
		fmt.Sprintf("alerts: [&a {url_file: %s}, %s]", long, many("*a")),
		fmt.Sprintf("alerts: [&a {? %s : 1}, %s]", long, many("*a")),
		fmt.Sprintf("providers: {a: {type: http, request: {body: [&a %s, %s]}}}", long, many("*a")),
		"nats: &a {<<: *a}",
		"nats: {<<: &a [*a, *a]}",
		fmt.Sprintf("tenants: {a: {webhooks: [&w {retry: [%s]}, %s, %[2]s]}}", many("1s"), many("*w")),
	} {
		if got := faults(t, text); len(got) != 1 || !strings.Contains(got[0].Message, "aliases") {
			t.Errorf("%.40s: %.200v", text, got)
		}
	}
}

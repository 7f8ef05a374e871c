package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

func withList(t *testing.T, list, file string) (*config.Config, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "list.csv"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Parse([]byte(providers+"tenants: {acme: {keys: [{secret: acme-key-0123456789}], lists: {blocked: "+list+"}}}"), dir, vendors.Types())
}

func TestAListIsReadAsACustomerListIs(t *testing.T) {
	var first *config.Config
	for _, c := range [][2]string{
		{"{numbers: [+447400123456, '+49 151 23456789', '+447400123456']}", ""},
		{"{numbers: ['07400 123456', '+4915123456789'], country: GB}", ""},
		{"{file: list.csv}", "+447400123456\n+4915123456789\n"},
		{"{file: list.csv}", "Blocked 2026-03-15\r\n447400123456\r\n4915123456789\r\n"},
		{"{file: list.csv}", "\ufeffName;Mobile;Country\r\nAnn;07400 123456;United Kingdom\r\nBob;0151 23456789;DE\r\n"},
		{"{file: list.csv, column: new, country: GB}", "old,new\n07400 111111,07400 123456\n07400 222222,+4915123456789\n"},
	} {
		got, err := withList(t, c[0], c[1])
		if err != nil {
			t.Fatal(c, err)
		}
		if first == nil {
			first = got
		}
		acme := got.Tenants["acme"]
		equal(t, c[0], fmt.Sprint(acme.ListsWith("+447400123456"), acme.ListsWith("+4915123456789"), acme.ListsWith("+447400111111")), "[blocked] [blocked] []")
		equal(t, "its hash", got.Hash, first.Hash)
	}
	other, err := withList(t, "{file: list.csv}", "")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "changes", config.Changes(first, other), []string{"tenants.acme.lists.blocked.count: 2 -> 0", "tenants.acme.lists.blocked.numbers: changed"})
}

func TestAListsFaultsQuoteNoNumber(t *testing.T) {
	for _, c := range [][3]string{
		{"{}", "", "give either file or numbers"},
		{"{file: gone.csv}", "", "blocked.file: cannot be read"},
		{"{numbers: [07400123456]}", "", "blocked.numbers[0]: is not a phone number"},
		{"{file: list.csv}", "phone\n+447400123456\n07400123456\n", "line 3 of list.csv has no phone number that can be read"},
		{"{file: list.csv}", "phone\n4.474E+11\n", "scientific notation, which loses digits"},
		{"{file: list.csv, country: GB}", "07400 123457 mule\n07400 123456\n", "the header of list.csv looks like a mistyped phone number"},
		{"{file: list.csv}", "+447400123456,+447400123457\n+447400123458,+447400123459\n", "choose one with column"},
		{"{file: list.csv, column: mobile}", "+44 7400 123456,x\n", `has no column "mobile"`},
	} {
		if _, err := withList(t, c[0], c[1]); !strings.Contains(fmt.Sprint(err), c[2]) || strings.Contains(err.Error(), "12345") {
			t.Errorf("%s: %v, want %s", c[0], err, c[2])
		}
	}
}

func TestMistakesInRulesAndStages(t *testing.T) {
	rule := func(when string) string { return `rules: [{name: a, when: "` + when + `", decision: deny}]` }
	for feature, want := range map[string]string{
		rule("score <"):           "rules[0].when: at column 8 of the expression: Syntax error",
		rule("listed('blocked')"): `rules[0].when: no tenant has a list named "blocked"`,
		`rules: [{name: a, when: "true", decision: allow}]`:       `rules[0].decision: "allow" is not valid: must be one of step_up, hold, deny, none`,
		`rules: [{name: a, when: "true"}]`:                        "rules[0].decision: is required",
		`rules: [{name: a, decision: none}]`:                      "rules[0].when: is required",
		`rules: [&r {name: a, when: "true", decision: none}, *r]`: `rules[1].name: "a" is not valid: another item of this list has that name`,
		`rules: [{name: a, when: ! facts.voip, decision: deny}]`:  "rules[0].when: put quotes around a value that starts with !",
		"stages: [hlr]":          "stages[0]: must be a list",
		"stages: [[]]":           "stages[0]: needs at least one provider",
		"stages: [[twilio]]":     `stages[0][0]: "twilio" is not valid: must be one of hlr`,
		"stages: [[hlr], [hlr]]": `stages[1][0]: "hlr" is not valid: is listed twice`,
	} {
		// The feature that inherits a mistake does not report it again.
		if got := faults(t, minimal+"features: {default: {"+feature+"}, login: }"); len(got) != 1 || !strings.HasPrefix(got[0].String(), "line 3: features.default."+want) {
			t.Errorf("%s: %q, want %s", feature, got, want)
		}
	}
	for when, want := range map[string]string{
		"facts.call_forwarding":   "reads call_forwarding, which no provider of feature default can see",
		"checks_within('7d') > 9": "counts over 168h0m0s, but the verdicts of tenant acme are kept for only 24h0m0s",
		"reported_fraud":          "a report of fraud counts only while its verdict is kept, which for tenant acme is 24h0m0s",
		"country == 'UK'":         "at column 12 of the expression: country never has this value; the United Kingdom's code is GB",
		"country in ['DE', 'ng']": "at column 19 of the expression: country never has this value; write the country in capitals: NG",
		"'VoIP' == line_type":     "line_type never has this value; it is one of mobile, landline, voip",
		"carrier != 'Vodafone'":   "carrier never has this value; it is the network's MCC and MNC",
	} {
		if got := parse(t, minimal+"features: {default: {"+rule(when)+"}}").Warnings; !strings.Contains(strings.Join(got, "\n"), want) {
			t.Errorf("%s: %q, want %s", when, got, want)
		}
	}
	sound := rule("country in ['GB', '" + config.SandboxCountry + "'] && carrier != '23415' && line_type == 'voip' && account == 'UK'")
	if got := strings.Join(parse(t, minimal+"features: {default: {"+sound+"}}").Warnings, "\n"); strings.Contains(got, "rules[0]") {
		t.Errorf("a sound rule has the warnings %s", got)
	}
}

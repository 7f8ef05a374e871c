package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
)

func TestARuleHoldsOrDoesNotOrIsUndecided(t *testing.T) {
	o := &verification.Order{
		Received: time.Unix(1e9, 0), Account: "ann", Country: "DE", Listed: []string{"vip"}, Plan: &verification.Plan{SwapWindow: 24 * time.Hour},
		Metadata: []byte(`{"amount": 1500, "text": "1500", "new": true, "none": null, "to": {"country": "NG"}, "items": [` + strings.Repeat("0,", 200) + `1]}`),
	}
	h := &verification.History{ReportedFraud: true, Counts: []verification.Count{
		{Window: time.Hour, N: 6, AtLeast: true}, {Window: time.Hour, Accounts: true, N: 2},
	}}
	e := &verification.Evidence{Facts: fusion.Answer{Known: fusion.SIMSwap | fusion.VoIP, Bad: fusion.VoIP}, LineType: "voip", Score: 0.5, Scored: true}
	for want, sources := range map[string][]string{
		"true": {
			"metadata.amount > 1000", "metadata.amount == 1500", "metadata.new", "metadata.to.country in ['NG', 'GH']", "!has(metadata.missing)",
			"account == 'ann' && country != 'GB'", "facts.voip && line_type == 'voip' && score < 0.6", "facts.roaming || listed('vip')",
			"reported_fraud", "checks_within('1h') > 5", "5 < checks_within('60m')", "accounts_within('1h') * 2 == 4", "metadata.items.exists(i, i == 1)",
			"checks_within('1h') > 5 && accounts_within('1h') < 100", "checks_within('2h') > 100 || checks_within('1h') > 5",
			"checks_within('1h') > 5 && accounts_within('1h') * 2 == 4",
			"metadata.amount / 1000 > 1", "2 * metadata.amount - 1 == 2999", "metadata.amount % 100 == 0", "metadata.amount + accounts_within('1h') == 1502",
			"7 / 2 == 3", "metadata.text + '0' == '15000'", "metadata.items.map(i, i + 1).exists(i, i == 2)",
		},
		"false": {
			"facts.sim_swap", "swapped_within('1d')", "swapped_within('1h')", "listed('blocked')", "facts.roaming && metadata.amount < 1000",
			"metadata.missing > 1 && !facts.voip", "checks_within('1h') <= 5", "has(metadata.missing) && metadata.missing > 1",
		},
		"undecided": {
			"facts.roaming", "!facts.roaming", "carrier == '26201'", "carrier != '26201'", "carrier in ['26201']", "!(carrier in [])", "swapped_within('7d')",
			"metadata.missing > 1", "metadata.text > 1000", "metadata.text == 1500", "metadata.none > 1", "metadata.amount", "metadata.amount in ['1500']",
			"checks_within('1h') > 6", "checks_within('1h') - 1 > 2", "checks_within('2h') > 1", "this does not compile",
			"checks_within('1h') > 5 && checks_within('1h') < 50", "metadata.text * 2 > 1", "metadata.missing + 1 > 1", "1 / (accounts_within('1h') - 2) > 0",
			"metadata.items.all(a, metadata.items.all(b, a + b < 5.0))", // over the cost limit
		},
	} {
		for _, source := range sources {
			got := "undecided"
			if holds, known := new(rules.Compiler).Compile([]verification.Rule{{When: source}}).For(o, h).Holds(0, e); known {
				got = fmt.Sprint(holds)
			}
			if _, err := rules.Compile(source); got != want || (err != nil) != (source == "this does not compile") {
				t.Errorf("%s is %s (%v), want %s", source, got, err, want)
			}
		}
	}
}

func TestAFaultNamesItsColumn(t *testing.T) {
	for source, want := range map[string]string{
		"country == 'DE' &&":           "at column 19 of the expression: Syntax error",
		"true &&\n  amount > 1":        "at line 2, column 3 of the expression: undeclared reference to 'amount'",
		"true && facts.swap":           "at column 14 of the expression: undeclared reference to 'facts.swap'",
		"has(facts.voip)":              "undeclared reference to 'facts'",
		"score":                        "must give true or false",
		"country > 1":                  "at column 9 of the expression: found no matching overload",
		"swapped_within('a week')":     "at column 16 of the expression: swapped_within takes one duration in quotes",
		"swapped_within(metadata.d)":   "swapped_within takes one duration in quotes",
		"checks_within() > 1":          "at column 14 of the expression: checks_within takes one duration in quotes",
		"checks_within('0s') > 1":      "checks_within takes one duration in quotes",
		"checks_within('1h') > 100001": "at column 14 of the expression: checks_within counts only up to 100000",
		"listed(account)":              "at column 8 of the expression: listed takes the name of one list",
		"account.matches('(')":         "invalid matches argument",
	} {
		if _, err := rules.Compile(source); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %s", source, err, want)
		}
	}
}

func TestHistoryIsCountedOnlyAsFarAsRulesCompareIt(t *testing.T) {
	needs := new(rules.Compiler).Compile([]verification.Rule{
		{When: "checks_within('1h') > 5"}, {When: "checks_within('60m') >= 20 || accounts_within('1h') > metadata.limit"},
	}).Needs
	if got, want := fmt.Sprint(needs), "{[{1h0m0s false 21 false} {1h0m0s true 1000 false}] false}"; got != want {
		t.Errorf("it needs %s, want %s", got, want)
	}
}

package config_test

import (
	"strings"
	"testing"
)

func TestAlertFilters(t *testing.T) {
	slack := func(each ...string) string {
		const channel = "\n  - {type: slack, url: 'https://a', "
		return minimal + "alerts:" + channel + strings.Join(each, "}"+channel) + "}"
	}
	for text, warns := range map[string]bool{
		minimal:                      false,
		slack("drills: false"):       false,
		slack("severities: []"):      false,
		slack("severities: [error]"): true,
		slack("severities: [warning]", "severities: [error]"):    true,
		slack("severities: [warning]", "severities: [critical]"): false,
	} {
		if got := strings.Join(parse(t, text).Warnings, "\n"); strings.Contains(got, "alerts: no channel gets critical alerts") != warns {
			t.Errorf("the warnings are %q for:\n%s", got, text)
		}
	}
	if got := faults(t, slack("severities: [fatal]")); len(got) != 1 || !strings.Contains(got[0].String(), "must be one of critical, error, warning, info") {
		t.Errorf("got %v", got)
	}
	plain := parse(t, slack("")).Hash
	if parse(t, slack("drills: true")).Hash != plain || parse(t, slack("drills: false")).Hash == plain || parse(t, slack("severities: [critical]")).Hash == plain {
		t.Error("the hash must change with a filter, and only then")
	}
}

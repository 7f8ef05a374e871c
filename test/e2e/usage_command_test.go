package e2e_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestTheUsageCommand(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, `{currency: EUR, providers: {hlr: {price: 0.1, daily_budget: 5, countries: {GB: {price: 0.0125}}}}, tenants: {globex: {daily_budget: 0.1}}}`).Serve()
	for _, phone := range []string{german, german, german, british} {
		n.Verify(streams.Request{Phone: phone})
	}
	for args, want := range map[string]string{
		"--by country,provider -o csv": `^country,provider,calls,cost\nDE,hlr,3,0.3\nDE,twilio,3,0\nDE,vonage,3,0\nGB,hlr,1,0.0125\nGB,twilio,1,0\nGB,vonage,1,0\n$`,
		"--by tenant,feature -o json":  `"currency":"EUR".*"rows":\[\{"tenant":"acme","feature":"default","calls":12,"cost":0.3125\}\]`,
		"--tenant globex -o json":      `"rows":\[\],"total":\{"calls":0,"cost":0\},"budgets":\[\{"tenant":"globex","daily_budget":0.1,"spent":0\}\]`,
		"--to 2d -o csv":               `^provider,calls,cost\n$`,
		"--from 7d":                    `(?s)hlr +4 +0.3125 EUR.*Total +12 +0.3125 EUR.*provider hlr +5.0000 EUR`,
	} {
		if got := n.Operate(strings.Fields("usage " + args)...); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("usage %s gave\n%s\nwant %s", args, got, want)
		}
	}
	n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: german})
	const spent = "The tenant globex has spent its daily budget of 0.1"
	if status := n.Operate("status"); !strings.Contains(status, spent) || strings.Contains(status, "hlr has spent") {
		t.Errorf("the status is\n%s", status)
	}
	if _, stderr, code := n.CLI("usage", "--by", "phone", "--admin-url", n.AdminURL, "--admin-token", testbed.ViewerToken); code != 2 || !strings.Contains(stderr, "takes provider") {
		t.Errorf("a wrong --by exited with %d: %s", code, stderr)
	}
}

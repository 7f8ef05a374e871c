package cli_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAMisspeltTenantIsWarnedOfAndARemovedOneIsStillShown(t *testing.T) {
	world := testbed.New(t)
	n := world.Serve()
	n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: "+447400123456"})
	world.Eventually("the lookups are counted", func() bool { return strings.Contains(n.Operate("usage", "--by", "tenant"), "globex") })
	n.Stop()
	world.Configure("tenants: {globex: null}")
	n.Start()

	for _, c := range []struct{ line, shown, unknown string }{
		{"usage --tenant acne", "Total", `"acne"`},
		{"usage --tenant acne -o csv", "provider,calls,cost", `"acne"`},
		{"holds --tenant acne -o json", `"holds":[]`, `"acne"`},
		{"audit export --tenant acne", "checkpoint", `"acne"`},
		{"audit export --tenant acne,acme,äcme", "checkpoint", `"acne" or "\u00e4cme"`},
		{"usage --tenant globex --by tenant", "globex", ""},
		{"audit export --tenant globex", "tenants.globex", `"globex"`},
		{"usage --tenant acme", "Total", ""},
		{"holds --tenant acme", "Nothing is held.", ""},
		{"holds", "Nothing is held.", ""},
		{"audit export --tenant acme", "checkpoint", ""},
	} {
		stdout, stderr := expectExit(t, 0, "", append(strings.Fields(c.line), "--admin-url", n.AdminURL, "--admin-token", testbed.OperatorToken)...)
		_, warning, _ := strings.Cut(stderr, "Warning: the running config has no tenant ")
		if unknown, _, _ := strings.Cut(warning, ".\n"); unknown != c.unknown || !strings.Contains(stdout, c.shown) {
			t.Errorf("%s: want %s, and a warning of [%s]; got:\n%s%s", c.line, c.shown, c.unknown, stdout, stderr)
		}
	}
}

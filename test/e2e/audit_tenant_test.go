package e2e_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestOneTenantsExportAndAReceiptProveAndDiscloseNoOther(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, auditAll, `features: {payout: {audit: all}, signup: {audit: all}}`).Serve()
	for _, id := range []string{"first<&>", "payout-17", "last"} {
		n.Verify(streams.Request{ID: id, Phone: auditPhone, Feature: "payout"})
		n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{ID: id, Phone: auditGerman})
	}
	n.Eventually("every verdict and the policy to be in the log", func() bool {
		whole := n.Operate("audit", "export")
		return strings.Count(whole, `"type":"verification.decided"`) == 6 && strings.Contains(whole, `"section":"tenants.globex"`)
	})
	key := n.Operate("audit", "key")
	// checked verifies an export, and gives what its records are about.
	checked := func(export, wantSaid string) (about []string) {
		t.Helper()
		auditExpect(n, 0, wantSaid, "audit", "verify", auditFile(t, export), "--key", key)
		if strings.Contains(export, "globex") || strings.Contains(export, `"DE"`) {
			t.Errorf("another tenant shows in:\n%s", export)
		}
		lines := slices.Collect(strings.Lines(export))
		for i, line := range lines[:len(lines)-1] {
			var record struct{ ID, Section string }
			if err := json.Unmarshal([]byte(line), &record); err != nil {
				t.Fatal(err)
			}
			about = append(about, record.ID+record.Section)
			auditExpect(n, 3, "FAILED", "audit", "verify", auditFile(t, strings.Join(slices.Concat(lines[:i], lines[i+1:]), "")), "--key", key)
		}
		slices.Sort(about)
		return about
	}

	own := checked(n.Operate("audit", "export", "--tenant", "acme"), `all that the log holds for tenant "acme"`)
	if want := []string{"first<&>", "last", "payout-17", "tenants.acme"}; !slices.Equal(own, want) {
		t.Errorf("the tenant's export has %v, want %v", own, want)
	}
	receipt := checked(n.Operate("audit", "export", "--tenant", "acme", "--id", "payout-17"), `verification "payout-17" of tenant "acme"`)
	if want := []string{"features.payout", "payout-17", "providers.hlr", "providers.twilio", "providers.vonage", "tenants.acme"}; !slices.Equal(receipt, want) {
		t.Errorf("the receipt has %v, want %v", receipt, want)
	}

	checked(n.Operate("audit", "export", "--tenant", "acme", "--id", "first<&>"), "with the policy of the tenant, the feature and the providers")

	export := []string{"audit", "export", "--admin-url", n.AdminURL, "--admin-token", testbed.ViewerToken}
	auditExpect(n, 2, "one tenant", append(export, "--id", "payout-17")...)
	auditExpect(n, 2, "must name a verification", append(export, "--tenant", "acme", "--id", "")...)
	if _, stderr, code := n.CLI(append(export, "--tenant", "acme", "--id", "never")...); code == 0 || !strings.Contains(stderr, "no audit record") {
		t.Errorf("an unknown id gave %d: %s", code, stderr)
	}
}

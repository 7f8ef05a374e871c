package stories_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAVerdictLeadsToThePolicyThatItWasMadeUnder(t *testing.T) {
	const policy = "features: {default: {audit: all, swap_window: %s}}"
	testbed.Simulate(t, fmt.Sprintf(policy, "24h"), func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(numbered(0))
		s.Configure(fmt.Sprintf(policy, "48h"), "tenants: {globex: {nats_password: another-password-0123456789}}")
		s.Restart()
		s.Verify(numbered(1))
		s.Reload(fmt.Sprintf(policy, "96h"))
		s.Verify(numbered(2))
		s.Restart()
		time.Sleep(time.Second)

		var changes []string
		for _, loaded := range audited[records.Config](s, records.TypeConfig) {
			if len(loaded.Changes) > 0 {
				changes = append(changes, strings.Join(loaded.Changes, "; "))
			}
		}
		const password = "; tenants.globex.nats_password: changed"
		restart, reload := "features.default.swap_window: 24h0m0s -> 48h0m0s"+password, "features.default.swap_window: 48h0m0s -> 96h0m0s"+password
		if want := []string{restart, reload, reload}; !slices.Equal(changes, want) {
			s.T.Errorf("the changes are %q, want %q", changes, want)
		}

		sections := map[string]records.Policy{}
		for _, p := range audited[records.Policy](s, records.TypePolicy) {
			if _, again := sections[p.ConfigHash+p.Section]; again {
				s.T.Errorf("the log has the section %s twice", p.Section)
			}
			sections[p.ConfigHash+p.Section] = p
			if p.Section != "service" && p.Tenant != "globex" && strings.Contains(fmt.Sprint(p), "globex") {
				s.T.Errorf("the section %s names another tenant", p.Section)
			}
		}
		verdicts := audited[records.Verdict](s, records.TypeVerdict)
		if len(verdicts) != 3 {
			s.T.Fatalf("the log has the verdicts %+v", verdicts)
		}
		for i, v := range verdicts {
			feature, tenant := sections[v.ConfigHash+"features."+v.Feature], sections[v.ConfigHash+"tenants."+v.Tenant]
			if window := feature.Settings["features.default.swap_window"]; window != (24*time.Hour<<i).String() || tenant.Tenant != "acme" {
				s.T.Errorf("%s leads to a window of %q, and the tenant's section %+v", v.ID, window, tenant)
			}
		}
		log := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).String()
		for _, secret := range []string{testbed.Key, testbed.OperatorToken, testbed.NATSPassword, sim.Secret, "another-password"} {
			if strings.Contains(log, secret) {
				s.T.Errorf("the log holds the secret %q", secret)
			}
		}
	})
}

func TestTheLoggedPolicyGivesNumbersOnlyAsHashes(t *testing.T) {
	const policy = `
features: {default: {rules: [{name: mule, when: "metadata.payee == '%s'", decision: deny}]}}
tenants: {acme: {lists: {blocked: {numbers: ["+447400123456", %[1]q]}}}}`
	testbed.Simulate(t, fmt.Sprintf(policy, german(1)), func(s *testbed.Service) {
		s.Configure(fmt.Sprintf(policy, german(2)))
		s.Restart()
		s.Reload(fmt.Sprintf(policy, german(3)))
		time.Sleep(time.Second)

		log := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).String()
		if strings.Contains(log, "7400123456") || strings.Contains(log, "1512300000") {
			s.T.Errorf("the log holds a number:\n%s", log)
		}
		if n := strings.Count(log, `["features.default.rules[0].when: changed","tenants.acme.lists.blocked.numbers: changed"]`); n != 3 {
			s.T.Errorf("%d loads tell of the new number, want the first to start and both that reloaded", n)
		}
		hashes := map[string]bool{}
		for _, p := range audited[records.Policy](s, records.TypePolicy) {
			if p.Tenant == "acme" && p.Settings["tenants.acme.lists.blocked.count"] == "2" {
				hashes[p.Settings["tenants.acme.lists.blocked.numbers"]] = true
			}
			if when := p.Settings["features.default.rules[0].when"]; p.Section == "features.default" && !strings.HasPrefix(when, "metadata.payee == '<hash:") {
				s.T.Errorf("the rule is given as %q", when)
			}
		}
		if len(hashes) != 3 {
			s.T.Errorf("three lists of two numbers have the hashes %v", hashes)
		}
	})
}

package cli_test

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/cli"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/records"
)

// twoTenantsLog makes a data folder whose log has a record a day, from 1 March 2026.
// The first two are as the first release wrote them.
func twoTenantsLog(t *testing.T) (dir, key string) {
	t.Helper()
	var entries []audit.Entry
	add := func(recordType string, fields any) {
		data, _ := json.Marshal(fields)
		day := time.Date(2026, 3, 1+len(entries), 0, 0, 0, 0, time.UTC)
		entries = append(entries, audit.Entry{Type: recordType, Time: day, OccurredAt: day, Fields: data, LinkTenants: len(entries) == 2})
	}
	verdict := func(tenant, id, config, provider string) {
		add(records.TypeVerdict, records.Verdict{ID: id, Tenant: tenant, Feature: "payout", ConfigHash: config, Signals: []records.Signal{{Provider: provider}}})
	}
	verdict("acme", "old", "released", "twilio")
	verdict("globex", "old", "released", "twilio")
	verdict("acme", "first", "one", "twilio") // 3 March
	add(records.TypeGap, records.Gap{Cause: records.GapUnreadable})
	verdict("acme", "second", "two", "hlr") // 5 March
	for _, config := range []string{"one", "two"} {
		for _, section := range []string{"tenants.acme", "tenants.globex", "features.payout", "features.globex", "providers.twilio", "providers.standin", "providers.hlr", "service"} {
			p := records.Policy{ConfigHash: config, Section: section, Settings: map[string]string{section + ".mark": config + "/" + section}}
			switch name, ofTenant := strings.CutPrefix(section, "tenants."); {
			case ofTenant:
				p.Tenant = name
			case section == "service":
				p.Settings["admin.tokens[0].tenants"] = "[acme, globex]"
			case section == "providers.twilio":
				p.Settings[section+".fallback"] = "standin"
			case section == "providers.hlr": // its second part was lost
				p.Part, p.Parts = 1, 2
			}
			add(records.TypePolicy, p)
		}
	}
	for _, tenant := range []string{"acme", "globex"} {
		add(records.TypeHoldPlaced, records.Hold{ID: "held", Tenant: tenant, Feature: "payout", ConfigHash: "two"})
		add(records.TypeFeedback, records.Feedback{ID: "never", Tenant: tenant, Unverified: true})
		add(records.TypeOperator, records.Operator{Action: "history.search", Tenant: tenant, Target: "never"})
		add(records.TypeOperator, records.Operator{Action: "hold.deny", Tenant: tenant, Target: "first"})
		add(records.TypeRevocation, records.Revocation{ID: "first", Tenant: tenant})
		add(records.TypeUnheard, records.Unheard{Tenant: tenant})
		add(records.TypeErasure, records.Erasure{Tenant: tenant})
		add(records.TypeCondition, records.Condition{Key: "budget_low/tenant/" + tenant, Tenant: tenant})
	}
	both := []string{"tenants.acme.rate: removed", "tenants.globex.rate: removed"}
	add(records.TypeConfig, records.Config{ConfigHash: "one", Changes: both})
	add(records.TypeStorageShrunk, records.StorageShrunk{ConfigHash: "one", Changes: both})
	add(records.TypeCondition, records.Condition{Key: "configs_differ", Details: both})
	add(records.TypeOperator, records.Operator{Action: "history.search", Target: "first", Reason: "acme or globex?"})

	dir = t.TempDir()
	log, err := audit.Open(auditor.Folder(dir), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	key = log.Key()
	for _, err := range []error{log.Append(entries, nil), log.Release(), log.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir, key
}

func TestVerifySaysWhatATenantsExportAndAReceiptProve(t *testing.T) {
	dir, key := twoTenantsLog(t)
	const mayGrow, lastSigned, withPolicy = "may hold more", "no later record", "with the policy of"
	for _, c := range []struct {
		flags string
		// Each is in the export or in what verify says; with a "!", in neither.
		want []string
	}{
		{"--tenant acme", []string{"OK: 13 records for tenant", "NOT PROVED COMPLETE up to 2026-03-02", "GAPS: 1", lastSigned}},
		{"--tenant acme --from 2026-03-03 --to 2026-03-05", []string{"OK: 2 records are all", "GAPS: 1", "that no gap is left out", "!NOT PROVED", "!" + lastSigned, "!" + mayGrow}},
		// The range ended long ago, but this log stops within it, as that of an auditor that is behind.
		{"--tenant acme --from 2026-03-05 --to 2026-06-30", []string{"OK: 11 records are all", lastSigned, mayGrow}},
		{"--tenant nobody --from 2026-03-05", []string{`OK: 0 records are all that the log holds for tenant "nobody"`, lastSigned, "!acme"}},
		{"--tenant nobody", []string{"OK: 0 records for tenant", "NOT PROVED COMPLETE", "!acme"}},
		{"--tenant acme --id first", []string{"one/tenants.acme", "one/features.payout", "one/providers.twilio", "one/providers.standin", "hold.deny",
			withPolicy, "!two/", "!revocation", "!NOT PROVED"}},
		{"--tenant acme --id second", []string{"two/features.payout", "POLICY NOT PROVED for providers.hlr:", "!one/", "!" + withPolicy}},
		{"--tenant acme --id old", []string{"POLICY NOT PROVED for features.payout, providers.twilio, tenants.acme:", "!" + withPolicy}},
		{"--tenant acme --id held", []string{"NO VERDICT", "two/features.payout", "!" + withPolicy}},
	} {
		export, _ := expectExit(t, 0, "", append([]string{"audit", "export", "--data-dir", dir}, strings.Fields(c.flags)...)...)
		said, _ := expectExit(t, 0, export, "audit", "verify", "-", "--key", key)
		for _, want := range append(c.want, "!globex") {
			if text, absent := strings.CutPrefix(want, "!"); strings.Contains(export+said, text) == absent {
				t.Errorf("%s: want %q in:\n%s%s", c.flags, want, export, said)
			}
		}
	}

	for want, flags := range map[string][]string{
		"no audit record of a decision": {"--tenant", "acme", "--id", "never"},
		"--tenant is empty":             {"--tenant", ""},
		"is empty":                      {"--tenant", " ,"},
	} {
		var out, errs strings.Builder
		code := cli.Program.Run(t.Context(), append([]string{"audit", "export", "--data-dir", dir}, flags...), &program.Stdio{Stdout: &out, Stderr: &errs})
		if code == 0 || out.Len() > 0 || !strings.Contains(errs.String(), want) {
			t.Errorf("%q exited with %d, said %q, and wrote %d bytes", flags, code, &errs, out.Len())
		}
	}
}

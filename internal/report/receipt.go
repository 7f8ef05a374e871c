package report

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

// decisions are the types of record that show a verification to have existed. Feedback
// does not, since it can be sent for any id.
var decisions = []string{records.TypeVerdict, records.TypeHoldPlaced, records.TypeHoldSettled}

// policySection names the records of one section of one config.
type policySection struct{ configHash, name string }

// exportReceipt writes every record about one verification, and the sections of
// the policy that its revisions were made under. It leaves out the section for
// the whole service, which names other tenants.
func exportReceipt(ctx context.Context, w io.Writer, log *audit.Log, q Query) error {
	tenant := q.Tenants[0]
	quotedID, err := wire.Marshal(q.ID)
	if err != nil {
		return err
	}
	var indexes []int64
	var used, fallbacks []policySection
	decided := false
	policies, fallbackOf := map[policySection][]int64{}, map[policySection]string{}
	err = scan(ctx, log, q.From, q.To, func(r record) error {
		isPolicy := r.recordType() == records.TypePolicy
		if !isPolicy && !bytes.Contains(r, quotedID) {
			return nil
		}
		var about struct {
			header
			Tenant, ID, Target, Feature, Section string
			ConfigHash                           string `json:"config_hash"`
			Settings                             map[string]string
			Signals                              []struct{ Provider string }
		}
		if err := r.decode(&about); err != nil {
			return err
		}
		switch {
		case isPolicy:
			section := policySection{about.ConfigHash, about.Section}
			policies[section] = append(policies[section], about.Index)
			if fallback := about.Settings[about.Section+".fallback"]; fallback != "" {
				fallbackOf[section] = fallback
			}
		case about.Tenant == tenant && isAbout(q.ID, r.recordType(), about.ID, about.Target):
			indexes = append(indexes, about.Index)
			decided = decided || slices.Contains(decisions, r.recordType())
			used = append(used, policySection{about.ConfigHash, "tenants." + tenant}, policySection{about.ConfigHash, "features." + about.Feature})
			for _, signal := range about.Signals {
				used = append(used, policySection{about.ConfigHash, "providers." + signal.Provider})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !decided {
		return wire.Invalid("id", "is in no audit record of a decision for this tenant: a plain allow is recorded only if its feature has audit: all")
	}
	for _, section := range used { // a signal does not name the provider that stood in for its own
		if fallback := fallbackOf[section]; fallback != "" {
			fallbacks = append(fallbacks, policySection{section.configHash, "providers." + fallback})
		}
	}
	for _, section := range slices.Concat(used, fallbacks) {
		indexes = append(indexes, policies[section]...)
	}
	slices.Sort(indexes)
	return log.ExportReceipt(w, tenant, q.ID, slices.Compact(indexes), q.Checkpoint)
}

// isAbout tells a verification's id from a revocation's, which may be the same text.
func isAbout(verification, recordType, id, target string) bool {
	if recordType == records.TypeOperator {
		return target == verification
	}
	return id == verification && (strings.HasPrefix(recordType, "verification.") || strings.HasPrefix(recordType, "hold."))
}

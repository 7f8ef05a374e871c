package console

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// Rule is one row of the decision table, as it applied to a verdict. The status
// is that of the first rule that holds, and the decision the strictest of them.
type Rule struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// Status and Decision are what the rule gives, and absent if it does not hold.
	Status   fusion.Status   `json:"status,omitempty"`
	Decision fusion.Decision `json:"decision,omitempty"`
}

// explain reads the rules back from a verdict. It decides nothing.
func explain(v *streams.Verdict, p fusion.Policy) []Rule {
	veto, coverage, score := vetoRule(v, p), coverageRule(v, p), scoreRule(v, p)
	others := fusion.Stricter(veto.Decision, fusion.Stricter(coverage.Decision, score.Decision))
	signal := signalRule(v, p, others)
	last := Rule{Name: "Nothing against it", Why: "An earlier rule holds."}
	if others == "" && signal.Decision == "" {
		last.Why, last.Status, last.Decision = "No other rule holds.", fusion.OK, fusion.Allow
	}
	return []Rule{veto, signal, coverage, score, last}
}

func vetoRule(v *streams.Verdict, p fusion.Policy) Rule {
	r := Rule{Name: "Veto", Why: "No provider reported " + list(p.Vetoes().Names(), "or") + "."}
	if len(p.Veto) == 0 {
		r.Why = "The feature has no vetoes."
	}
	var reports []string
	for _, name := range v.Findings {
		fact, _ := fusion.ParseFact(name) // a newer fuser's fact has no veto here
		decision, vetoes := p.Veto[fact]
		if !vetoes {
			continue
		}
		var witnesses []string
		for _, s := range v.Signals {
			if s.Facts[name] {
				witnesses = append(witnesses, s.Provider)
			}
		}
		reports = append(reports, list(witnesses, "and")+" reported "+name)
		r.Status, r.Decision = fusion.Vetoed, fusion.Stricter(r.Decision, decision)
	}
	if len(reports) > 0 {
		r.Why = strings.Join(reports, "; ") + ". A veto is never outvoted, and makes the score 0."
	}
	return r
}

// signalRule goes by the verdict, which alone knows what an outage hid. Under a
// veto the status does not show it, so it shows only by making the decision stricter.
func signalRule(v *streams.Verdict, p fusion.Policy, others fusion.Decision) Rule {
	r := Rule{Name: "Too little known"}
	r.Why = fmt.Sprintf("%d of %d providers answered, and min_providers is %d.", answers(v), len(v.Signals), p.MinProviders)
	if len(v.Unknown) > 0 {
		r.Why += " No answer settled " + list(v.Unknown, "or") + "."
	}
	switch status := fusion.Status(v.Status); {
	case status == fusion.Vetoed && fusion.Decision(v.Decision) == others:
		r.Why += " Beside the veto, this changed nothing."
	case status != fusion.Vetoed && status != fusion.InsufficientSignal:
		if len(v.Unknown) > 0 {
			r.Why += " That is neither required nor hidden by an outage."
		}
	case v.Degraded:
		r.Status, r.Decision = fusion.InsufficientSignal, byPosture(p.Posture)
		r.Why += fmt.Sprintf(" A provider is unavailable, so the posture (%s) decides.", p.Posture)
	default:
		r.Status, r.Decision = fusion.InsufficientSignal, cmp.Or(p.OnNoCoverage, fusion.StepUp)
		r.Why += " No provider is unavailable, so on_no_coverage decides."
	}
	return r
}

func coverageRule(v *streams.Verdict, p fusion.Policy) Rule {
	r := Rule{Name: "Low coverage in an outage", Why: "No provider was unavailable."}
	if !v.Degraded {
		return r
	}
	r.Why = against("Coverage", v.Coverage, p.MinTrust)
	if v.Coverage < p.MinTrust {
		r.Status, r.Decision = fusion.LowConfidence, byPosture(p.Posture)
		r.Why += fmt.Sprintf(" The posture (%s) decides.", p.Posture)
	}
	return r
}

func scoreRule(v *streams.Verdict, p fusion.Policy) Rule {
	r := Rule{Name: "Low score", Why: "Nobody answered, so there is no score."}
	if answers(v) == 0 {
		return r
	}
	r.Why = against("The score", v.Score, p.MinTrust)
	var penalties []string
	for _, name := range v.Findings {
		fact, _ := fusion.ParseFact(name) // a newer fuser's fact has no penalty here
		if penalty := p.Penalties[fact]; penalty > 0 {
			penalties = append(penalties, fmt.Sprintf("%s (%v)", name, penalty))
		}
	}
	if len(penalties) > 0 {
		r.Why += " Penalties: " + list(penalties, "and") + "."
	}
	if v.Score < p.MinTrust {
		r.Status, r.Decision = fusion.LowConfidence, fusion.StepUp
	}
	return r
}

func against(what string, value, minTrust float64) string {
	if value < minTrust {
		return fmt.Sprintf("%s is %v, below the tenant's min_trust of %v.", what, value, minTrust)
	}
	return fmt.Sprintf("%s is %v, which meets the tenant's min_trust of %v.", what, value, minTrust)
}

func byPosture(p fusion.Posture) fusion.Decision {
	switch p {
	case fusion.PostureOpen:
		return fusion.Allow
	case fusion.PostureClosed:
		return fusion.Hold
	}
	return fusion.StepUp
}

func answers(v *streams.Verdict) (n int) {
	for _, s := range v.Signals {
		if s.Score != nil {
			n++
		}
	}
	return n
}

func list(names []string, conjunction string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}

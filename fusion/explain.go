package fusion

import (
	"fmt"
	"strings"
)

// Explanation is one row of the decision table, as it applied to a Result. The
// Result has the status of the first row that holds, and the strictest decision.
type Explanation struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// Status and Decision are what the row gives, and empty if it does not hold.
	Status   Status   `json:"status,omitempty"`
	Decision Decision `json:"decision,omitempty"`
}

// Explain puts into words what Fuse made of a policy and signals. Which rows
// hold is read from r.Grounds, and not worked out again.
func Explain(p Policy, signals []Signal, r Result) []Explanation {
	rows := make([]Explanation, 0, len(table)+1)
	for _, row := range table {
		e := Explanation{Name: row.name, Why: row.why(p, &r, signals)}
		if r.Grounds&row.grounds != 0 {
			e.Status = row.status
			e.Decision, _ = row.gives(p, &r)
		}
		rows = append(rows, e)
	}
	if r.Grounds != 0 {
		return append(rows, Explanation{Name: "Nothing against it", Why: "An earlier rule holds."})
	}
	return append(rows, Explanation{Name: "Nothing against it", Why: "No other rule holds.", Status: OK, Decision: Allow})
}

func whyVeto(p Policy, r *Result, signals []Signal) string {
	switch {
	case len(p.Veto) == 0:
		return "The feature has no vetoes."
	case r.Grounds&vetoed == 0:
		return "No provider reported " + list(p.Vetoes().Names(), "or") + "."
	}
	var reports []string
	for fact := range (r.Findings & p.Vetoes()).Each() {
		var providers []string
		for _, s := range signals {
			if s.Answer.Bad.Has(fact) {
				providers = append(providers, s.Provider)
			}
		}
		if providers == nil {
			providers = []string{"an earlier answer"}
		}
		reports = append(reports, list(providers, "and")+" reported "+fact.String())
	}
	return strings.Join(reports, "; ") + ". A veto is never outvoted, and makes the score 0."
}

func whyTooLittleKnown(p Policy, r *Result, signals []Signal) string {
	why := fmt.Sprintf("%d of %d providers answered, and min_providers is %d.", countAnswers(signals), len(signals), p.MinProviders)
	if r.Grounds&tooFewAnswers != 0 {
		why += " Too few of them count."
	}
	if r.Unknown != 0 {
		why += " No answer settled " + list(r.Unknown.Names(), "or") + "."
	}
	switch {
	case r.Grounds&requiredUnknown != 0:
		why += " A required fact is unknown."
	case r.Grounds&vetoHidden != 0:
		why += " An outage hid a fact that is vetoed."
	case r.Unknown != 0:
		why += " That is neither required nor hidden by an outage."
	}
	switch {
	case r.Grounds&requiredUnheard != 0:
		why += fmt.Sprintf(" Not every provider that sees %s was heard, as require_all demands, so the posture (%s) decides.",
			list(p.RequireAll.Names(), "or"), p.Posture)
	case r.Grounds&(tooFewAnswers|requiredUnknown|vetoHidden) == 0:
	case r.Degraded:
		why += fmt.Sprintf(" A provider is unavailable, so the posture (%s) decides.", p.Posture)
	default:
		why += " No provider is unavailable, so on_no_coverage decides."
	}
	return why
}

func whyCoverage(p Policy, r *Result, _ []Signal) string {
	if !r.Degraded {
		return "No provider was unavailable."
	}
	if r.Grounds&lowCoverage == 0 {
		return fmt.Sprintf("Coverage is %v, which meets min_trust of %v.", r.Coverage, p.MinTrust)
	}
	return fmt.Sprintf("Coverage is %v, below min_trust of %v. The posture (%s) decides.", r.Coverage, p.MinTrust, p.Posture)
}

func whyScore(p Policy, r *Result, signals []Signal) string {
	var why string
	switch {
	case r.Grounds&lowScore != 0:
		why = fmt.Sprintf("The score is %v, below min_trust of %v.", r.Score, p.MinTrust)
	case countAnswers(signals) == 0 || r.Score < p.MinTrust:
		return "Nobody with a weight answered, so there is no score."
	default:
		why = fmt.Sprintf("The score is %v, which meets min_trust of %v.", r.Score, p.MinTrust)
	}
	var penalties []string
	for fact := range r.Findings.Each() {
		if penalty := p.Penalties[fact]; penalty > 0 {
			penalties = append(penalties, fmt.Sprintf("%s (%v)", fact, penalty))
		}
	}
	if len(penalties) > 0 {
		why += " Penalties: " + list(penalties, "and") + "."
	}
	return why
}

func countAnswers(signals []Signal) (n int) {
	for i := range signals {
		if signals[i].answered() {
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

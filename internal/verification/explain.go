package verification

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
)

// Explain gives the decision table's own account of a revision that was made
// under this plan. It is nil for one that was stored without its grounds.
func (r *Revision) Explain(plan *Plan) []fusion.Explanation {
	if r.Grounds == 0 && r.Status != string(fusion.OK) {
		return nil
	}
	var signals []fusion.Signal
	for i := range r.Signals {
		if s := &r.Signals[i]; Reason(s.Reason) != ReasonNotNeeded {
			signals = append(signals, fusion.Signal{Provider: s.Provider, Answer: answerIn(s)})
		}
	}
	table := fusion.Explain(plan.Policy, signals, fusion.Result{
		Grounds: r.Grounds, Score: r.Score, Coverage: r.Coverage, Degraded: r.Degraded,
		Findings: r.findings(), Unknown: factsNamed(r.Unknown),
	})
	own := make([]fusion.Explanation, len(plan.Rules))
	for i, rule := range plan.Rules {
		own[i] = r.explainRule(plan.Policy, rule)
	}
	return slices.Insert(table, 1, own...) // they rank after the veto
}

func (r *Revision) explainRule(p fusion.Policy, rule Rule) fusion.Explanation {
	var why string
	alone := fusion.Result{Degraded: r.Degraded}
	switch {
	case slices.Contains(r.Rules, rule.Name):
		why = "It holds: " + rule.When
		alone.ApplyRule(rule.Decision)
	case slices.Contains(r.UndecidedRules, rule.Name):
		why = "It is undecided, since it reads something that is missing, unknown or of another type: " + rule.When
		alone.ApplyUndecidedRule(p, rule.Decision)
	default:
		why = "It does not hold: " + rule.When
	}
	if rule.Decision == "" {
		return fusion.Explanation{Name: "Rule " + rule.Name + ", on trial", Why: why}
	}
	return fusion.Explanation{Name: "Rule " + rule.Name, Why: why, Status: alone.Status, Decision: alone.Decision}
}

// Outline is Explain for a revision whose plan is not known. It names only the rules
// that held or were undecided, since what each gives, and why, is in the plan.
func (r *Revision) Outline() (rules []fusion.Explanation) {
	if r.Grounds == 0 && r.Status != string(fusion.OK) {
		return nil
	}
	for _, row := range fusion.Explain(fusion.Policy{}, nil, fusion.Result{Grounds: r.Grounds}) {
		if row.Status != "" {
			rules = append(rules, fusion.Explanation{Name: row.Name, Why: "It held.", Status: row.Status})
		}
	}
	for _, name := range r.Rules {
		rules = append(rules, fusion.Explanation{Name: "Rule " + name, Why: "It held."})
	}
	for _, name := range r.UndecidedRules {
		rules = append(rules, fusion.Explanation{Name: "Rule " + name, Why: "It was undecided."})
	}
	return rules
}

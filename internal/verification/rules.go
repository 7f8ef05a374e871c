package verification

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
)

// Rule is one of the operator's rules. It can only make a decision stricter.
type Rule struct {
	Name string `json:"name"`
	When string `json:"when"`
	// Decision is empty for a rule that is only named in the verdict.
	Decision fusion.Decision `json:"decision,omitempty"`
}

// ruling is how a plan's rules stand in one run. It is empty for a plan with none.
type ruling struct {
	conditions Conditions
	states     []ruleState
	// evidence is what the states were last worked out from.
	evidence Evidence
}

type ruleState struct {
	*Rule
	reads        Reads
	holds, known bool
	// byRequest is set if it was settled with no provider's answer.
	byRequest bool
	// stands is set once it has held in a revision. Like a veto, it is in every later one.
	stands bool
	// ruledOut is set if the latest revision found that it does not hold. Only an
	// answer changes that, and not the lack of one that a later run did not ask for.
	ruledOut bool
}

func (s *ruleState) acts() bool      { return s.Decision != "" }
func (s *ruleState) held() bool      { return s.stands || s.known && s.holds }
func (s *ruleState) undecided() bool { return !s.stands && !s.known && !s.ruledOut }

// newRuling settles the rules that need no provider.
func newRuling(rules []Rule, conditions Conditions) *ruling {
	if len(rules) == 0 {
		return nil
	}
	g := &ruling{conditions: conditions, states: make([]ruleState, len(rules))}
	for i := range rules {
		s := &g.states[i]
		s.Rule, s.reads = &rules[i], conditions.Reads(i)
		s.holds, s.known = conditions.Holds(i, &g.evidence)
		s.byRequest = s.known
	}
	return g
}

// follow takes in what a revision found.
func (g *ruling) follow(r *Revision) {
	if g == nil {
		return
	}
	for i := range g.states {
		s := &g.states[i]
		s.stands = s.stands || slices.Contains(r.Rules, s.Name)
		s.ruledOut = !slices.Contains(r.UndecidedRules, s.Name)
	}
}

// apply makes a result as strict as the rules demand.
func (g *ruling) apply(p *fusion.Policy, e Evidence, result *fusion.Result) {
	changed := e.changedFrom(&g.evidence)
	g.evidence = e
	for i := range g.states {
		s := &g.states[i]
		if !s.byRequest && !s.stands && s.reads.overlaps(changed) {
			s.holds, s.known = g.conditions.Holds(i, &g.evidence)
		}
		switch {
		case !s.acts():
		case s.held():
			result.ApplyRule(s.Decision)
		case s.undecided():
			result.ApplyUndecidedRule(*p, s.Decision)
		}
	}
}

func (g *ruling) any(is func(*ruleState) bool) bool {
	if g == nil {
		return false
	}
	for i := range g.states {
		if is(&g.states[i]) {
			return true
		}
	}
	return false
}

func (g *ruling) names(is func(*ruleState) bool) (names []string) {
	if g == nil {
		return nil
	}
	for i := range g.states {
		if s := &g.states[i]; is(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// settlesAsDenial reports whether the rule makes further answers needless. One on the
// score does not, since the score of some answers says little about that of all.
func (s *ruleState) settlesAsDenial() bool {
	return s.Decision == fusion.Deny && s.held() && (s.byRequest || !s.reads.Score)
}

func (g *ruling) denies() bool { return g.any((*ruleState).settlesAsDenial) }

// keepDenials makes the rules stand that ended the wait, whatever stale answers now add.
func (g *ruling) keepDenials() {
	if g == nil {
		return
	}
	for i := range g.states {
		g.states[i].stands = g.states[i].settlesAsDenial()
	}
}

// facts are those whose answers could make a rule change the decision.
func (g *ruling) facts() (facts fusion.Facts) {
	if g == nil {
		return 0
	}
	for i := range g.states {
		if s := &g.states[i]; s.acts() && !s.byRequest {
			facts |= s.reads.Facts
		}
	}
	return facts
}

// newlyDemanded is the strictest decision of the rules that hold by the providers'
// answers, and that a revision lacks. It is empty if there is none.
func (g *ruling) newlyDemanded(latest *Revision) (d fusion.Decision) {
	if g == nil {
		return ""
	}
	for i := range g.states {
		if s := &g.states[i]; s.held() && (s.stands || !s.byRequest) && !slices.Contains(latest.Rules, s.Name) {
			d = fusion.Stricter(d, s.Decision)
		}
	}
	return d
}

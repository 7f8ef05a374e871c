package fusion

import "cmp"

// Grounds is the set of the decision table's conditions that held. It is zero
// for OK, and otherwise only [Explain] reads it. Its values never change meaning,
// so it can be stored with a verdict.
type Grounds uint16

const (
	vetoed          Grounds = 1 << iota
	tooFewAnswers           // nobody answered, or fewer than MinProviders
	requiredUnknown         // no fresh answer settled a fact in Require
	vetoHidden              // an outage hid a veto fact
	requiredUnheard         // a provider that sees a fact in RequireAll is unheard
	lowCoverage
	lowScore
	flagged       // one of the feature's rules holds
	ruleUndecided // too little is known to tell whether one does
)

func (g Grounds) when(holds bool) Grounds {
	if holds {
		return g
	}
	return 0
}

// row is one row of the decision table.
type row struct {
	name    string
	grounds Grounds // the row holds on any of them
	status  Status
	// gives is the row's decision, and whether the posture says to ask again later.
	gives func(Policy, *Result) (d Decision, recheck bool)
	why   func(Policy, *Result, []Signal) string
}

// table is in the order in which rows give the status.
var table = [...]row{
	{"Veto", vetoed, Vetoed, strictestVeto, whyVeto},
	{"Too little known", tooFewAnswers | requiredUnknown | vetoHidden | requiredUnheard, InsufficientSignal, tooLittleKnown, whyTooLittleKnown},
	{"Low coverage in an outage", lowCoverage, LowConfidence, posture, whyCoverage},
	{"Low score", lowScore, LowConfidence, stepUp, whyScore},
}

// decide gives the status of the first row that holds, and the strictest
// decision of all that do.
func (r *Result) decide(p Policy) {
	r.Decision = Allow
	for _, row := range table {
		if r.Grounds&row.grounds == 0 {
			continue
		}
		decision, recheck := row.gives(p, r)
		r.Status, r.Decision = cmp.Or(r.Status, row.status), Stricter(r.Decision, decision)
		r.Recheck = r.Recheck || recheck
	}
	r.Status = cmp.Or(r.Status, OK)
	r.Recheck = r.Recheck && r.Decision != Deny
}

func strictestVeto(p Policy, r *Result) (d Decision, recheck bool) {
	for fact := range r.Findings.Each() {
		d = Stricter(d, p.Veto[fact])
	}
	return d, false
}

func tooLittleKnown(p Policy, r *Result) (d Decision, recheck bool) {
	if !r.Degraded {
		if r.Grounds&requiredUnheard == 0 {
			return cmp.Or(p.OnNoCoverage, StepUp), false
		}
		// An unheard provider must not soften what on_no_coverage says of the rest.
		if r.Grounds&(tooFewAnswers|requiredUnknown) != 0 {
			d = cmp.Or(p.OnNoCoverage, StepUp)
		}
	}
	decision, recheck := posture(p, r)
	return Stricter(d, decision), recheck
}

func posture(p Policy, _ *Result) (d Decision, recheck bool) {
	switch p.Posture {
	case PostureOpen:
		return Allow, true
	case PostureClosed:
		return Hold, true
	default:
		return StepUp, false
	}
}

func stepUp(Policy, *Result) (d Decision, recheck bool) { return StepUp, false }

package fusion

// The operator's own rules are evaluated elsewhere, and applied to a Result here.
// They can only make it stricter, and their order does not matter.

// Flag applies a rule that holds, and that gives this decision.
func (r *Result) Flag(d Decision) {
	r.Grounds |= flagged
	if r.Status != Vetoed {
		r.Status = Flagged
	}
	r.tighten(d, false)
}

// Doubt applies a rule that is undecided, and that would give this decision. Too
// little is known, but that is never treated more strictly than the rule holding.
func (r *Result) Doubt(p Policy, most Decision) {
	r.Grounds |= ruleUndecided
	if r.Status != Vetoed && r.Status != Flagged {
		r.Status = InsufficientSignal
	}
	d, recheck := tooLittleKnown(p, &Result{Degraded: r.Degraded})
	if Stricter(d, most) != most {
		d, recheck = most, false
	}
	r.tighten(d, recheck)
}

func (r *Result) tighten(d Decision, recheck bool) {
	r.Decision = Stricter(r.Decision, d)
	r.Recheck = (r.Recheck || recheck) && r.Decision != Deny
}

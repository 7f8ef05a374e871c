package fusion

// A feature's rules are evaluated elsewhere, and applied to a Result here.
// They can only make it stricter, and their order does not matter.

// ApplyRule applies a rule that holds, and that gives this decision.
func (r *Result) ApplyRule(d Decision) {
	r.Grounds |= flagged
	if r.Status != Vetoed {
		r.Status = Flagged
	}
	r.tighten(d, false)
}

// ApplyUndecidedRule applies a rule that could not be evaluated, and that would give
// the decision most. The policy decides as it does when too little is known, but
// never more strictly than most.
func (r *Result) ApplyUndecidedRule(p Policy, most Decision) {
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

// Package fusion turns several providers' answers into one decision.
//
// It is pure: no I/O, no clock, and the order of the signals does not matter.
// Two things always hold. A veto that any provider saw is never outvoted, and
// an outage that hides a veto fact never yields OK.
package fusion

import (
	"cmp"
	"math"
	"slices"
)

// Signal is what came of asking one weighted provider. One that has no answer
// and was not unavailable drops out, as if it had not been asked.
type Signal struct {
	Provider string
	// Weight is its normal weight in the country, unless CarrierWeights has
	// one for the number's carrier.
	Weight         float64
	CarrierWeights map[string]float64

	Answer   Answer
	Carrier  string
	LineType string
	// Via is the provider that answered in its place.
	Via string
	// Stale marks an old answer, which never satisfies a requirement.
	Stale bool

	// Unavailable is set when the provider, or a part of it, could not be
	// asked, even if Answer was then found elsewhere.
	Unavailable bool
	// Hidden are the facts that it would have been asked for.
	Hidden Facts
}

func (s *Signal) answered() bool { return !s.Answer.Empty() }

// Share is one signal's part in a Result.
type Share struct {
	Weight float64
	Score  float64
}

// Result is a verdict's reasoning. Its numbers are rounded to six places.
type Result struct {
	Status   Status
	Decision Decision
	// Recheck is set when an outage shaped the decision and the posture says
	// to ask again once it is over.
	Recheck bool

	Score, Coverage, Confidence float64
	Degraded                    bool
	// Findings are the bad facts seen; Unknown the required or veto facts
	// that no answer settled.
	Findings, Unknown Facts
	Carrier, LineType string
	// Shares has one entry for each signal, in their order.
	Shares []Share
}

// Fuse decides. seen holds bad facts from outside the signals, such as an
// earlier revision's, whose vetoes still stand.
func Fuse(p Policy, signals []Signal, seen Facts) Result {
	vetoes := p.Vetoes()
	r := Result{Findings: seen & vetoes, Shares: make([]Share, len(signals))}
	// Heaviest first. A fixed order also makes the floating-point sums repeatable.
	ranked := make([]ranked, len(signals))
	for i := range signals {
		ranked[i].Signal, ranked[i].share = &signals[i], &r.Shares[i]
	}
	slices.SortFunc(ranked, byWeight)

	var known, fresh, hidden Facts
	for _, s := range ranked {
		if s.Unavailable {
			r.Degraded = true
			hidden |= s.Hidden
		}
		if !s.answered() {
			continue
		}
		known |= s.Answer.Known
		if !s.Stale {
			fresh |= s.Answer.Known
		}
		r.Findings |= s.Answer.Bad
		r.Carrier, r.LineType = cmp.Or(r.Carrier, s.Carrier), cmp.Or(r.LineType, s.LineType)
	}
	unmet := p.Require &^ fresh
	unsettled := vetoes &^ known &^ r.Findings
	r.Unknown = unmet | unsettled

	answers, asked := r.weigh(p, ranked)
	r.decide(p, answers > 0, answers == 0 || answers < min(p.MinProviders, asked) || unmet != 0 || unsettled.Has(hidden))
	return r
}

type ranked struct {
	*Signal
	share  *Share
	normal float64
}

func byWeight(a, b ranked) int {
	return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Provider, b.Provider))
}

// weigh fills in the shares, coverage and score. It returns how many distinct
// providers answered, and how many could have.
func (r *Result) weigh(p Policy, signals []ranked) (answers, asked int) {
	var all, answered float64
	voices := make([]string, 0, 8)
	for i := range signals {
		s := &signals[i]
		s.normal = s.Weight
		if weight, ok := s.CarrierWeights[r.Carrier]; ok {
			s.normal = weight
		}
		if s.normal == 0 || !s.answered() && !s.Unavailable {
			continue
		}
		asked++
		all += s.normal
		if s.answered() {
			answered += s.normal
			// One fallback standing in twice is still one opinion.
			if voice := cmp.Or(s.Via, s.Provider); !slices.Contains(voices, voice) {
				voices = append(voices, voice)
			}
		}
	}
	for _, s := range signals {
		if !s.answered() {
			continue
		}
		score := r.scoreOf(p, s.Answer, signals)
		s.share.Score = round(score)
		if answered > 0 {
			s.share.Weight = round(s.normal / answered)
			r.Score += s.normal / answered * score
		}
	}
	if answered > 0 {
		r.Score, r.Coverage = round(r.Score), round(answered/all)
	}
	return len(voices), asked
}

// scoreOf charges a provider for the bad facts it saw, and for those that it
// cannot see as the others vote, so that it dilutes nothing.
func (r *Result) scoreOf(p Policy, own Answer, signals []ranked) float64 {
	score := 1.0
	for fact := range r.Findings.Each() {
		penalty, set := p.Penalties[fact]
		if _, vetoes := p.Veto[fact]; vetoes && !set {
			penalty = 1
		}
		switch {
		case own.Bad.Has(fact):
			score -= penalty
		case !own.Known.Has(fact):
			score -= penalty * vote(fact, signals)
		}
	}
	return max(0, score)
}

// vote is the weighted share of those who know a fact that call it bad.
func vote(fact Facts, signals []ranked) float64 {
	var know, bad float64
	for _, s := range signals {
		if s.answered() && s.Answer.Known.Has(fact) {
			know += s.normal
		}
		if s.Answer.Bad.Has(fact) {
			bad += s.normal
		}
	}
	if know == 0 {
		return 0
	}
	return bad / know
}

// decide gives the status of the first rule that holds, and the strictest
// decision of all that do.
func (r *Result) decide(p Policy, answered, insufficient bool) {
	r.Decision = Allow
	holds := func(status Status, decision Decision) {
		r.Status, r.Decision = cmp.Or(r.Status, status), Stricter(r.Decision, decision)
	}
	byPosture := func(status Status) {
		switch p.Posture {
		case PostureOpen:
			holds(status, Allow)
			r.Recheck = true
		case PostureClosed:
			holds(status, Hold)
			r.Recheck = true
		default:
			holds(status, StepUp)
		}
	}
	minTrust := round(p.MinTrust)

	for fact := range r.Findings.Each() {
		if decision, vetoes := p.Veto[fact]; vetoes {
			holds(Vetoed, decision)
			r.Score = 0
		}
	}
	switch {
	case insufficient && r.Degraded:
		byPosture(InsufficientSignal)
	case insufficient:
		holds(InsufficientSignal, cmp.Or(p.OnNoCoverage, StepUp))
	}
	if r.Degraded && r.Coverage < minTrust {
		byPosture(LowConfidence)
	}
	if answered && r.Score < minTrust {
		holds(LowConfidence, StepUp)
	}
	holds(OK, Allow)

	r.Recheck = r.Recheck && r.Decision != Deny
	r.Confidence = min(r.Score, r.Coverage)
}

func round(x float64) float64 { return math.Round(x*1e6) / 1e6 }

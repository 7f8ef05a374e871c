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
	// Stale marks an old answer. It never satisfies a requirement, and under
	// PostureClosed only its bad facts count.
	Stale bool

	// Unavailable is set when the provider, or a part of it, could not be
	// asked, even if Answer was then found elsewhere.
	Unavailable bool
	// Hidden are the facts that it would have been asked for.
	Hidden Facts
	// Unheard are the facts that it sees and has said nothing about, not even
	// "no data". They matter where Policy.RequireAll has them.
	Unheard Facts
	// Skipped marks a provider that covers the number and was not asked. It is out of
	// the coverage, but does not lower the number of answers that MinProviders demands.
	Skipped bool
}

func (s *Signal) answered() bool { return !s.Answer.Empty() }

// Share is one signal's part in a Result.
type Share struct {
	Weight float64
	Score  float64
	// CanClear is set when its clean facts count. Otherwise only its bad facts do.
	CanClear bool
}

// Result is a verdict's reasoning. Its numbers are rounded to six places.
type Result struct {
	Status   Status
	Decision Decision
	// Grounds are what led to them, for Explain.
	Grounds Grounds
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

	var hidden, unheard Facts
	for _, s := range ranked {
		unheard |= s.Unheard
		if s.Unavailable {
			r.Degraded = true
			hidden |= s.Hidden
		}
		if s.answered() {
			r.Findings |= s.Answer.Bad
			r.Carrier, r.LineType = cmp.Or(r.Carrier, s.Carrier), cmp.Or(r.LineType, s.LineType)
		}
	}
	r.setWeights(p, ranked)

	var known, fresh Facts
	for _, s := range ranked {
		// An answer that cannot clear a fact settles it only by a veto. A lesser finding of
		// its may carry no weight, and would then meet a requirement without lowering the score.
		settled := s.Answer.Bad & vetoes
		if s.share.CanClear {
			settled = s.Answer.Known
		}
		if known |= settled; !s.Stale {
			fresh |= settled
		}
	}
	unmet := p.Require &^ fresh
	unsettled := vetoes &^ known &^ r.Findings
	r.Unknown = unmet | unsettled

	answers, asked, scored := r.weigh(p, ranked)
	if r.Findings.Has(vetoes) {
		r.Score = 0
	}
	r.Confidence = min(r.Score, r.Coverage)
	minTrust := round(p.MinTrust)
	r.Grounds = vetoed.when(r.Findings.Has(vetoes)) |
		tooFewAnswers.when(answers == 0 || answers < min(p.MinProviders, asked)) |
		requiredUnknown.when(unmet != 0) |
		vetoHidden.when(unsettled.Has(hidden)) |
		requiredUnheard.when(unheard.Has(p.RequireAll)) |
		lowCoverage.when(r.Degraded && r.Coverage < minTrust) |
		lowScore.when(scored && r.Score < minTrust)
	r.decide(p)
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

// setWeights sets each signal's normal weight for the number's carrier, and its CanClear.
func (r *Result) setWeights(p Policy, signals []ranked) {
	for i := range signals {
		s := &signals[i]
		s.normal = s.Weight
		if weight, ok := s.CarrierWeights[r.Carrier]; ok {
			s.normal = weight
		}
	}
	for i := range signals {
		s := &signals[i]
		// A provider that is not trusted for this carrier is not trusted as a fallback either.
		distrusted := slices.ContainsFunc(signals, func(other ranked) bool {
			return other.normal == 0 && (other.Provider == s.Provider || s.Via != "" && other.Provider == s.Via)
		})
		s.share.CanClear = s.answered() && !distrusted && (!s.Stale || p.Posture != PostureClosed)
	}
}

// weigh fills in the shares, coverage and score. It returns how many distinct
// providers answered, how many could have, and whether there is a score at all.
func (r *Result) weigh(p Policy, signals []ranked) (answers, asked int, scored bool) {
	var all, answered, covered float64
	sources := make([]string, 0, 8)
	for _, s := range signals {
		if s.normal == 0 || !s.answered() && !s.Unavailable && !s.Skipped {
			continue
		}
		if asked++; s.Skipped {
			continue
		}
		all += s.normal
		if s.answered() {
			answered += s.normal
		}
		if s.share.CanClear {
			covered += s.normal
			// One fallback standing in twice is still one opinion.
			if source := cmp.Or(s.Via, s.Provider); !slices.Contains(sources, source) {
				sources = append(sources, source)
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
		r.Score, r.Coverage = round(r.Score), round(covered/all)
	}
	return len(sources), asked, answered > 0
}

// scoreOf takes the whole penalty for each bad fact that the provider saw. For one
// that it does not know, it takes the share that the others vote for, so that a
// provider that cannot see a fact does not dilute it.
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

func round(x float64) float64 { return math.Round(x*1e6) / 1e6 }

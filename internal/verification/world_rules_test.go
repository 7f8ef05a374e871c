package verification_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
)

// request is what rules can read of the order and of history.
type request struct {
	// amount is missing from the metadata if it is 0.
	amount int
	listed bool
	// checks is 0 if history does not answer.
	checks int
}

// A rule of the simulation is one of these parts, or two joined by &&, of which at most
// one is about the request. The machine gets it in CEL, and the oracle works it out for itself.
var (
	requestParts = map[string]func(request) (holds, known bool){
		"metadata.amount > 1000":  func(r request) (bool, bool) { return r.amount > 1000, r.amount != 0 },
		"listed('blocked')":       func(r request) (bool, bool) { return r.listed, true },
		"checks_within('1h') > 3": func(r request) (bool, bool) { return r.checks > 3, r.checks != 0 },
	}
	answerParts = map[string]fusion.Facts{
		"facts.voip": fusion.VoIP, "facts.call_forwarding": fusion.CallForwarding, "swapped_within('7d')": fusion.SIMSwap, "score < 0.7": 0,
	}
)

// parts is a rule as the oracle reads it.
type parts struct {
	// holds and known are of the part about the request.
	holds, known bool
	// facts and score are what the parts about the answers read.
	facts fusion.Facts
	score bool
}

func (p parts) ruledOut() bool { return p.known && !p.holds }
func (p parts) asks() bool     { return p.facts != 0 || p.score }

// holdsOn reports whether these bad facts are enough to make the rule hold.
func (p parts) holdsOn(bad fusion.Facts) bool {
	return p.known && p.holds && !p.score && p.facts&^bad == 0
}

func (w *world) partsOf(rule verification.Rule) parts {
	p := parts{holds: true, known: true}
	for part := range strings.SplitSeq(rule.When, " && ") {
		if fact, ok := answerParts[part]; ok {
			p.facts, p.score = p.facts|fact, p.score || fact == 0
		} else {
			p.holds, p.known = requestParts[part](w.request)
		}
	}
	return p
}

func (d dice) addRules(w *world) {
	w.request = request{amount: pick(d, 0, 10, 5000, 5000), listed: d.oneIn(2), checks: pick(d, 0, 1, 9)}
	for i := range pick(d, 1, 1, 2, 4) {
		request := pick(d, "metadata.amount > 1000", "listed('blocked')", "checks_within('1h') > 3")
		answer := pick(d, "facts.voip", "facts.call_forwarding", "swapped_within('7d')", "score < 0.7")
		// Only a rule with two parts about the answers can be decided while a fact that it reads is unknown.
		twoAnswers := answer + " && " + pick(d, "facts.voip", "facts.call_forwarding")
		w.plan.Rules = append(w.plan.Rules, verification.Rule{
			Name: fmt.Sprint("r", i), When: pick(d, request, answer, answer, request+" && "+answer, answer+" && "+request, twoAnswers, twoAnswers),
			Decision: pick(d, "", fusion.StepUp, fusion.Hold, fusion.Deny),
		})
	}
}

func (d dice) addStages(w *world) {
	for _, p := range w.providers {
		p.stage = d.IntN(3)
	}
	if len(w.providers) > 1 && d.oneIn(10) {
		splitARuleBetweenStages(w)
	}
}

// splitARuleBetweenStages lets the first stage decide a rule whose other fact only the last
// can see. Chance alone seldom leaves that fact as the one reason to ask the last.
func splitARuleBetweenStages(w *world) {
	first, last := w.providers[0], w.providers[len(w.providers)-1]
	first.stage, first.sees, first.bad = 0, fusion.InvalidNumber|fusion.VoIP|fusion.SIMSwap, first.bad&^fusion.CallForwarding
	last.stage, last.sees = 2, last.sees|fusion.CallForwarding
	w.plan.Rules = append(w.plan.Rules, verification.Rule{Name: "split", When: "facts.voip && facts.call_forwarding", Decision: fusion.StepUp})
}

// stagesBefore counts the stages before p's that have a provider at this time.
func (w *world) stagesBefore(stage int, at time.Duration) (n int) {
	for earlier := range stage {
		if slices.ContainsFunc(w.providers, func(p *provider) bool { return p.stage == earlier && p.weight > 0 && p.nameAt(at) != "" }) {
			n++
		}
	}
	return n
}

func (r request) fill(o *verification.Order) {
	if r.amount != 0 {
		o.Metadata = fmt.Appendf(nil, `{"amount":%d}`, r.amount)
	}
	if r.listed {
		o.Listed = []string{"blocked"}
	}
}

func (r request) history() *verification.History {
	if r.checks == 0 {
		return nil
	}
	return &verification.History{Counts: []verification.Count{{Window: time.Hour, N: r.checks}}}
}

var compiler rules.Compiler

func (l *life) conditions(h *verification.History) verification.Conditions {
	return compiler.Compile(l.plan.Rules).For(l.order, h)
}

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

// A rule of the simulation is one of these parts, or one of each joined by &&. The
// machine gets it in CEL, and the oracle works it out for itself.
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
	// asks is set if there is a part about the answers, and fact is what that reads.
	asks bool
	fact fusion.Facts
}

func (p parts) ruledOut() bool { return p.known && !p.holds }

func (w *world) partsOf(rule verification.Rule) parts {
	p := parts{holds: true, known: true}
	for part := range strings.SplitSeq(rule.When, " && ") {
		if fact, ok := answerParts[part]; ok {
			p.asks, p.fact = true, fact
		} else {
			p.holds, p.known = requestParts[part](w.request)
		}
	}
	return p
}

func (d dice) addRules(w *world) {
	w.request = request{amount: pick(d, 0, 10, 5000, 5000), listed: d.oneIn(2), checks: pick(d, 0, 1, 9)}
	for i := range pick(d, 1, 1, 2, 4) {
		when := []string{
			pick(d, "metadata.amount > 1000", "listed('blocked')", "checks_within('1h') > 3"),
			pick(d, "facts.voip", "facts.call_forwarding", "swapped_within('7d')", "score < 0.7"),
		}
		w.plan.Rules = append(w.plan.Rules, verification.Rule{
			Name: fmt.Sprint("r", i), When: pick(d, when[0], when[1], when[1], when[0]+" && "+when[1], when[1]+" && "+when[0]),
			Decision: pick(d, "", fusion.StepUp, fusion.Hold, fusion.Deny),
		})
	}
}

func (d dice) addStages(w *world) {
	for _, p := range w.providers {
		p.stage = d.IntN(3)
	}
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

package backtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/when"
)

// Result sets the first verdicts of a period beside those of another policy.
type Result struct {
	// From and To are when the first and the last were decided, and absent if there are none.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Of the Verdicts, those that are neither Changed nor Unknowable keep their decision.
	Verdicts   int `json:"verdicts"`
	Changed    int `json:"changed"`
	Unknowable int `json:"unknowable"`
	// Changes has the most common first.
	Changes []*Change `json:"changes"`
	// WhyUnknowable counts by not_bought, not_kept, history_expired and not_reproduced.
	WhyUnknowable map[string]int `json:"why_unknowable"`
	// MissedLateVetoes are the verdicts that a later revision vetoed, and now none would.
	MissedLateVetoes Group `json:"missed_late_vetoes"`
	// Rules are those of the policy that would hold for any verdict.
	Rules []*RuleCount `json:"rules"`
	Cost  Cost         `json:"cost"`
	// Notes say what the back-test cannot know.
	Notes []string `json:"notes"`

	// otherConfig counts the verdicts that were not decided under the config in force.
	otherConfig int
}

// Change is the verdicts that go from one decision to another, or to Refused.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
	Group
}

// RuleCount is the verdicts for which a rule would hold.
type RuleCount struct {
	Feature string `json:"feature"`
	Name    string `json:"name"`
	Group
}

// Group is some verdicts. Fraud and Genuine go by the latest feedback on each.
type Group struct {
	Count   int `json:"count"`
	Fraud   int `json:"fraud"`
	Genuine int `json:"genuine"`
	// Examples are the newest few.
	Examples []Example `json:"examples,omitempty"`
}

// Example names a verification.
type Example struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`

	place int64
}

const maxExamples = 5

func (g *Group) add(r *recording) {
	g.Count++
	switch r.outcome() {
	case "fraud":
		g.Fraud++
	case "genuine":
		g.Genuine++
	}
	at, _ := slices.BinarySearchFunc(g.Examples, r.Place, func(e Example, place int64) int { return cmp.Compare(place, e.place) })
	g.Examples = slices.Insert(g.Examples, at, Example{r.tenant, r.ID, r.Place})
	g.Examples = g.Examples[:min(len(g.Examples), maxExamples)]
}

// comparison sets one verification beside what the policy makes of it.
type comparison struct {
	*recording
	decision                    decision
	cost                        Cost
	missesLateVeto, otherConfig bool
}

func (r *Result) add(f *comparison) {
	r.Verdicts++
	r.From, r.To = when.Earliest(r.From, f.DecidedAt), when.Latest(r.To, f.DecidedAt)
	r.Cost.add(f.cost)
	if f.otherConfig {
		r.otherConfig++
	}
	if why := f.decision.unknowable; why != "" {
		r.Unknowable++
		r.WhyUnknowable[why]++
		return
	}
	if from, to := string(f.Decision), f.decision.String(); from != to {
		r.Changed++
		i := slices.IndexFunc(r.Changes, func(c *Change) bool { return c.From == from && c.To == to })
		if i < 0 {
			i, r.Changes = len(r.Changes), append(r.Changes, &Change{From: from, To: to})
		}
		r.Changes[i].add(f.recording)
	}
	if f.missesLateVeto {
		r.MissedLateVetoes.add(f.recording)
	}
	if f.decision.Verdict == nil {
		return
	}
	for _, name := range f.decision.Verdict.Rules {
		i := slices.IndexFunc(r.Rules, func(c *RuleCount) bool { return c.Feature == f.Feature && c.Name == name })
		if i < 0 {
			i, r.Rules = len(r.Rules), append(r.Rules, &RuleCount{Feature: f.Feature, Name: name})
		}
		r.Rules[i].add(f.recording)
	}
}

func (r *Result) groups() []*Group {
	groups := []*Group{&r.MissedLateVetoes}
	for _, c := range r.Changes {
		groups = append(groups, &c.Group)
	}
	for _, c := range r.Rules {
		groups = append(groups, &c.Group)
	}
	return groups
}

var whyUnknowable = map[string]string{
	NotBought:      "an answer that was not bought: from another provider or package, about another swap window, or in place of a cached one",
	NotKept:        "an answer that history does not keep, such as a clean one that came after the verdict, or one in the cache",
	HistoryExpired: "counts of checks that are no longer kept; start later, or raise the retention",
	NotReproduced:  "something that history does not show: even the config in force does not give their stored decision",
}

// finish puts the result in order, and says what it cannot know.
func (r *Result) finish(candidate, inForce *decider) {
	slices.SortFunc(r.Changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	slices.SortFunc(r.Rules, func(a, b *RuleCount) int {
		return cmp.Or(cmp.Compare(a.Feature, b.Feature), cmp.Compare(a.Name, b.Name))
	})
	note := func(holds bool, format string, args ...any) {
		if holds {
			r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(r.WhyUnknowable)) {
		note(true, "Unknowable: %d would need %s.", r.WhyUnknowable[why], whyUnknowable[why])
	}
	note(r.Unknowable > 0 && r.Cost.Now > 0, "The cost now counts the lookups of an unknowable verdict as they were made.")
	note(r.otherConfig > 0, "Not decided under the config in force: %d. Their changes may come from that difference too, "+
		"and their cost now leaves out follow-ups and rechecks.", r.otherConfig)
	var reuse, line, fraud bool
	for name, f := range candidate.Features {
		reuse = reuse || f.Plan.ReuseFor > inForce.Features[name].Plan.ReuseFor
		line = line || f.readsLine()
		fraud = fraud || candidate.rules[name] != nil && candidate.rules[name].Needs.ReportedFraud
	}
	note(reuse, "The cache is not run again, so what a longer reuse_for would save, or miss, is left out.")
	note(line, "A verdict does not say who named its carrier and line type, so any provider that answered is taken to name them.")
	note(fraud, "reported_fraud does not see a report on a verdict that has expired since.")
	note(true, "Only first verdicts are compared. Outages, latencies, breakers, limits and budgets stay as they were, and so does what callers did next.")
}

// readsLine reports whether the carrier or the line type can bear on the feature's decisions.
func (f *Feature) readsLine() bool {
	for _, c := range f.Countries {
		if slices.ContainsFunc(c.Weighted, func(w verification.Weighted) bool { return len(w.Carriers) > 0 }) {
			return true
		}
	}
	return slices.ContainsFunc(f.Plan.Rules, func(rule verification.Rule) bool {
		condition, err := rules.Compile(rule.When)
		return err == nil && condition.Reads.Line
	})
}

package backtest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
)

// Why a verdict is unknowable.
const (
	NotBought      = "not_bought"
	NotKept        = "not_kept"
	HistoryExpired = "history_expired"
	NotReproduced  = "not_reproduced"
)

// Refused stands in for the decision on a request that the policy would not take.
const Refused = "refused"

// decider decides recordings under one policy. It is safe for concurrent use.
type decider struct {
	*Policy
	archive Archive
	// rules are by feature, and nil for one with none.
	rules map[string]*rules.Set
}

func newDecider(p *Policy, archive Archive) *decider {
	d := &decider{Policy: p, archive: archive, rules: map[string]*rules.Set{}}
	var compiler rules.Compiler
	for name, f := range p.Features {
		d.rules[name] = compiler.Compile(f.Plan.Rules)
	}
	return d
}

// providers gives what calls about the recording's number would be.
func (d *decider) providers(r *recording) Country {
	countries := d.Features[r.Feature].Countries
	if c, named := countries[r.Country]; named {
		return c
	}
	return countries[otherCountries]
}

// decision is what a policy makes of a recording. Its Verdict is nil if that would be refused.
type decision struct {
	verification.Rerun
	plan *verification.Plan
	// unknowable says why it cannot be relied on, if so.
	unknowable string
}

func (d *decision) String() string {
	if d.Verdict == nil {
		return Refused
	}
	return d.Verdict.Decision
}

// decide runs the verification again. then is the policy that it had, if that is known.
func (d *decider) decide(r *recording, then *decider) (out decision, _ error) {
	feature, hasFeature := d.Features[r.Feature]
	tenant, hasTenant := d.Tenants[r.tenant]
	if !hasFeature || !hasTenant {
		return out, nil
	}
	if r.received.IsZero() { // the first release stored too little
		return decision{unknowable: NotKept}, nil
	}
	country, plan := d.providers(r), &feature.Plan
	plan.Providers, plan.Policy.MinTrust = country.Weighted, tenant.MinTrust[r.Feature]
	o := &verification.Order{
		Tenant: r.tenant, ID: r.ID, Phone: r.Phone, Account: r.Account, Country: r.Country, Metadata: r.Metadata, Listed: tenant.listsWith(r.Phone),
		Received: r.received, Deadline: cmp.Or(millis(r.DeadlineMS), feature.Deadline), Waiting: !r.Async, Plan: plan,
	}
	if r.Dated {
		o.LastVerified = anyDate
	}

	taken := verification.Taken{Order: o, Providers: r.providersIn(country, o)}
	set, wholeHistory := d.rules[r.Feature], true
	if set != nil && set.Needs.Any() {
		q := history.Tally{Tenant: r.tenant, Phone: r.Phone, Account: r.Account, At: r.received, Counts: set.Needs.Counts, ReportedFraud: set.Needs.ReportedFraud}
		h, whole, err := d.archive.TallyThen(q, r.Place)
		if err != nil {
			return out, err
		}
		taken.History, wholeHistory = &h, whole
	}
	taken.Conditions = set.For(o, taken.History)

	out.plan = plan
	out.Rerun = verification.RunAgain(r.started, taken, func(name string) verification.Recorded {
		c, p := r.lookup(name), country.Providers[name]
		was := p // unless the verdict's own config is known
		if then != nil {
			was = then.providers(r).Providers[name]
		}
		switch {
		case c == nil,
			c.reason == verification.ReasonBudget && (p.DailyBudget == 0 || p.DailyBudget > was.DailyBudget),
			c.answer != nil && p.purchase(r.Dated).exceeds(was.purchase(r.Dated)):
			return verification.Recorded{}
		}
		return r.recorded(c, o, p.purchase(r.Dated).Sees, p.Timeout)
	})
	denied := out.Verdict.Decision == string(fusion.Deny) && out.Verdict.Status != string(fusion.InsufficientSignal)
	switch {
	case out.Lacks != "" && r.outlasted(out.Lacks):
		out.unknowable = NotKept
	case out.Lacks != "":
		out.unknowable = NotBought
	case denied:
	case r.mayLackStaleAnswer(&out):
		out.unknowable = NotKept
	case !wholeHistory && slices.ContainsFunc(plan.Rules, func(rule verification.Rule) bool {
		return rule.Decision != "" && slices.Contains(out.Verdict.UndecidedRules, rule.Name)
	}):
		out.unknowable = HistoryExpired
	}
	return out, nil
}

func (t Tenant) listsWith(e164 string) (names []string) {
	if len(t.Lists) == 0 {
		return nil
	}
	digits, _ := strconv.ParseUint(strings.TrimPrefix(e164, "+"), 10, 64) // zero is on no list
	for name, list := range t.Lists {
		if _, found := slices.BinarySearch(list, digits); found {
			names = append(names, name)
		}
	}
	return names
}

// providersIn gives what a machine needs to know of a country's providers and their fallbacks.
func (r *recording) providersIn(country Country, o *verification.Order) []verification.Provider {
	providers := make([]verification.Provider, 0, len(country.Weighted))
	for _, name := range verification.Names(country.Weighted) {
		p := verification.Provider{Name: name, Sees: country.Providers[name].purchase(r.Dated).Sees}
		if c := r.lookup(name); c != nil && c.stale != nil {
			if a, known := r.answerIn(c.stale, o, ^p.Sees); known {
				p.Cached = p.Cached.Add(a)
			}
		}
		providers = append(providers, p)
	}
	return providers
}

// outlasted reports whether a provider was still being waited for when the verdict was made.
func (r *recording) outlasted(provider string) bool {
	c := r.lookup(provider)
	return c != nil && c.late
}

// mayLackStaleAnswer reports whether the decision would look in the cache, in an outage,
// for an answer that the real one did not look for.
func (r *recording) mayLackStaleAnswer(d *decision) bool {
	if d.plan.MaxStale == 0 || !d.Verdict.Degraded {
		return false
	}
	for i := range d.Verdict.Signals {
		s := &d.Verdict.Signals[i]
		if s.Source != verification.SourceNone || !verification.Reason(s.Reason).Outage() {
			continue
		}
		if c := r.lookup(s.Provider); c == nil || c.stale == nil && (!c.cacheRead || r.MaxStale < d.plan.MaxStale) {
			return true
		}
	}
	return false
}

// misses reports whether none of the providers that brought a late veto would be asked about it.
func (d *decision) misses(r *recording, veto *verdict, country Country) bool {
	if d.Verdict == nil || d.Verdict.Status == string(fusion.Vetoed) || d.Verdict.Decision == string(fusion.Deny) {
		return false
	}
	return !slices.ContainsFunc(veto.Signals, func(s signal) bool {
		name := cmp.Or(s.Via, s.Provider)
		asked := slices.Contains(d.Asked, name) || slices.Contains(d.Asked, s.Provider) ||
			!d.Verdict.Final && slices.Contains(verification.Names(country.Weighted), name) // a recheck asks them all
		return asked && s.Facts.Bad.Has(d.plan.Policy.Vetoes()&country.Providers[name].purchase(r.Dated).Sees)
	})
}

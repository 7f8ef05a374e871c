package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Names lists the providers and their fallbacks, each once.
func Names(weighted ...[]Weighted) (names []string) {
	for _, list := range weighted {
		for _, w := range list {
			for _, name := range [...]string{w.Name, w.Fallback} {
				if name != "" && !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// succession is what a change of config means for a job.
type succession struct {
	// weighted are the providers that the run goes by.
	weighted []Weighted
	// unheard are the removed providers whose watched facts no new one sees.
	unheard []string
	// recheckNow is set if a recheck waited for a provider whose facts nobody sees any more.
	recheckNow bool
}

// succeed hands what a job wanted of a provider that was renamed or removed, or
// that no longer sees a fact, to whoever sees it today. A job whose providers are
// all still there keeps to its plan.
func (j *Job) succeed(now time.Time, today []Weighted, providers []Provider) succession {
	plan := j.Order.Plan
	planned, current := Names(plan.Providers), Names(today)
	sees := func(name string) fusion.Facts {
		i := slices.IndexFunc(providers, func(p Provider) bool { return p.Name == name })
		if i < 0 || !slices.Contains(current, name) {
			return 0
		}
		return providers[i].Sees
	}
	s := succession{weighted: plan.Providers}
	if slices.ContainsFunc(planned, func(name string) bool { return !slices.Contains(current, name) }) {
		s.weighted = today
	}

	for _, p := range slices.Clone(j.Pending) {
		still := sees(p.Provider)
		if p.Unheard == unknownSight && still != 0 {
			p.Unheard = still
			j.pending(p.Provider).Unheard = still
		}
		if !slices.Contains(planned, p.Provider) {
			s.weighted = today
		}
		watched := p.watched(plan) &^ still
		if p.Ended || watched == 0 && still != 0 {
			continue
		}
		s.weighted = today
		lost := watched
		if lost == 0 {
			lost = p.Unheard
		}
		// New providers come first, since one of them may be the same under another name.
		var successors []string
		left := lost
		for _, name := range current {
			if !slices.Contains(planned, name) && sees(name).Has(lost) {
				successors, left = append(successors, name), left&^sees(name)
			}
		}
		if len(successors) > 0 {
			left &= watched
		}
		for _, name := range current {
			if slices.Contains(planned, name) && sees(name).Has(left) {
				successors = append(successors, name)
			}
		}
		if left.Has(watched) {
			s.unheard = append(s.unheard, p.Provider)
			// Removing the only provider that sees a swap must not release its holds as clean.
			j.Require |= left & factsNamed(j.Verdict.Unknown)
		}

		waited := j.waitsFor(p.Provider)
		j.pending(p.Provider).Unheard &= still
		if p.Unheard&still == 0 {
			j.drop(p.Provider)
		}
		for _, name := range successors {
			if successor := j.expect(now, name, sees(name)); successor.Until.IsZero() && !j.waitsFor(name) {
				successor.Until = p.Until
			}
			if waited && !j.waitsFor(name) {
				// Any answer from a successor calls for the recheck, even one that it has given before.
				j.WaitingFor, j.pending(name).Outage = append(j.WaitingFor, name), true
			}
		}
		s.recheckNow = s.recheckNow || waited && len(successors) == 0
	}
	return s
}

// Exceeds reports whether the provider is waited for about a fact that is not among these. A fuser
// that did not know the provider waits for it about every fact, which says nothing of its packages.
func (p Pending) Exceeds(sees fusion.Facts) bool {
	return p.Unheard != unknownSight && p.Unheard&^sees != 0
}

package unheard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
)

// A miss is a verdict whose swap check an outage hid. These say when a country's
// misses are an outage, and when that is over.
const (
	// confirmAfter is the wait after the first miss, in which the other fusers store
	// their checks. Those may show that it was a stray: a lone miss in healthy traffic.
	confirmAfter = 3 * time.Second
	// fewMisses are an outage if they outnumber the checks.
	fewMisses = 3
	// manyMisses are an outage unless there are strayChecks checks for each. This
	// catches an outage of only one of a country's carriers.
	manyMisses  = 20
	strayChecks = 4
	// Misses for onlyMissesFor with no check are an outage, even if they are only two.
	onlyMissesFor = 5 * time.Second
	// suspectAfter is how long a miss or two, with no check since, wait for more
	// evidence. They then raise a warning, because a quiet country may give no more.
	suspectAfter = 30 * time.Second

	// An outage is over when checks have come with no miss for recoverAfter, or
	// with recoveredChecks for each miss.
	recoverAfter    = 5 * time.Second
	recoveredChecks = 9
	// forgetAfter ends an outage in a country that has had no verdict since.
	forgetAfter = 30 * time.Minute
)

// swapKey is one condition for all countries, so that a fuser of any release
// makes one incident of it.
const swapKey = "no_swap_check"

// swapTally is the fleet's alert about missed swap checks.
type swapTally struct {
	// Watched are the countries with misses, which may yet turn out to be strays.
	Watched map[string]*countryMisses `json:"watched,omitempty"`
	// Over sums each country's outages that have ended since the alert began.
	Over   map[string]records.SwapOutage `json:"over,omitempty"`
	Raised raised                        `json:"raised,omitzero"`
}

// countryMisses is one country's counts since its first miss.
type countryMisses struct {
	records.SwapOutage
	// Severity is empty until the misses are taken for an outage.
	Severity    string    `json:"severity,omitempty"`
	LastChecked time.Time `json:"last_checked,omitzero"`
	// Missed and Checked count from WindowAt. Once the outage is certain they are
	// reset every recoverAfter, so that a recovery is not hidden by earlier misses.
	WindowAt time.Time `json:"window_at"`
	Missed   int64     `json:"missed"`
	Checked  int64     `json:"checked"`
	// Partial says that in every window a third of the checks, or more, have worked.
	Partial bool `json:"partial,omitempty"`
}

// add takes in one fuser's counts, and reports whether any of them mattered.
func (t *swapTally) add(batch map[string]swapCounts) (changed bool) {
	for country, c := range batch {
		w := t.Watched[country]
		if c.missed() > 0 {
			if w == nil {
				w = &countryMisses{SwapOutage: records.SwapOutage{Country: country}, WindowAt: c.firstMissed}
				if t.Watched == nil {
					t.Watched = map[string]*countryMisses{}
				}
				t.Watched[country] = w
			}
			w.SwapOutage = joined(w.SwapOutage, records.SwapOutage{
				Country: country, Since: c.firstMissed, Until: c.lastMissed, Allowed: c.allowed, NotAllowed: c.notAllowed,
			})
			w.Missed, changed = w.Missed+c.missed(), true
		}
		if w != nil && c.lastChecked.After(w.Since) && (c.checked > 0 || c.lastChecked.After(w.LastChecked)) {
			w.Checked, w.LastChecked, changed = w.Checked+c.checked, when.Latest(w.LastChecked, c.lastChecked), true
		}
	}
	return changed
}

// joined sums two records, either of which may be empty.
func joined(a, b records.SwapOutage) records.SwapOutage {
	return records.SwapOutage{
		Country: cmp.Or(a.Country, b.Country), Since: when.Earliest(a.Since, b.Since), Until: when.Latest(a.Until, b.Until),
		Allowed: a.Allowed + b.Allowed, NotAllowed: a.NotAllowed + b.NotAllowed,
	}
}

// evaluate updates a country's severity, and reports whether its misses are over.
func (w *countryMisses) evaluate(now time.Time) (over bool) {
	if now.Sub(w.Since) < confirmAfter {
		return false
	}
	if w.Severity != records.SeverityCritical && w.certain() {
		w.Severity, w.Partial = records.SeverityCritical, true
		w.newWindow(now)
		return false
	}
	checkedLast := w.LastChecked.After(w.Until)
	if checkedLast && now.Sub(w.Until) >= recoverAfter || now.Sub(w.Until) >= forgetAfter && w.Severity != "" {
		return true
	}
	switch {
	case w.Severity != records.SeverityCritical && checkedLast:
		return w.Checked >= strayChecks*w.Missed
	case w.Severity == "" && now.Sub(w.Until) >= suspectAfter:
		if w.Checked >= strayChecks*w.Missed {
			return true // the traffic was healthy, and happened to end with a stray
		}
		w.Severity = records.SeverityWarning
	case w.Severity == records.SeverityCritical && now.Sub(w.WindowAt) >= recoverAfter && w.Missed+w.Checked > 0:
		if checkedLast && w.Checked >= recoveredChecks*w.Missed {
			return true
		}
		w.newWindow(now)
	}
	return false
}

// certain reports whether the misses so far cannot be strays.
func (w *countryMisses) certain() bool {
	return w.Missed >= fewMisses && w.Missed > w.Checked ||
		w.Missed >= manyMisses && w.Checked < strayChecks*w.Missed ||
		w.Until.Sub(when.Latest(w.Since, w.LastChecked)) >= onlyMissesFor
}

func (w *countryMisses) newWindow(now time.Time) {
	w.WindowAt, w.Partial, w.Missed, w.Checked = now.UTC(), w.Partial && 2*w.Checked >= w.Missed, 0, 0
}

func (t *swapTally) evaluate(now time.Time) (r report, next time.Time) {
	for _, country := range slices.Sorted(maps.Keys(t.Watched)) {
		w := t.Watched[country]
		if !w.evaluate(now) {
			wait := evaluateEvery
			if w.Severity != "" && now.Sub(when.Latest(w.Until, w.LastChecked)) > suspectAfter {
				wait = recountEvery // new counts make the job due sooner anyway
			}
			next = when.Earliest(next, now.Add(wait))
			continue
		}
		delete(t.Watched, country)
		if w.Severity != "" {
			if t.Over == nil {
				t.Over = map[string]records.SwapOutage{}
			}
			t.Over[country] = joined(t.Over[country], w.SwapOutage)
			r.SwapOutages = append(r.SwapOutages, w.SwapOutage)
		}
	}
	if c, count := t.condition(); count > 0 {
		r.Condition = t.Raised.raise(now, c, count)
		if !c.Firing {
			t.Over, t.Raised = nil, raised{At: t.Raised.At}
		}
	}
	return r, next
}

// condition writes the alert, and counts the misses in it.
func (t *swapTally) condition() (c records.Condition, count int64) {
	c = records.Condition{Key: swapKey, Severity: cmp.Or(t.Raised.Severity, records.SeverityWarning)}
	all, partial := map[string]records.SwapOutage{}, true
	maps.Copy(all, t.Over)
	for country, w := range t.Watched {
		if w.Severity == "" {
			continue
		}
		all[country] = joined(all[country], w.SwapOutage)
		c.Countries, partial = append(c.Countries, country), partial && w.Partial
		if w.Severity == records.SeverityCritical {
			c.Severity = w.Severity
		}
	}
	c.Firing = len(c.Countries) > 0
	if !c.Firing {
		c.Countries = slices.Collect(maps.Keys(all))
	}
	slices.Sort(c.Countries)

	var total records.SwapOutage
	var named []string
	worstFirst := func(a, b records.SwapOutage) int {
		return cmp.Or(cmp.Compare(b.Allowed, a.Allowed), cmp.Compare(b.NotAllowed, a.NotAllowed), cmp.Compare(a.Country, b.Country))
	}
	for _, o := range slices.SortedFunc(maps.Values(all), worstFirst) {
		total, named = joined(total, o), append(named, o.Country)
		if len(all) > 1 {
			c.Details = append(c.Details, fmt.Sprintf("%s %s: %s", o.Country, span(o, c.Firing && slices.Contains(c.Countries, o.Country)), decisions(o, "")))
		}
	}
	which := ""
	if c.Firing && partial {
		which = " for some numbers"
	}
	c.Since = total.Since
	c.Summary = fmt.Sprintf("No swap check in %s%s %s; %s", list(named), which, span(total, c.Firing), decisions(total, " meanwhile"))
	c.Meanwhile = "The feature's posture turns users away or makes them wait: they are stepped up, held or denied"
	if total.Allowed > 0 {
		c.Meanwhile = "A swapped number can be allowed. If a provider later reports the swap, a revision of the verdict says so"
	}
	return c, total.Allowed + total.NotAllowed
}

func span(o records.SwapOutage, ongoing bool) string {
	if ongoing {
		return "since " + timeOfDay(o.Since)
	}
	return fmt.Sprintf("from %s to %s", o.Since.UTC().Format("15:04"), timeOfDay(o.Until))
}

func decisions(o records.SwapOutage, suffix string) string {
	text := verifications(o.Allowed) + " allowed" + suffix
	if o.NotAllowed > 0 {
		text += fmt.Sprintf(", and %d stepped up, held or denied", o.NotAllowed)
	}
	return text
}

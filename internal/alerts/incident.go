package alerts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
)

const (
	// An incident is announced when no alert has joined it for groupWait, and at
	// the latest after maxGroupWait.
	groupWait    = 2 * time.Second
	maxGroupWait = 10 * time.Second
	// updateEvery is the least time between two updates of an incident, and
	// criticalUpdateEvery replaces it when a critical alert has joined.
	updateEvery         = 5 * time.Minute
	criticalUpdateEvery = time.Minute

	// An incident is resolved when its alerts have been over for a quiet period
	// within these bounds.
	minQuiet = 5 * time.Second
	maxQuiet = 15 * time.Minute
	// flapWindow is how long after its end an incident's return counts as flapping.
	flapWindow = 30 * time.Minute
	// idleRecheck is when an incident's job is due if only a new record can change it.
	idleRecheck = 24 * time.Hour

	maxDetails = 20
)

// The values of Notice.Status.
const (
	StatusFiring   = "firing"
	StatusUpdated  = "updated"
	StatusResolved = "resolved"
)

// severities are in rising order.
var severities = []string{records.SeverityInfo, records.SeverityWarning, records.SeverityError, records.SeverityCritical}

// Notice is one message about an incident.
type Notice struct {
	ID string `json:"id"`
	// Incident is the same from firing to resolved, and new if the incident returns.
	Incident string `json:"incident"`
	// Key is the same for every incident of one sort, such as "breaker/vonage".
	Key       string    `json:"key"`
	Status    string    `json:"status"`
	Severity  string    `json:"severity"`
	Drill     bool      `json:"drill,omitempty"` // all that it tells of is a drill
	Summary   string    `json:"summary"`
	Meanwhile string    `json:"meanwhile,omitempty"`
	Details   []string  `json:"details,omitempty"`
	Provider  string    `json:"provider,omitempty"`
	Tenant    string    `json:"tenant,omitempty"`
	Countries []string  `json:"countries,omitempty"`
	Since     time.Time `json:"since"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	At        time.Time `json:"at"`
}

// Type is the notice's type as a webhook.
func (n Notice) Type() string { return "alert." + n.Status }

// incident is the state of an incident's job. Its methods take the time as an argument.
type incident struct {
	Key string `json:"key"`
	// Alerts are all that it has had, by key. It has none once it is resolved.
	Alerts   map[string]alert `json:"troubles,omitempty"`
	BeganAt  time.Time        `json:"began_at,omitzero"`
	JoinedAt time.Time        `json:"joined_at,omitzero"`
	// ClearedAt is when the last end of an alert was read, and EndedAt the time
	// that its record gave.
	ClearedAt time.Time `json:"cleared_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Relapses counts how many times in a row it has come back within flapWindow.
	Relapses int `json:"relapses,omitempty"`

	Announced  bool      `json:"announced,omitempty"`
	Changed    bool      `json:"spread,omitempty"` // it has changed since the last notice
	NotifiedAt time.Time `json:"told_at,omitzero"`
	LastID     string    `json:"last_id,omitempty"`
	// UpdateAt is set if the next update must not wait for updateEvery.
	UpdateAt time.Time `json:"update_at,omitzero"`
	// Unsent is the last notice until every channel has it stored, and Before the
	// id of the one that it must follow.
	Unsent *Notice `json:"unsent,omitempty"`
	Before string  `json:"before,omitempty"`
	// Audience is that of the last notice.
	Audience *Audience `json:"audience,omitempty"`
}

// observe takes in an alert's start, end or new count, and says whether that
// changed the incident.
func (in *incident) observe(now time.Time, a alert) bool {
	old, known := in.Alerts[a.Key]
	counted := !a.CountedAt.IsZero()
	switch {
	case counted && !a.CountedAt.After(old.CountedAt), !a.Firing && !old.Firing:
		return false
	case !a.Firing:
		if counted {
			old.Summary, old.Details, old.Countries, old.CountedAt = a.Summary, a.Details, a.Countries, a.CountedAt
		}
		old.Firing = false
		in.Alerts[a.Key], in.ClearedAt, in.EndedAt = old, now, a.Since
		return true
	case old.Firing && !counted && !outranks(a, old):
		return false
	case len(in.Alerts) == 0:
		in.Alerts, in.BeganAt = map[string]alert{}, now
		if !in.NotifiedAt.IsZero() && now.Sub(in.NotifiedAt) < flapWindow {
			in.Relapses++
		} else {
			in.Relapses = 0
		}
	case known:
		a.Since, a.Earlier = old.Since, old.Earlier
		if counted && !old.Firing {
			a.Earlier = append(a.Earlier[max(0, len(a.Earlier)+1-maxDetails):], "Earlier: "+old.Summary)
		}
	}
	widened := slices.ContainsFunc(a.Countries, func(c string) bool { return !slices.Contains(old.Countries, c) })
	if !known || widened || outranks(a, old) {
		in.join(now, a)
	}
	in.Alerts[a.Key], in.Changed = a, in.Changed || counted
	return true
}

// join notes that an alert makes the incident wider or worse. If it is more severe
// than all the others the update goes out at once, and if it is critical, early.
func (in *incident) join(now time.Time, a alert) {
	in.JoinedAt, in.Changed = now, true
	switch {
	case !in.Announced:
	case !slices.ContainsFunc(in.all(), func(other alert) bool { return !outranks(a, other) }):
		in.UpdateAt = now
	case a.Severity == records.SeverityCritical && in.UpdateAt.IsZero():
		in.UpdateAt = in.NotifiedAt.Add(criticalUpdateEvery)
	}
}

// outranks puts what is real above a drill of the same severity, so that a drill hides nothing.
func outranks(a, b alert) bool {
	if a.Severity == b.Severity {
		return b.Drill && !a.Drill
	}
	return slices.Index(severities, a.Severity) > slices.Index(severities, b.Severity)
}

// next gives the status of the next notice, if there is to be one, and when it is
// due. With no alerts, at is when the incident may be forgotten.
func (in *incident) next(now time.Time) (status string, at time.Time) {
	switch {
	case len(in.Alerts) == 0:
		return "", in.NotifiedAt.Add(flapWindow)
	case !in.Announced:
		return StatusFiring, when.Earliest(in.JoinedAt.Add(groupWait), in.BeganAt.Add(maxGroupWait))
	case len(in.firing()) == 0:
		return StatusResolved, in.ClearedAt.Add(in.quiet())
	case in.Changed:
		return StatusUpdated, cmp.Or(in.UpdateAt, in.NotifiedAt.Add(updateEvery))
	}
	return "", now.Add(idleRecheck)
}

// quiet is how long every alert must be over before the incident is resolved. Each
// relapse makes it four times as long.
func (in *incident) quiet() time.Duration {
	quiet := minQuiet
	for _, a := range in.Alerts {
		quiet = max(quiet, a.Quiet)
	}
	return min(min(quiet, maxQuiet)<<(2*min(in.Relapses, 5)), maxQuiet)
}

func (in *incident) all() []alert {
	return slices.SortedFunc(maps.Values(in.Alerts), func(a, b alert) int { return cmp.Compare(a.Key, b.Key) })
}

func (in *incident) firing() []alert {
	return slices.DeleteFunc(in.all(), func(a alert) bool { return !a.Firing })
}

// makeNotice makes the notice that next asked for, and leaves it in Unsent.
func (in *incident) makeNotice(now time.Time, status string) {
	n := describe(in.all())
	if status == StatusUpdated {
		since := n.Since
		n = describe(in.firing())
		n.Since = since
	}
	n.Incident = "fuseline-" + bus.Hash(in.Key, in.BeganAt.UTC().Format(time.RFC3339Nano))
	n.ID, n.Key, n.Status, n.At = "msg_"+bus.Hash(n.Incident, in.LastID), in.Key, status, now.UTC()
	in.Unsent, in.Before, in.LastID = &n, in.LastID, n.ID
	in.Announced, in.Changed, in.NotifiedAt, in.UpdateAt = true, false, now, time.Time{}
	if status == StatusResolved {
		n.EndedAt, n.Meanwhile = in.EndedAt.UTC(), ""
		in.Alerts, in.Announced = nil, false
	}
}

// describe sums up alerts in a notice, which is worded after the most severe.
func describe(alerts []alert) Notice {
	worst, since := alerts[0], alerts[0].Since
	var countries, details []string
	for _, a := range alerts {
		if outranks(a, worst) {
			worst = a
		}
		since = when.Earliest(since, a.Since)
		if a.Country != "" {
			countries = append(countries, a.Country)
		}
		countries = append(countries, a.Countries...)
		if len(alerts) > 1 {
			details = append(details, a.Summary)
		}
		details = append(append(details, a.Earlier...), a.Details...)
	}
	slices.Sort(countries)
	n := Notice{
		Severity: worst.Severity, Drill: worst.Drill, Summary: worst.Summary, Meanwhile: worst.Meanwhile,
		Provider: worst.Provider, Tenant: worst.Tenant, Countries: slices.Compact(countries), Since: since.UTC(),
	}
	if len(details) > maxDetails {
		details = append(details[:maxDetails], fmt.Sprintf("and %d more", len(details)-maxDetails))
	}
	if n.Details = details; len(alerts) == 1 {
		return n
	}
	if worst.Heading != "" && !slices.Contains(n.Countries, wholeProvider) {
		n.Summary = fmt.Sprintf("%s in %d countries: %s", worst.Heading, len(n.Countries), strings.Join(n.Countries, ", "))
	} else {
		n.Summary += fmt.Sprintf(" (and %d more like it)", len(alerts)-1)
	}
	return n
}

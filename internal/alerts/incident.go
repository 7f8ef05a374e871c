// Package alerts turns breaker transitions and conditions into incidents, and
// incidents into what Slack, PagerDuty, Opsgenie and webhooks are sent.
//
// Troubles of one sort at one provider make one incident. It is announced once
// they stop arriving, and resolved once all have stayed away for a while, which
// grows each time that they come back. Each incident is a job, so one fuser at a
// time speaks for it, and it outlives them all.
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
)

const (
	// An incident is announced when no trouble has joined it for gather, and at
	// the latest after maxGather.
	gather    = 2 * time.Second
	maxGather = 10 * time.Second
	// updateEvery is the least time between notices that an incident has spread or
	// has new counts, and criticalUpdateEvery that a critical trouble has spread.
	updateEvery         = 5 * time.Minute
	criticalUpdateEvery = time.Minute

	minQuiet = 5 * time.Second
	maxQuiet = 15 * time.Minute
	// memory is how long after its end an incident's return counts as flapping.
	memory = 30 * time.Minute
	// idle is when to look again at an incident that waits only for news.
	idle = 24 * time.Hour

	maxDetails = 20
)

// The values of Notice.Status.
const (
	StatusFiring   = "firing"
	StatusUpdated  = "updated"
	StatusResolved = "resolved"
)

// The values of Notice.Severity.
const (
	SeverityInfo     = records.SeverityInfo
	SeverityWarning  = records.SeverityWarning
	SeverityError    = records.SeverityError
	SeverityCritical = records.SeverityCritical
)

var severities = []string{SeverityInfo, SeverityWarning, SeverityError, SeverityCritical}

// Notice is one message about an incident.
type Notice struct {
	ID string `json:"id"`
	// Incident is the same from firing to resolved, and new if the trouble returns.
	Incident string `json:"incident"`
	// Key is the same for every incident of one sort, such as "breaker/vonage".
	Key       string    `json:"key"`
	Status    string    `json:"status"`
	Severity  string    `json:"severity"`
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

// trouble is one thing that is wrong.
type trouble struct {
	records.Condition
	// Heading sums up several of its sort, before the list of their countries.
	Heading string `json:"heading,omitempty"`
	// Quiet is how long it must stay away to be believed gone.
	Quiet time.Duration `json:"quiet"`
	// Earlier keeps the final counts of a trouble that ended and came back, since
	// it then counts from zero.
	Earlier []string `json:"earlier,omitempty"`
}

// incident is the state of an incident's job. Its methods take the time as an argument.
type incident struct {
	Key string `json:"key"`
	// Troubles are all that it has had, by key. It has none once it is resolved.
	Troubles map[string]trouble `json:"troubles,omitempty"`
	BeganAt  time.Time          `json:"began_at,omitzero"`
	JoinedAt time.Time          `json:"joined_at,omitzero"`
	// ClearedAt is when a trouble last ended, and EndedAt when that truly happened.
	ClearedAt time.Time `json:"cleared_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Relapses counts the incidents before it that came each within memory of the next.
	Relapses int `json:"relapses,omitempty"`

	Announced bool      `json:"announced,omitempty"`
	Spread    bool      `json:"spread,omitempty"` // since the last notice
	ToldAt    time.Time `json:"told_at,omitzero"`
	LastID    string    `json:"last_id,omitempty"`
	// UpdateAt is set if the next update must not wait for updateEvery.
	UpdateAt time.Time `json:"update_at,omitzero"`
	// Unsent is the last notice until every channel has it stored, and Before the
	// id of the one that it must follow.
	Unsent *Notice `json:"unsent,omitempty"`
	Before string  `json:"before,omitempty"`
}

// observe takes in a trouble's start, end or new count, and says whether that was news.
func (in *incident) observe(now time.Time, t trouble) bool {
	old, known := in.Troubles[t.Key]
	counted := !t.CountedAt.IsZero()
	switch {
	case counted && !t.CountedAt.After(old.CountedAt), !t.Firing && !old.Firing:
		return false
	case !t.Firing:
		if counted {
			old.Summary, old.Details, old.Countries, old.CountedAt = t.Summary, t.Details, t.Countries, t.CountedAt
		}
		old.Firing = false
		in.Troubles[t.Key], in.ClearedAt, in.EndedAt = old, now, t.Since
		return true
	case old.Firing && !counted && !outranks(t, old):
		return false
	case len(in.Troubles) == 0:
		in.Troubles, in.BeganAt = map[string]trouble{}, now
		if !in.ToldAt.IsZero() && now.Sub(in.ToldAt) < memory {
			in.Relapses++
		} else {
			in.Relapses = 0
		}
	case known:
		t.Since, t.Earlier = old.Since, old.Earlier
		if counted && !old.Firing {
			t.Earlier = append(t.Earlier[max(0, len(t.Earlier)+1-maxDetails):], "Earlier: "+old.Summary)
		}
	}
	widened := slices.ContainsFunc(t.Countries, func(c string) bool { return !slices.Contains(old.Countries, c) })
	if !known || widened || outranks(t, old) {
		in.join(now, t)
	}
	in.Troubles[t.Key], in.Spread = t, in.Spread || counted
	return true
}

// join notes that t makes the incident wider or worse. An open incident must not
// keep graver news waiting as long as other updates.
func (in *incident) join(now time.Time, t trouble) {
	in.JoinedAt, in.Spread = now, true
	switch {
	case !in.Announced:
	case !slices.ContainsFunc(in.all(), func(other trouble) bool { return !outranks(t, other) }):
		in.UpdateAt = now
	case t.Severity == SeverityCritical && in.UpdateAt.IsZero():
		in.UpdateAt = in.ToldAt.Add(criticalUpdateEvery)
	}
}

func outranks(a, b trouble) bool {
	return slices.Index(severities, a.Severity) > slices.Index(severities, b.Severity)
}

// next says what is to be told, if anything, and when. With no troubles, at is
// when the incident may be forgotten.
func (in *incident) next(now time.Time) (status string, at time.Time) {
	switch firing := len(in.firing()); {
	case len(in.Troubles) == 0:
		return "", in.ToldAt.Add(memory)
	case !in.Announced:
		return StatusFiring, earlier(in.JoinedAt.Add(gather), in.BeganAt.Add(maxGather))
	case firing == 0:
		return StatusResolved, in.ClearedAt.Add(in.quiet())
	case in.Spread:
		return StatusUpdated, cmp.Or(in.UpdateAt, in.ToldAt.Add(updateEvery))
	}
	return "", now.Add(idle)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (in *incident) quiet() time.Duration {
	quiet := minQuiet
	for _, t := range in.Troubles {
		quiet = max(quiet, t.Quiet)
	}
	return min(min(quiet, maxQuiet)<<(2*min(in.Relapses, 5)), maxQuiet)
}

func (in *incident) all() []trouble {
	return slices.SortedFunc(maps.Values(in.Troubles), func(a, b trouble) int { return cmp.Compare(a.Key, b.Key) })
}

func (in *incident) firing() []trouble {
	return slices.DeleteFunc(in.all(), func(t trouble) bool { return !t.Firing })
}

// tell makes the notice that next asked for, and leaves it in Unsent.
func (in *incident) tell(now time.Time, status string) {
	n := describe(in.all())
	if status == StatusUpdated {
		since := n.Since
		n = describe(in.firing())
		n.Since = since
	}
	n.Incident = "fuseline-" + bus.Hash(in.Key, in.BeganAt.UTC().Format(time.RFC3339Nano))
	n.ID, n.Key, n.Status, n.At = "msg_"+bus.Hash(n.Incident, in.LastID), in.Key, status, now.UTC()
	in.Unsent, in.Before, in.LastID = &n, in.LastID, n.ID
	in.Announced, in.Spread, in.ToldAt, in.UpdateAt = true, false, now, time.Time{}
	if status == StatusResolved {
		n.EndedAt, n.Meanwhile = in.EndedAt.UTC(), ""
		in.Troubles, in.Announced = nil, false
	}
}

func describe(troubles []trouble) Notice {
	worst, since := troubles[0], troubles[0].Since
	var countries, details []string
	for _, t := range troubles {
		if outranks(t, worst) {
			worst = t
		}
		since = earlier(since, t.Since)
		if t.Country != "" {
			countries = append(countries, t.Country)
		}
		countries = append(countries, t.Countries...)
		if len(troubles) > 1 {
			details = append(details, t.Summary)
		}
		details = append(append(details, t.Earlier...), t.Details...)
	}
	slices.Sort(countries)
	n := Notice{
		Severity: worst.Severity, Summary: worst.Summary, Meanwhile: worst.Meanwhile,
		Provider: worst.Provider, Tenant: worst.Tenant, Countries: slices.Compact(countries), Since: since.UTC(),
	}
	if len(details) > maxDetails {
		details = append(details[:maxDetails], fmt.Sprintf("and %d more", len(details)-maxDetails))
	}
	if n.Details = details; len(troubles) == 1 {
		return n
	}
	if worst.Heading != "" && !slices.Contains(n.Countries, wholeProvider) {
		n.Summary = fmt.Sprintf("%s in %d countries: %s", worst.Heading, len(n.Countries), strings.Join(n.Countries, ", "))
	} else {
		n.Summary += fmt.Sprintf(" (and %d more like it)", len(troubles)-1)
	}
	return n
}

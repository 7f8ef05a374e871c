package alerts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

const wholeProvider = "*"

// alert is one thing that is wrong: a condition, or an open breaker.
type alert struct {
	records.Condition
	// Heading is the summary of several of its sort. Their countries follow it.
	Heading string `json:"heading,omitempty"`
	// Drill marks a breaker that an operator opened for practice.
	Drill bool `json:"drill,omitempty"`
	// Quiet is how long it must be over before its incident is resolved.
	Quiet time.Duration `json:"quiet"`
	// Earlier keeps the final counts of an alert that ended and came back, since
	// it then counts from zero.
	Earlier []string `json:"earlier,omitempty"`
}

// alertChange is an alert's start or end, for the incident with this key.
type alertChange struct {
	incident string
	alert
}

// changesOf reads a record. A transition gives two changes, because a breaker that
// opens for a new cause leaves one incident and joins another.
func changesOf(r bus.Record, cfg *config.Config) ([]alertChange, error) {
	switch r.Type {
	case records.TypeCondition:
		var c records.Condition
		err := json.Unmarshal(r.Fields, &c)
		return []alertChange{conditionChange(c, r.OccurredAt)}, err
	case records.TypeTransition:
		var t records.Transition
		err := json.Unmarshal(r.Fields, &t)
		return transitionChanges(t, r.OccurredAt, cfg), err
	}
	return nil, nil
}

func conditionChange(c records.Condition, at time.Time) alertChange {
	if !c.Firing || c.Since.IsZero() {
		c.Since = at
	}
	if !slices.Contains(severities, c.Severity) {
		c.Severity = records.SeverityWarning
	}
	n := alertChange{c.Key, alert{Condition: c}}
	if c.Provider != "" {
		sort, _, _ := strings.Cut(c.Key, "/")
		n.incident = sort + "/" + c.Provider
	}
	return n
}

func transitionChanges(t records.Transition, at time.Time, cfg *config.Config) []alertChange {
	ended := alert{Condition: records.Condition{Key: t.Country, Since: at}}
	outage, account := alertChange{"breaker/" + t.Provider, ended}, alertChange{"account/" + t.Provider, ended}
	switch t.To {
	case health.Closed:
		return []alertChange{outage, account}
	case health.HalfOpen:
		return nil
	}
	open := alert{
		Condition: records.Condition{Key: t.Country, Firing: true, Since: at, Provider: t.Provider, Country: t.Country, Meanwhile: meanwhile(t.Provider, cfg)},
		// A flapping breaker opens again within this time, and so stays one incident.
		Quiet: 2 * cfg.BreakerFor(t.Provider).Cooldown,
	}
	where := t.Country
	if where == wholeProvider {
		where = "every country"
	}
	if t.Account || t.Cause == health.CauseAccount {
		open.Severity, open.Heading = records.SeverityCritical, t.Provider+"'s account is spent or refused"
		open.Summary = fmt.Sprintf("%s (%s): its breaker is open for %s", open.Heading, cmp.Or(t.Detail, "no reason given"), where)
		return []alertChange{outage, {account.incident, open}}
	}
	open.Severity, open.Heading = records.SeverityError, t.Provider+"'s breaker is open"
	if t.Drill || t.Cause == health.CauseDrill {
		open.Severity, open.Heading, open.Drill = records.SeverityWarning, "Drill: "+open.Heading, true
	} else if t.Cause == health.CauseForced {
		open.Severity = records.SeverityWarning
	}
	open.Summary = fmt.Sprintf("%s for %s: %s", open.Heading, where, t.Why())
	return []alertChange{account, {outage.incident, open}}
}

// meanwhile says what users get while a provider is not asked.
func meanwhile(provider string, cfg *config.Config) string {
	p := cfg.Providers[provider]
	switch {
	case p == nil && len(cfg.Voice.Routes) > 1:
		return "Calls go out on the next route that works"
	case p == nil:
		return "Calls have no other route"
	}
	text := "Verdicts are marked degraded and rest on the other providers."
	if p.Fallback != "" {
		text = fmt.Sprintf("Verdicts are marked degraded, and %s is asked instead.", p.Fallback)
	}
	var postures []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Features)) {
		postures = append(postures, fmt.Sprintf("%s: %s", name, cfg.Features[name].Policy.Posture))
	}
	return fmt.Sprintf("%s Where too little is known, the feature's posture decides (%s)", text, strings.Join(postures, ", "))
}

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

// news is a trouble's start or end, for the incident with this key.
type news struct {
	incident string
	trouble
}

// newsOf reads a record. A breaker that changes its cause leaves one incident
// and joins another.
func newsOf(r bus.Record, cfg *config.Config) ([]news, error) {
	switch r.Type {
	case records.TypeCondition:
		var c records.Condition
		err := json.Unmarshal(r.Fields, &c)
		return []news{conditionNews(c, r.OccurredAt)}, err
	case records.TypeTransition:
		var t records.Transition
		err := json.Unmarshal(r.Fields, &t)
		return transitionNews(t, r.OccurredAt, cfg), err
	}
	return nil, nil
}

func conditionNews(c records.Condition, at time.Time) news {
	if !c.Firing || c.Since.IsZero() {
		c.Since = at
	}
	if !slices.Contains(severities, c.Severity) {
		c.Severity = SeverityWarning
	}
	n := news{c.Key, trouble{Condition: c}}
	if c.Provider != "" {
		sort, _, _ := strings.Cut(c.Key, "/")
		n.incident = sort + "/" + c.Provider
	}
	return n
}

func transitionNews(t records.Transition, at time.Time, cfg *config.Config) []news {
	ended := trouble{Condition: records.Condition{Key: t.Country, Since: at}}
	outage, account := news{"breaker/" + t.Provider, ended}, news{"account/" + t.Provider, ended}
	switch t.To {
	case health.Closed:
		return []news{outage, account}
	case health.HalfOpen:
		return nil
	}
	open := trouble{
		Condition: records.Condition{Key: t.Country, Firing: true, Since: at, Provider: t.Provider, Country: t.Country, Meanwhile: meanwhile(t.Provider, cfg)},
		// A breaker that flaps opens again sooner than this.
		Quiet: 2 * cfg.BreakerFor(t.Provider).Cooldown,
	}
	where := t.Country
	if where == wholeProvider {
		where = "every country"
	}
	if t.Account || t.Cause == health.CauseAccount {
		open.Severity, open.Heading = SeverityCritical, t.Provider+"'s account is spent or refused"
		open.Summary = fmt.Sprintf("%s (%s): its breaker is open for %s", open.Heading, cmp.Or(t.Detail, "no reason given"), where)
		return []news{outage, {account.incident, open}}
	}
	open.Severity, open.Heading = SeverityError, t.Provider+"'s breaker is open"
	if t.Drill || t.Cause == health.CauseDrill {
		open.Severity, open.Heading = SeverityWarning, "Drill: "+open.Heading
	} else if t.Cause == health.CauseForced {
		open.Severity = SeverityWarning
	}
	open.Summary = fmt.Sprintf("%s for %s: %s", open.Heading, where, t.Why())
	return []news{account, {outage.incident, open}}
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

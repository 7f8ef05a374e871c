package config

import (
	"slices"

	"github.com/fuseline/fuseline/internal/records"
)

func (a *Alert) setDefaults(*Config) { a.Drills = true }

// Filtered reports whether the channel may leave an alert out.
func (a Alert) Filtered() bool { return len(a.Severities) > 0 || !a.Drills }

// Takes reports whether an alert passes the channel's filter.
func (a Alert) Takes(severity string, drill bool) bool {
	return (a.Drills || !drill) && (len(a.Severities) == 0 || slices.Contains(a.Severities, severity))
}

func (c *Config) checkAlertFilters(r *report) {
	for _, alert := range c.Alerts {
		eachOneOf(r, alert.Severities, records.SeverityCritical, records.SeverityError, records.SeverityWarning, records.SeverityInfo)
	}
	if len(c.Alerts) > 0 && !slices.ContainsFunc(c.Alerts, func(a Alert) bool { return a.Takes(records.SeverityCritical, false) }) {
		r.warn(&c.Alerts, "no channel gets critical alerts, such as a spent account or lost data; add critical to the severities of one")
	}
}

package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fuseline/fuseline/internal/records"
)

// Alert is a channel that operators are told through.
type Alert struct {
	// Name is unique, and defaults to the type (then "slack-2" and so on).
	Name string `yaml:"name"`
	Type string `yaml:"type"`
	// URL is the whole endpoint. PagerDuty and Opsgenie have a default.
	URL        Secret `yaml:"url"`
	RoutingKey Secret `yaml:"routing_key"` // PagerDuty
	APIKey     Secret `yaml:"api_key"`     // Opsgenie
	Secret     Secret `yaml:"secret"`      // webhook; empty sends unsigned
	// Severities limits what is sent. Empty means all.
	Severities []string `yaml:"severities"`
	Drills     bool     `yaml:"drills"`
}

// The types of an [Alert].
const (
	AlertSlack     = "slack"
	AlertPagerDuty = "pagerduty"
	AlertOpsgenie  = "opsgenie"
	AlertWebhook   = "webhook"
)

// Filtered reports whether the channel may leave an alert out.
func (a Alert) Filtered() bool { return len(a.Severities) > 0 || !a.Drills }

// Takes reports whether an alert passes the channel's filter.
func (a Alert) Takes(severity string, drill bool) bool {
	return (a.Drills || !drill) && (len(a.Severities) == 0 || slices.Contains(a.Severities, severity))
}

func (c *Config) resolveAlerts(r *report) {
	seen, ofType := names{}, map[string]int{}
	for i := range c.Alerts {
		alert := &c.Alerts[i]
		required(r, &alert.Type)
		var credential *Secret
		switch alert.Type {
		case AlertSlack:
		case AlertPagerDuty:
			alert.URL, credential = cmp.Or(alert.URL, "https://events.pagerduty.com/v2/enqueue"), &alert.RoutingKey
			required(r, credential)
		case AlertOpsgenie:
			alert.URL, credential = cmp.Or(alert.URL, "https://api.opsgenie.com/v2/alerts"), &alert.APIKey
			required(r, credential)
			r.warn(&alert.Type, "Opsgenie ends on 2027-04-05; for Jira Service Management, set url")
		case AlertWebhook:
			if credential = &alert.Secret; r.isSet(credential) {
				checkWebhookSecret(r, credential)
			}
		default:
			oneOf(r, &alert.Type, alert.Type, AlertSlack, AlertPagerDuty, AlertOpsgenie, AlertWebhook)
			continue
		}
		checkURL(r, &alert.URL)
		for _, secret := range []*Secret{&alert.RoutingKey, &alert.APIKey, &alert.Secret} {
			if secret != credential && r.isSet(secret) {
				r.fault(secret, "is not used by the type %s", alert.Type)
			}
			checkPrintable(r, secret)
		}
		if alert.Name == "" {
			alert.Name = alert.Type
			if ofType[alert.Type]++; ofType[alert.Type] > 1 {
				alert.Name = fmt.Sprintf("%s-%d", alert.Type, ofType[alert.Type])
			}
		}
		seen.add(r, &alert.Name)
	}
}

func (c *Config) checkAlertFilters(r *report) {
	for _, alert := range c.Alerts {
		eachOneOf(r, alert.Severities, records.SeverityCritical, records.SeverityError, records.SeverityWarning, records.SeverityInfo)
	}
	if len(c.Alerts) > 0 && !slices.ContainsFunc(c.Alerts, func(a Alert) bool { return a.Takes(records.SeverityCritical, false) }) {
		r.warn(&c.Alerts, "no channel gets critical alerts, such as a spent account or lost data; add critical to the severities of one")
	}
}

package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/when"
)

// pick takes the first route whose breaker allows a dial, as its probe if need be.
func (d *Driver) pick(ctx context.Context, cfg *config.Config, c *call.Call, a call.Action) (update, error) {
	rules := rulesOf(cfg)
	var resume time.Time
	for _, name := range a.Routes {
		permit := d.breakers.Check(config.VoicePrefix+name, c.Country)
		if permit.NeedsProbe {
			permit = d.breakers.ClaimProbe(ctx, permit, c.LegTime(rules))
		}
		if !permit.Allowed {
			if permit.Reason == breakers.ReasonThrottled {
				resume = when.Earliest(resume, permit.RetryAt)
			}
			continue
		}
		kept, err := json.Marshal(permit)
		if err != nil {
			return nil, fmt.Errorf("keep a breaker's permit: %w", err)
		}
		i := slices.IndexFunc(cfg.Voice.Routes, func(r config.Route) bool { return r.Name == name })
		chosen := cfg.Voice.Routes[i]
		route := call.Route{Name: name, Connection: chosen.ConnectionID, Account: voice.AccountOf(chosen), Backup: i > 0, Permit: kept}
		return func(c *call.Call) { c.Routed(time.Now(), a, route) }, nil
	}
	return func(c *call.Call) { c.NoRoute(time.Now(), rules, a, resume) }, nil
}

// report puts what a leg has shown of its route into the outcome stream. Its
// latency is the dial command's: how long a phone rings is no fault of a route.
func (d *Driver) report(c *call.Call, l *call.Leg) error {
	attempt := breakers.Attempt{Latency: l.Dial.Latency, Detail: l.Detail}
	if err := json.Unmarshal(l.Permit, &attempt.Permit); err != nil {
		return fmt.Errorf("read a breaker's permit: %w", err)
	}
	switch l.Health {
	case call.Works:
		attempt.Result = breakers.Good
	case call.Inconclusive:
		attempt.Ignored = true
	case call.Broken:
		attempt.Result = breakers.Failed
	case call.RateLimited:
		attempt.Result, attempt.RetryAfter = breakers.Throttled, l.Dial.RetryAfter
	case call.BadAccount:
		attempt.Result = breakers.AccountFault
	case call.BadCountry:
		attempt.Result, attempt.OwnCredentials = breakers.AccountFault, true // opens this country alone
	case call.BadCall:
		attempt.Result = breakers.Inconclusive
	}
	d.breakers.Report(0, attempt)
	if l.Health != call.Works && l.Health != call.Inconclusive {
		d.log.Warn("a call attempt failed", "route", l.Name, "country", c.Country,
			"case_number", c.CaseNumber(), "outcome", l.Disposition, "cause", l.Detail)
	}
	return nil
}

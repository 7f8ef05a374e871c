package deliver

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/records"
)

// mark changes an endpoint's standing for the whole fleet. It costs nothing
// where this process already sees it so.
func (e *Engine) mark(ctx context.Context, of *endpoint, edit func(*standing)) error {
	seen := e.standings.of(of)
	edited := seen
	if edit(&edited); edited == seen {
		return nil
	}
	changed, err := e.standings.change(ctx, of, edit)
	e.steer()
	if changed {
		now := e.standings.of(of)
		e.log.Warn("an endpoint's state changed", "endpoint", of.id, "state", now.state(), "error", now.Error,
			"backlog_full", !now.FullSince.IsZero(), "dropping", !now.DroppingSince.IsZero())
		e.watchdog.CheckNow()
	}
	return err
}

func (e *Engine) steer() {
	dir := e.endpoints()
	for _, id := range e.gates.steer(dir, e.standings) {
		e.metrics.forget(id)
	}
	for _, to := range dir.all {
		e.metrics.show(to.id, e.standings.of(to), e.runner.Backlog(to.kind, to.id), e.runner.Backlog(kindDeadLetter, to.id))
	}
}

// checkEndpoints lists the endpoints' conditions for the watchdog.
func (e *Engine) checkEndpoints(ctx context.Context) (found []records.Condition, err error) {
	if err := e.tidyStandings(ctx); err != nil {
		return nil, err
	}
	for _, to := range e.endpoints().all {
		found = append(found, endpointConditions(to, e.standings.of(to))...)
	}
	return found, nil
}

// tidyStandings ends what has passed, and forgets the endpoints that are gone.
func (e *Engine) tidyStandings(ctx context.Context) error {
	_, err := e.standings.rewrite(ctx, func(all map[string]standing) {
		kept := map[string]bool{}
		for _, to := range e.endpoints().all {
			s := all[to.standingKey]
			if e.hasRoom(to.kind, to, s.FullSince) {
				s.FullSince = time.Time{}
			}
			if e.hasRoom(kindDeadLetter, to, s.DroppingSince) {
				s.DroppingSince = time.Time{}
			}
			if time.Since(s.EnabledAt) > reloadSlack {
				s.EnabledAt = time.Time{}
			}
			all[to.standingKey], kept[to.standingKey] = s, s != standing{}
		}
		maps.DeleteFunc(all, func(key string, _ standing) bool { return !kept[key] })
	})
	return err
}

// hasRoom waits for a tenth to be free, and for one watch to have seen it full.
func (e *Engine) hasRoom(kind string, of *endpoint, fullSince time.Time) bool {
	return time.Since(fullSince) > alerts.WatchEvery && e.runner.Loaded(kind) && 10*e.runner.Backlog(kind, of.id) <= 9*e.bound(kind, of)
}

func endpointConditions(e *endpoint, s standing) (found []records.Condition) {
	add := func(name string, since time.Time, summary, meanwhile string) {
		if !since.IsZero() {
			found = append(found, records.Condition{
				Key: name + "/" + e.id, Firing: true, Since: since, Tenant: e.tenant, Summary: summary, Meanwhile: meanwhile,
			})
		}
	}
	add("endpoint_disabled", s.DisabledSince, fmt.Sprintf("Endpoint %s is disabled (%s)", e.id, s.Error),
		"Its deliveries are kept as dead letters, until an operator runs fuseline webhooks enable and replay")
	add("backlog_full", s.FullSince, fmt.Sprintf("The backlog of endpoint %s has reached its bound", e.id),
		"Its new deliveries are kept as dead letters, which fuseline webhooks replay sends")
	add("dead_letters_full", s.DroppingSince, fmt.Sprintf("The dead letters of endpoint %s have reached their bound", e.id),
		"What it cannot be sent is dropped and counted; verdicts can still be fetched by id")
	return found
}

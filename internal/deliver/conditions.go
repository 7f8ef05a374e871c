package deliver

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/records"
)

// checkEndpoints lists the endpoints' conditions for the watchdog.
func (e *Engine) checkEndpoints(ctx context.Context) (found []records.Condition, err error) {
	if err := e.tidyStates(ctx); err != nil {
		return nil, err
	}
	for _, to := range e.endpoints().all {
		found = append(found, endpointConditions(to, e.states.of(to))...)
	}
	return found, nil
}

// tidyStates clears the marks that no longer apply, and forgets the endpoints
// that have left the config.
func (e *Engine) tidyStates(ctx context.Context) error {
	_, err := e.states.rewrite(ctx, func(all map[string]endpointState) {
		configured := map[string]bool{}
		for _, to := range e.endpoints().all {
			s := all[to.stateKey]
			if e.hasRoom(to.kind, to, s.FullSince) {
				s.FullSince = time.Time{}
			}
			if e.hasRoom(kindDeadLetter, to, s.DroppingSince) {
				s.DroppingSince = time.Time{}
			}
			if time.Since(s.EnabledAt) > reloadSlack {
				s.EnabledAt = time.Time{}
			}
			all[to.stateKey], configured[to.stateKey] = s, true
		}
		if e.peers.Agreed(peers.Endpoints) {
			maps.DeleteFunc(all, func(key string, _ endpointState) bool { return !configured[key] })
		}
	})
	return err
}

// hasRoom says whether a queue that was full no longer counts as full. A tenth of
// it must be free, so that the alert does not flap, and the watchdog must have had
// time to raise that alert.
func (e *Engine) hasRoom(kind string, of *endpoint, fullSince time.Time) bool {
	return time.Since(fullSince) > alerts.WatchEvery && e.runner.Loaded(kind) && 10*e.runner.Backlog(kind, of.id) <= 9*e.bound(kind, of)
}

func endpointConditions(e *endpoint, s endpointState) (found []records.Condition) {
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

package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	// The SLO is missed while under SLOTarget of at least sloMinRequests
	// requests are inside it. The alert starts when it has been missed for
	// sloAlertAfter, and ends when it has been met for as long.
	sloMinRequests = 100
	sloAlertAfter  = 30 * time.Second
	// sloKey names the condition, and marks it in the state bucket so that an
	// ingest started later can end it.
	sloKey = "slo"
	// quotaMarks begins the marks of the alerts about quotas.
	quotaMarks = "quota."
)

// quotaAlertLingers is how long an alert outlasts its cause. It spans the calm part of a
// quota that is counted by the minute, and a fuser's restart.
const quotaAlertLingers = 75 * time.Second

// quotaConditions gives the alerts that these quotas call for.
func quotaConditions(now time.Time, quotas []Quota) condition.Set {
	firing := condition.Set{}
	for _, q := range quotas {
		c := records.Condition{Firing: true, Since: now.UTC(), Provider: q.Provider, Country: q.Country}
		switch {
		case q.Outage:
			c.Key, c.Severity = "throttled/"+q.Account(), records.SeverityError
			c.Summary = q.Account() + " is throttling nearly every call, or has asked for a long pause"
			c.Meanwhile = "Verdicts come from its fallback and the other providers, and are degraded"
		case q.Learned > 0:
			c.Key = "quota/" + q.Account()
			c.Summary = fmt.Sprintf("%s throttles calls beyond about %.0f a second: set its rate, or have the quota raised", q.Account(), q.Learned)
			c.Meanwhile = "Requests that need more than that are refused, lowest class first"
		default:
			continue
		}
		firing.Add(c)
	}
	return firing
}

// noteSLO judges the whole fleet, so every ingest raises the same condition.
func (r *recorder) noteSLO(now time.Time, stats Stats) {
	if r.sloInherited.Swap(false) {
		r.slo.Firing = true
	}
	missed := stats.Finished >= sloMinRequests && stats.InsideSLO < SLOTarget
	since, changed := r.slo.Observe(now, missed, sloAlertAfter)
	if !changed {
		return
	}
	c := records.Condition{Key: sloKey, Firing: missed, Since: since.UTC(), Summary: "Verifications are inside the SLO again"}
	if missed {
		c.Summary = fmt.Sprintf("Only %.1f%% of admitted verifications are inside the SLO of %g ms (P99 %g ms, %g ms without the providers)",
			100*stats.InsideSLO, stats.SLOMS, stats.P99MS, stats.OwnP99MS)
		c.Meanwhile = "Verdicts are slower, and the lower classes are refused sooner"
	}
	r.write(func(ctx context.Context) error { return r.raise(ctx, sloKey, c) })
}

// noteQuotas judges what the fusers report, so every ingest raises the same conditions.
func (r *recorder) noteQuotas(now time.Time, quotas []Quota) {
	if inherited := r.quotasInherited.Swap(nil); inherited != nil {
		for key, c := range *inherited {
			r.quotas[key], r.quotaSeen[key] = c, now
		}
	}
	firing := quotaConditions(now, quotas)
	for key := range firing {
		r.quotaSeen[key] = now
	}
	maps.DeleteFunc(r.quotaSeen, func(_ string, seen time.Time) bool { return now.Sub(seen) >= quotaAlertLingers })
	for key, raised := range r.quotas {
		if _, lingers := r.quotaSeen[key]; lingers {
			firing[key] = raised
		}
	}
	for _, c := range r.quotas.ChangesTo(firing) {
		if c.Firing {
			r.log.Warn("a provider is throttling us", "summary", c.Summary)
		}
		r.write(func(ctx context.Context) error { return r.raise(ctx, quotaMarks+c.Key, c) })
	}
	r.quotas = firing
}

// inheritSLO finds out whether an earlier ingest raised the alert, so that this one can end it.
func (r *recorder) inheritSLO(ctx context.Context) error {
	_, err := r.bus.State.Get(ctx, sloKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil
	}
	if err == nil {
		r.sloInherited.Store(true)
	}
	return err
}

// inheritQuotas finds the alerts that an earlier ingest raised, so that this one can end them.
func (r *recorder) inheritQuotas(ctx context.Context) error {
	marks, err := r.bus.State.Watch(ctx, quotaMarks+"*", jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer marks.Stop() //nolint:errcheck // the watch also ends with ctx
	inherited := condition.Set{}
	for mark := range marks.Updates() {
		if mark == nil { // that was all of them
			r.quotasInherited.Store(&inherited)
			return nil
		}
		if c := (records.Condition{}); json.Unmarshal(mark.Value(), &c) == nil {
			inherited.Add(c)
		}
	}
	return errors.New("the watch of the alerts' marks ended early")
}

// raise sets a mark in the state bucket before the alert starts and deletes it
// after the alert ends, so that a crash in between never leaves an alert that
// nobody can end.
func (r *recorder) raise(ctx context.Context, mark string, c records.Condition) error {
	state := r.bus.State
	if !c.Firing {
		if err := r.bus.Raise(ctx, c); err != nil {
			return err
		}
		return bus.Persist(ctx, func(ctx context.Context) error { return state.Delete(ctx, mark) })
	}
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	err = bus.Persist(ctx, func(ctx context.Context) error {
		_, err := state.Put(ctx, mark, value)
		return err
	})
	if err != nil {
		return err
	}
	return r.bus.Raise(ctx, c)
}

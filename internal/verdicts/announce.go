package verdicts

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

// Announcer tells everyone who should know of a stored revision.
type Announcer struct {
	Bus *bus.Bus
	// Deliver stores the revision's webhook deliveries.
	Deliver func(ctx context.Context, r *Revision) error
}

// Announce can safely be repeated. Whatever made the revision, a lane message
// or a hold, must outlive it, so that a crash announces it again.
func (a *Announcer) Announce(ctx context.Context, plan *Plan, r *Revision) error {
	if err := a.Bus.Conn.Publish(streams.VerdictSubject(r.Tenant), r.JSON); err != nil {
		return fmt.Errorf("publish a verdict: %w", err)
	}
	notable := r.Degraded || r.Decision != string(fusion.Allow) || r.Revision > 1
	if plan.Audit == config.AuditAll || plan.Audit == config.AuditNotable && notable {
		if err := a.Bus.Record(ctx, recordID(r), bus.TypeVerdict, r.DecidedAt, recordOf(r, plan)); err != nil {
			return fmt.Errorf("record a verdict: %w", err)
		}
	}
	return a.Deliver(ctx, r)
}

// recordID names a revision for ever. The time tells it from a later use of the
// same id, after retention has dropped this one.
func recordID(r *Revision) string {
	return bus.Hash(r.Tenant, r.ID, strconv.Itoa(r.Revision), strconv.FormatInt(r.DecidedAt.UnixMilli(), 10))
}

// Now is the time as verdicts state it.
func Now() time.Time { return Stamp(time.Now()) }

// Stamp gives t in UTC, to the millisecond.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func recordOf(r *Revision, plan *Plan) bus.VerdictRecord {
	record := bus.VerdictRecord{
		ID: r.ID, Revision: r.Revision, Cause: r.Cause, Tenant: r.Tenant, Feature: r.Feature,
		Country: r.Country, Carrier: r.Carrier, Status: r.Status, Decision: r.Decision, Score: r.Score,
		Degraded: r.Degraded, Findings: r.Findings, ConfigHash: plan.ConfigHash,
		Signals: make([]bus.SignalRecord, len(r.Signals)),
	}
	for i, s := range r.Signals {
		record.Signals[i] = bus.SignalRecord{Provider: s.Provider, Source: s.Source, Weight: s.Weight, Score: s.Score, Reason: s.Reason}
		for fact, bad := range s.Facts {
			if bad {
				record.Signals[i].Findings = append(record.Signals[i].Findings, fact)
			}
		}
		slices.Sort(record.Signals[i].Findings)
	}
	return record
}

// Seen is the set of the revision's findings.
func (r *Revision) Seen() fusion.Facts {
	var seen fusion.Facts
	for _, name := range r.Findings {
		fact, _ := fusion.ParseFact(name) // one that a later release added has no veto here
		seen |= fact
	}
	return seen
}

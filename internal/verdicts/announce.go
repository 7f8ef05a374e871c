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
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/streams"
)

// Announcer tells everyone who should know of a stored revision.
type Announcer struct {
	Bus  *bus.Bus
	Jobs *jobs.Store
	// Deliver stores the revision's webhook deliveries.
	Deliver func(ctx context.Context, o *verification.Order, r *verification.Revision) error
	// Revoke stores a tenant's revocation. A repeat does nothing more.
	Revoke func(ctx context.Context, tenant string, r streams.Revocation) error
}

// Announce tries until ctx ends, and can safely be repeated. Whatever made the revision,
// a lane message or a job, must outlive it, so that a crash announces it again.
func (a *Announcer) Announce(ctx context.Context, w *Writer, c verification.Announce) error {
	o, r := w.order, c.Revision
	// The records get one try before the webhooks, and the rest after them. So neither
	// waits long for the other, and trying one again does not repeat the other.
	var unrecorded error
	err := w.Persist(ctx, func(ctx context.Context) error {
		if err := a.Bus.Conn.Publish(streams.VerdictSubject(r.Tenant), r.JSON); err != nil {
			return fmt.Errorf("publish a verdict: %w", err)
		}
		unrecorded = a.record(ctx, o, c)
		return nil
	})
	if err == nil {
		err = w.Persist(ctx, func(ctx context.Context) error { return a.Deliver(ctx, o, r) })
	}
	if err == nil && unrecorded != nil {
		err = w.Persist(ctx, func(ctx context.Context) error { return a.record(ctx, o, c) })
	}
	return err
}

func (a *Announcer) record(ctx context.Context, o *verification.Order, c verification.Announce) error {
	r := c.Revision
	notable := r.Degraded || len(r.Unheard) > 0 || r.Decision != string(fusion.Allow) || r.Revision > 1 || len(r.Rules) > 0
	if o.Plan.Audit == config.AuditAll || o.Plan.Audit == config.AuditNotable && notable {
		if err := a.Jobs.Record(ctx, revisionID(r), records.TypeVerdict, r.DecidedAt, recordOf(o.Plan, c)); err != nil {
			return fmt.Errorf("record a verdict: %w", err)
		}
	}
	if err := a.recordHold(ctx, o, c); err != nil {
		return fmt.Errorf("record a hold: %w", err)
	}
	return nil
}

// RevokeFor makes the revocation for a veto that followed an allow. It can safely be repeated.
func (a *Announcer) RevokeFor(ctx context.Context, r *verification.Revision) error {
	return a.Revoke(ctx, r.Tenant, streams.Revocation{
		ID: "late-veto-" + revisionID(r), Phone: r.Phone, Reason: "A veto followed the allow of verification " + r.ID,
	})
}

// revisionID names a revision for ever. The time tells it from a later use of the
// same id, after retention has dropped this one.
func revisionID(r *verification.Revision) string {
	return bus.Hash(r.Tenant, r.ID, strconv.Itoa(r.Revision), strconv.FormatInt(r.DecidedAt.UnixMilli(), 10))
}

func (a *Announcer) recordHold(ctx context.Context, o *verification.Order, c verification.Announce) error {
	r := c.Revision
	recordType, record := records.TypeHoldPlaced, records.Hold{ID: o.ID, Tenant: o.Tenant, Feature: o.Plan.Feature, Country: o.Country, ConfigHash: o.Plan.ConfigHash}
	switch {
	case c.EndsHold:
		recordType, record.Decision, record.Cause = records.TypeHoldSettled, r.Decision, r.Cause
	case r.Decision == string(fusion.Hold):
		record.HeldUntil = o.HoldEnd()
	default:
		return nil
	}
	// Every revision of one hold gives the same id, and the auditor keeps the first.
	parts := []string{recordType, o.Tenant, o.ID, o.Received.UTC().Format(time.RFC3339Nano)}
	if c.EarlierHolds > 0 {
		parts = append(parts, strconv.Itoa(c.EarlierHolds))
	}
	return a.Jobs.Record(ctx, bus.Hash(parts...), recordType, r.DecidedAt, record)
}

func recordOf(plan *verification.Plan, c verification.Announce) records.Verdict {
	r := c.Revision
	record := records.Verdict{
		ID: r.ID, Revision: r.Revision, Cause: r.Cause, Tenant: r.Tenant, Feature: r.Feature,
		Country: r.Country, Carrier: r.Carrier, Status: r.Status, Decision: r.Decision, Score: r.Score,
		Degraded: r.Degraded, Findings: r.Findings, ConfigHash: plan.ConfigHash, Unheard: r.Unheard, Overturned: c.Overturns,
		Rules: r.Rules, UndecidedRules: r.UndecidedRules,
		Signals: make([]records.Signal, len(r.Signals)),
	}
	for i, s := range r.Signals {
		record.Signals[i] = records.Signal{Provider: s.Provider, Source: s.Source, Weight: s.Weight, Score: s.Score, Reason: s.Reason}
		for fact, bad := range s.Facts {
			if bad {
				record.Signals[i].Findings = append(record.Signals[i].Findings, fact)
			}
		}
		slices.Sort(record.Signals[i].Findings)
	}
	return record
}

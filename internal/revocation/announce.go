package revocation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

// announceSeats is how many of one tenant's revocations a fuser announces at once.
const announceSeats = 64

// Outbox stores what is to be sent about a revocation. Either method may be
// called again with the same arguments, after a failure or a crash.
type Outbox interface {
	// PushSecurityEvent stores an event for the receiver with this ReceiverID.
	PushSecurityEvent(ctx context.Context, receiverID string, event SecurityEvent) error
	// PublishRevocation stores the webhooks for the tenant's endpoints.
	PublishRevocation(ctx context.Context, tenant, id string, acceptedAt time.Time, data json.RawMessage) error
}

// HandleJobs has runner announce the revocations that any process has accepted.
func (s *Service) HandleJobs(runner *jobs.Runner, out Outbox) {
	runner.Handle(jobKind, jobs.Options{Seats: announceSeats, Gate: s.peers.Gate, Graceful: true}, func(ctx context.Context, j *jobs.Job) (bool, error) {
		return s.announce(ctx, j, out)
	})
}

// announce is the handler of a revocation, and each of its steps can be repeated. While the
// fleet's configs differ, it runs once under each, since they may have different receivers.
// The job then keeps only its digest, and ends when the tenant's retention has passed.
func (s *Service) announce(ctx context.Context, j *jobs.Job, out Outbox) (done bool, err error) {
	state, err := jobs.StateOf[jobState](j)
	r := state.Pending
	if err != nil || r == nil {
		return true, err
	}
	if slices.ContainsFunc(r.requests(), s.erasures.Covers) {
		s.log.Warn("a revocation is dropped, because its number was erased", "tenant", r.Tenant, "id", r.ID)
		return true, nil
	}
	cfg := s.config.Get()
	var receivers []config.Receiver
	tenant := cfg.Tenants[r.Tenant]
	if tenant != nil {
		receivers = tenant.CAEP
	}
	for _, receiver := range receivers {
		id := ReceiverID(r.Tenant, receiver.Name)
		if err := state.Handover.Send(id, func() error {
			event, err := sessionRevoked(r, state.Issuer, receiver)
			if err != nil {
				return err
			}
			return out.PushSecurityEvent(ctx, id, event)
		}); err != nil {
			return false, fmt.Errorf("store a security event: %w", err)
		}
	}
	unsure := !state.Handover.Began.IsZero() || s.peers.MayLack(cfg, r.Tenant, r.AcceptedAt)
	passed := unsure && s.peers.Pass(j, &state.Handover, cfg, r.AcceptedAt)

	var faults []error
	if !state.Published {
		data, err := wire.Marshal(r)
		if err != nil {
			return false, err
		}
		faults = append(faults, s.forget(r), out.PublishRevocation(ctx, r.Tenant, r.ID, r.AcceptedAt, data))
		state.Published = true // after a fault the state is not saved
	}
	if !state.Recorded && (tenant != nil || !passed) {
		id := bus.Hash(records.TypeRevocation, r.Tenant, r.ID, r.AcceptedAt.Format(time.RFC3339Nano))
		record := records.Revocation{ID: r.ID, Tenant: r.Tenant, Receivers: len(state.Handover.Sent)}
		faults = append(faults, s.store.Record(ctx, id, records.TypeRevocation, r.AcceptedAt, record))
		state.Recorded = true
	}
	if !passed {
		j.Due, state = r.AcceptedAt.Add(cfg.RetentionOf(r.Tenant)), jobState{Digest: state.Digest}
	}
	j.State, err = wire.Marshal(state)
	return false, errors.Join(append(faults, err)...)
}

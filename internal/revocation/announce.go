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

const (
	// announceSeats is how many of one tenant's revocations a fuser announces at once.
	announceSeats = 64
	// reloadSlack is how long a fuser's config may lack a tenant that an ingest's has.
	reloadSlack = time.Minute
)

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
	runner.Handle(jobKind, jobs.Options{Seats: announceSeats, Graceful: true}, func(ctx context.Context, j *jobs.Job) (bool, error) {
		return s.announce(ctx, j, out)
	})
}

// announce is the handler of a revocation. Each step can be repeated. The job is
// due a second time when its digest expires, and is then done.
func (s *Service) announce(ctx context.Context, j *jobs.Job, out Outbox) (done bool, err error) {
	state, err := stateOf(j)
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
	if tenant := cfg.Tenants[r.Tenant]; tenant != nil {
		receivers = tenant.CAEP
	} else if time.Since(r.AcceptedAt) < reloadSlack {
		return false, fmt.Errorf("tenant %s is not in this process's config", r.Tenant)
	}
	for _, receiver := range receivers {
		event, err := sessionRevoked(r, state.Issuer, receiver)
		if err == nil {
			err = out.PushSecurityEvent(ctx, ReceiverID(r.Tenant, receiver.Name), event)
		}
		if err != nil {
			return false, fmt.Errorf("store a security event: %w", err)
		}
	}
	data, err := wire.Marshal(r)
	if err != nil {
		return false, err
	}
	recordID := bus.Hash(records.TypeRevocation, r.Tenant, r.ID, r.AcceptedAt.Format(time.RFC3339Nano))
	record := records.Revocation{ID: r.ID, Tenant: r.Tenant, Receivers: len(receivers)}
	j.Due = r.AcceptedAt.Add(cfg.RetentionOf(r.Tenant))
	j.State, err = wire.Marshal(jobState{Digest: state.Digest})
	return false, errors.Join(
		err,
		s.forget(r),
		out.PublishRevocation(ctx, r.Tenant, r.ID, r.AcceptedAt, data),
		s.store.Record(ctx, recordID, records.TypeRevocation, r.AcceptedAt, record),
	)
}

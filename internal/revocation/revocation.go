// Package revocation takes requests to end a user's sessions, and turns each into
// signed CAEP security events, a webhook and an audit record.
//
// Any role can accept a revocation, which only stores a job. A fuser that serves
// P0 then announces it, by handing the events to an [Outbox]. Sending and
// retrying them is the job of package deliver, which this one does not import.
//
// Everything here is safe for concurrent use.
package revocation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const jobKind = "revocation"

// revocation is an accepted request. It is also the data of its webhook.
type revocation struct {
	ID         string           `json:"id"`
	Tenant     string           `json:"tenant"`
	Phone      string           `json:"phone,omitempty"`
	Subject    *streams.Subject `json:"subject,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	AcceptedAt time.Time        `json:"accepted_at"`
}

func (r *revocation) digest() string {
	s := cmp.Or(r.Subject, &streams.Subject{})
	return bus.Hash(r.Tenant, r.ID, r.Phone, r.Reason, s.Format, s.Email, s.Iss, s.Sub, s.PhoneNumber, s.ID)
}

// numbers gives those that it names, as its phone or as its subject.
func (r *revocation) numbers() []string {
	both := []string{r.Phone, cmp.Or(r.Subject, &streams.Subject{}).PhoneNumber}
	return slices.DeleteFunc(both, func(number string) bool { return number == "" })
}

// jobState is the state of a revocation's job. Once the revocation is announced
// only Digest is left, so that a repeat is recognised for as long as verdicts are
// kept, and the user's details are not.
type jobState struct {
	Digest  string      `json:"digest"`
	Issuer  string      `json:"issuer,omitempty"`
	Pending *revocation `json:"pending,omitempty"`

	// The rest is set while it waits for the receivers of other configs.
	Handover  peers.Handover `json:"handover,omitzero"`
	Published bool           `json:"published,omitempty"`
	Recorded  bool           `json:"recorded,omitempty"`
}

// announced reports whether a job is kept only to recognise a repeat. A tenant with no room
// forgets the oldest of its own: to send one twice is better than to refuse a new one.
func announced(j *jobs.Job) bool {
	state, err := jobs.StateOf[jobState](j)
	return err == nil && state.Pending == nil
}

// Deps is what a Service uses.
type Deps struct {
	Bus      *bus.Bus
	Config   *config.Live
	Jobs     *jobs.Store
	Peers    *peers.View
	Erasures *history.Ledger
	Log      *slog.Logger
	// PublicURL is the public listener's own URL, or empty in a process that has none.
	PublicURL string
}

// Service accepts revocations, and in a fuser also announces them.
type Service struct {
	*Transmitter
	bus      *bus.Bus
	store    *jobs.Store
	peers    *peers.View
	erasures *history.Ledger
}

// NewService does no I/O.
func NewService(d Deps) *Service {
	d.Jobs.EvictWhenFull(jobKind, announced)
	return &Service{
		Transmitter: &Transmitter{config: d.Config, log: d.Log, publicURL: d.PublicURL, keys: &keys{bus: d.Bus, config: d.Config}},
		bus:         d.Bus, store: d.Jobs, peers: d.Peers, erasures: d.Erasures,
	}
}

// Prepare makes the stream of revocations, so that the first need not wait for that.
func (s *Service) Prepare(ctx context.Context) error { return s.store.Prepare(ctx, jobKind) }

// Revoke checks and stores a tenant's revocation. A repeat is accepted and does nothing more.
func (s *Service) Revoke(ctx context.Context, tenant string, req streams.Revocation) (streams.Accepted, *streams.Problem) {
	r, problem := checkRevocation(tenant, req)
	if problem != nil {
		return streams.Accepted{}, problem
	}
	if err := s.accept(ctx, r); err != nil {
		return streams.Accepted{}, wire.AsProblem(err)
	}
	return streams.Accepted{ID: r.ID, State: streams.StateAccepted}, nil
}

// RevokeVerified is Revoke for the service's own revocation of a verdict's number, with
// an ID and a Reason. It checks nothing, since a refusal would be tried again for ever:
// the number may be a test number, or one that a later numbering plan has dropped.
func (s *Service) RevokeVerified(ctx context.Context, tenant string, req streams.Revocation) error {
	return s.accept(ctx, &revocation{ID: req.ID, Tenant: tenant, Phone: req.Phone, Reason: req.Reason, AcceptedAt: time.Now().UTC()})
}

func (s *Service) accept(ctx context.Context, r *revocation) error {
	state, err := wire.Marshal(jobState{Digest: r.digest(), Issuer: s.issuer(), Pending: r})
	if err == nil {
		_, err = s.store.Accept(ctx, r.ID, jobs.Job{Kind: jobKind, Queue: r.Tenant, Owner: r.Tenant, Key: r.ID, State: state}, digestOf)
	}
	if errors.Is(err, jobs.ErrFull) {
		s.log.Error("a revocation is refused: their store, or the tenant's share of it, is full", "tenant", r.Tenant)
	}
	if err != nil {
		return err
	}
	// This comes before the answer, so that the caller's next verification finds
	// the caches empty. A failure is harmless, because announce does it again.
	_ = s.forget(r)
	return nil
}

func digestOf(j *jobs.Job) (string, error) {
	state, err := jobs.StateOf[jobState](j)
	return state.Digest, err
}

// forget tells every fuser to drop its cached answers for the revocation's numbers.
func (s *Service) forget(r *revocation) (err error) {
	for _, number := range r.numbers() {
		err = errors.Join(err, s.bus.Conn.Publish(bus.SubjectForget, []byte(number)))
	}
	return err
}

// Package deliver sends HTTP requests that must arrive: webhooks to tenants,
// security events to their CAEP receivers, and alerts to operators' channels.
//
// One engine sends all three. A delivery is a job in its endpoint's queue, so it
// is made at least once, through any crash, and one endpoint never waits for
// another. What cannot be delivered becomes a dead letter, which an operator can
// replay. Each kind of endpoint has a sender, which knows only its wire format.
//
// Everything here is safe for concurrent use.
package deliver

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/revocation"
)

// The kinds of job. The first three are also the kinds of endpoint.
const (
	kindWebhook    = "webhook"
	kindCAEP       = "caep"
	kindAlert      = "alert"
	kindDeadLetter = "dead-letter"
	kindHandover   = "handover"
)

// Deps is what a Service uses.
type Deps struct {
	Bus         *bus.Bus
	Config      *config.Live
	Jobs        *jobs.Store
	Peers       *peers.View
	Erasures    *history.Ledger
	Log         *slog.Logger
	Transmitter *revocation.Transmitter
}

// Service is the part that every role has. It knows the endpoints and their
// states and serves the operator's routes, but works on no queue.
type Service struct {
	config      *config.Live
	store       *jobs.Store
	peers       *peers.View
	erasures    *history.Ledger
	log         *slog.Logger
	transmitter *revocation.Transmitter
	client      *http.Client
	states      *stateStore
	directory   atomic.Pointer[directory]
}

// NewService does no I/O.
func NewService(d Deps) *Service {
	return &Service{
		config: d.Config, store: d.Jobs, peers: d.Peers, erasures: d.Erasures, log: d.Log, transmitter: d.Transmitter,
		client: newClient(), states: &stateStore{bus: d.Bus},
	}
}

// Prepare reads the endpoints' states. It must succeed before NewEngine is called.
func (s *Service) Prepare(ctx context.Context) error { return s.states.refresh(ctx) }

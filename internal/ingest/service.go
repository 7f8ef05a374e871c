// Package ingest serves the public API over HTTP and NATS. It authenticates each
// request and asks admission about it before anything is written, then stores it
// for a fuser to work on.
package ingest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Deps is what a Service uses.
type Deps struct {
	// ID names this run of this process. Fusers send it their replies by it.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Room fails while the disk has no room for new requests.
	Room        func() error
	Admission   *admission.Controller
	Tenants     *share.Tenants
	Verdicts    *verdicts.Store
	History     *history.Client
	Erasures    *erasure.Service
	Revocations Revocations
	Calls       *voice.Intake
}

// Service is one ingest.
type Service struct {
	Deps
	metrics *metrics
	mux     *http.ServeMux

	operations []*operation
	patterns   []string
	plans      planCache
	waiters    waiters
	reports    reportLimits

	// Feedback shares the seats of reads, and erasures those of searches.
	reads, searches, feeds *seats
	// waits ends when the ingest begins to stop.
	waits    context.Context
	endWaits context.CancelFunc

	micro      micro.Service
	taking     sync.WaitGroup
	stopTaking chan struct{}
	refusals   refusals
	workers    tune.Workers
	subs       []*nats.Subscription
	replies    *nats.Subscription

	mu       sync.Mutex
	stopping bool
	active   int
	idle     chan struct{}
}

const (
	// maxActive is a backstop behind admission, which does not limit P0.
	maxActive = 50_000
	// drainTimeout is longer than any caller may wait.
	drainTimeout = maxDeadline + 5*time.Second
)

// New makes an ingest. Listen and Run must follow.
func New(deps Deps) *Service {
	s := &Service{
		Deps: deps, metrics: newMetrics(deps.Metrics), mux: http.NewServeMux(),
		idle: make(chan struct{}), stopTaking: make(chan struct{}),
		refusals: refusals{added: make(chan struct{}, 1)},
		reads:    newSeats(deps.Tenants, "lookups", seatsInAll, 100*time.Millisecond),
		searches: newSeats(deps.Tenants, "searches", slowSeats, time.Second),
		feeds:    newSeats(deps.Tenants, "feeds", slowSeats, time.Second),
	}
	s.waits, s.endWaits = context.WithCancel(context.Background())
	s.mux.Handle("/", wire.Unrouted(s.mux))
	s.serve(operation{name: "verify", subject: streams.SubjectVerify, pattern: "POST /v1/verifications", admit: s.admitVerification})
	s.serve(operation{name: "submit", subject: streams.SubjectSubmit, admit: func(r *request) (work, *streams.Problem) {
		r.async = true
		return s.admitVerification(r)
	}})
	s.serve(operation{name: "get", subject: streams.SubjectGet, pattern: "GET /v1/verifications/{id}", admit: s.admitGet, readOnly: true})
	s.serve(operation{name: "feedback", pattern: "POST /v1/verifications/{id}/feedback", admit: s.admitFeedback})
	s.serve(operation{name: "search", subject: streams.SubjectSearch, pattern: "POST /v1/history/search", admit: forHistoryKeys(s.admitSearch), readOnly: true})
	s.serve(operation{name: "feed", subject: streams.SubjectFeed, pattern: "POST /v1/history/feed", admit: forHistoryKeys(s.admitFeed), readOnly: true})
	s.serve(operation{name: "erase", subject: streams.SubjectErase, pattern: "POST /v1/history/erase", admit: forHistoryKeys(s.admitErasure)})
	s.serve(operation{name: "revoke", subject: streams.SubjectRevoke, pattern: "POST /v1/revocations", admit: s.admitRevocation, alwaysP0: true})
	s.serve(operation{name: "call", subject: streams.SubjectCall, pattern: "POST /v1/calls", admit: s.admitCall})
	s.serve(operation{name: "get_call", pattern: "GET /v1/calls/{id}", admit: s.admitGetCall, readOnly: true})
	s.Handle("GET /.well-known/jwks.json", s.Revocations.ServeJWKS)
	s.Handle("GET /.well-known/ssf-configuration", s.Revocations.ServeMetadata)
	s.Handle("GET /.well-known/ssf-configuration/{path...}", s.Revocations.ServeMetadata)
	s.Handle("POST "+voice.EventsPath, s.takeCallEvent)
	return s
}

func (s *Service) serve(op operation) {
	op.counters = s.metrics.countersOf(op.name)
	s.operations = append(s.operations, &op)
	if op.pattern != "" {
		s.Handle(op.pattern, s.httpHandler(&op))
	}
}

// Handle adds a public route that needs no key. Call it before the service runs.
func (s *Service) Handle(pattern string, h http.HandlerFunc) {
	s.patterns = append(s.patterns, pattern)
	s.mux.Handle(pattern, h)
}

// Patterns lists the HTTP routes.
func (s *Service) Patterns() []string { return s.patterns }

// Listen starts taking NATS requests.
func (s *Service) Listen() (err error) {
	if s.replies, err = verdicts.HearReplies(s.Bus.Conn, s.ID, s.waiters.deliver); err != nil {
		return fmt.Errorf("subscribe to replies: %w", err)
	}
	return s.listenNATS()
}

// Run waits for ctx to end, then stops taking requests and answers those it has.
func (s *Service) Run(ctx context.Context) error {
	<-ctx.Done()
	s.EndWaits()
	s.stopNATS()
	s.mu.Lock()
	s.stopping = true
	busy := s.active > 0
	s.mu.Unlock()
	if busy {
		select {
		case <-s.idle:
		case <-time.After(drainTimeout):
		}
	}
	s.workers.Close()
	_ = s.replies.Unsubscribe() // it only fails when the connection is gone
	return nil
}

// authenticate says whose request it is, under the config that then applies to it.
func (s *Service) authenticate(r *request) *streams.Problem {
	r.config = s.Config.Get()
	tenant, key := r.config.Authenticate(r.secret)
	if tenant == nil || r.account != "" && r.account != tenant.Name {
		return streams.NewProblem(streams.CodeUnauthorized, "send a valid API key as Authorization: Bearer KEY")
	}
	r.tenant, r.key, r.class = tenant, key, key.Classes[0]
	return nil
}

// begin admits an authenticated request. Unless it refuses, call end after answering.
// It never waits for the connection's lock, which a flood of replies can keep busy.
func (s *Service) begin(op *operation, r *request) (work, *streams.Problem) {
	if s.Bus.Away() {
		return nil, wire.StoreUnreachable()
	}
	if !op.readOnly && s.Room() != nil {
		return nil, wire.Unavailable("the store has no room")
	}

	s.mu.Lock()
	room := !s.stopping && s.active < maxActive
	if room {
		s.active++
	}
	s.mu.Unlock()
	if !room {
		return nil, wire.Unavailable("this ingest takes no more requests")
	}
	do, problem := op.admit(r)
	if problem != nil {
		s.end()
		// Reads pile up behind a stream that does not answer, and that is no overload.
		if problem.Code == streams.CodeOverloaded && s.Bus.Failing(bus.StreamVerdicts) {
			problem = wire.StoreUnreachable()
		}
	}
	return do, problem
}

func (s *Service) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active--; s.active == 0 && s.stopping {
		close(s.idle)
	}
}

func (s *Service) execute(ctx context.Context, op *operation, do work) (answer, *streams.Problem) {
	a, err := do(ctx)
	if err == nil {
		return a, nil
	}
	s.Log.Debug("a request failed", "operation", op.name, "err", err)
	return answer{}, wire.AsProblem(err)
}

// charge takes a token from the caller's buckets, for work that uses no lane.
func (s *Service) charge(r *request) *streams.Problem {
	_, problem := s.Admission.Admit(admission.Request{Tenant: r.tenant, Key: r.key, Class: r.class, Address: r.address, BucketsOnly: true})
	return problem
}

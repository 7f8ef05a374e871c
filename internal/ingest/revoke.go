package ingest

import (
	"context"
	"net/http"
	"slices"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// ServeRevocations adds revocations, and what their receivers need to verify them.
func (s *Service) ServeRevocations(desk *deliver.Desk) {
	s.serve(operation{name: "revoke", subject: streams.SubjectRevoke, pattern: "POST /v1/revocations",
		admit: func(r *request) (work, *streams.Problem) { return s.admitRevocation(desk, r) }})

	s.Handle("GET /.well-known/jwks.json", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys, err := desk.JWKS(r.Context())
		if err != nil {
			wire.WriteProblem(w, wire.AsProblem(err))
			return
		}
		wire.WriteJSON(w, http.StatusOK, keys)
	}))
	s.Handle("GET /.well-known/ssf-configuration", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		wire.WriteJSON(w, http.StatusOK, desk.Transmitter())
	}))
}

func (s *Service) admitRevocation(desk *deliver.Desk, r *request) (work, *streams.Problem) {
	if !slices.Contains(r.key.Classes, lanes.P0) {
		return nil, streams.NewProblem(streams.CodeClassForbidden, "a revocation needs a key with the class p0")
	}
	r.class = lanes.P0
	var revocation streams.Revocation
	if problem := wire.Unmarshal(r.body, &revocation); problem != nil {
		return nil, problem
	}
	if problem := s.charge(r); problem != nil {
		return nil, problem
	}
	return func(ctx context.Context) (answer, error) {
		// A caller that hangs up has still revoked.
		stored, problem := desk.Revoke(context.WithoutCancel(ctx), r.tenant.Name, revocation)
		if problem != nil {
			return answer{}, problem
		}
		return accepted(stored.ID)
	}, nil
}

package ingest

import (
	"context"
	"net/http"
	"slices"

	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// Revocations stores revocations, and publishes what their receivers need to verify them.
type Revocations interface {
	Revoke(ctx context.Context, tenant string, r streams.Revocation) (streams.Accepted, *streams.Problem)
	ServeJWKS(http.ResponseWriter, *http.Request)
	ServeMetadata(http.ResponseWriter, *http.Request)
}

func (s *Service) admitRevocation(r *request) (work, *streams.Problem) {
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
		// The revocation is stored even if the caller hangs up meanwhile.
		stored, problem := s.Revocations.Revoke(context.WithoutCancel(ctx), r.tenant.Name, revocation)
		if problem != nil {
			return answer{}, problem
		}
		return accepted(stored.ID)
	}, nil
}

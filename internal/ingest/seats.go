package ingest

import (
	"context"
	"sync"

	"github.com/fuseline/fuseline/streams"
)

const (
	seatsPerTenant = 64
	// Past seatsInAll, only a tenant that has no seat gets one.
	seatsInAll = 1024
)

// seats bounds one kind of slow request, so that no tenant can crowd out another's.
type seats struct {
	// layer names the kind, in the plural.
	layer string

	mu       sync.Mutex
	taken    int
	byTenant map[string]int
}

// admit takes a seat, which the work gives back.
func (s *seats) admit(tenant string, do work) (work, *streams.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.byTenant[tenant]; own >= seatsPerTenant || own > 0 && s.taken >= seatsInAll {
		problem := streams.NewProblem(streams.CodeOverloaded, "too many of this tenant's "+s.layer+" are under way")
		problem.Layer, problem.RetryAfterMS = s.layer, 1000
		return nil, problem
	}
	if s.byTenant == nil {
		s.byTenant = map[string]int{}
	}
	s.taken++
	s.byTenant[tenant]++
	return func(ctx context.Context) (answer, error) {
		defer s.leave(tenant)
		return do(ctx)
	}, nil
}

func (s *seats) leave(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	if s.byTenant[tenant]--; s.byTenant[tenant] == 0 {
		delete(s.byTenant, tenant)
	}
}

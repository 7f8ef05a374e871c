package ingest

import (
	"context"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/streams"
)

const (
	seatsInAll = 1024
	// slowSeats is the most searches, or feeds, that one tenant may have under way. Each keeps an archivist busy.
	slowSeats = 64
)

// seats bounds one kind of request that admission does not see, and gives each tenant its share.
type seats struct {
	tenants *share.Tenants
	// layer names the kind, in the plural.
	layer      string
	perTenant  int
	retryAfter time.Duration

	mu       sync.Mutex
	taken    int
	byTenant map[string]int
}

func newSeats(tenants *share.Tenants, layer string, perTenant int, retryAfter time.Duration) *seats {
	return &seats{tenants: tenants, layer: layer, perTenant: perTenant, retryAfter: retryAfter, byTenant: map[string]int{}}
}

// admit takes a seat, which the work gives back.
func (s *seats) admit(tenant string, do work) (work, *streams.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.byTenant[tenant]; own >= min(s.perTenant, share.Room(seatsInAll, s.tenants.Count(), s.taken, own)) {
		return nil, s.tenants.Refuse(s.layer, tenant, s.retryAfter)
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

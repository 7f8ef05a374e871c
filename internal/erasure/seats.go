package erasure

import (
	"context"
	"sync"

	"github.com/fuseline/fuseline/internal/share"
)

// maxRunning is how many erasures a process works on at once, since each reads every job.
const maxRunning = 4

// seats hands out the right to run an erasure. A tenant may have only its share of them running
// or next in line, so another tenant's never waits behind its whole backlog.
type seats struct {
	tenants *share.Tenants
	running chan struct{}

	mu     sync.Mutex
	shares map[string]chan struct{} // by tenant
}

func newSeats(tenants *share.Tenants) *seats {
	return &seats{tenants: tenants, running: make(chan struct{}, maxRunning), shares: map[string]chan struct{}{}}
}

// take waits for a seat. It gives nil if ctx ends first.
func (s *seats) take(ctx context.Context, tenant string) (leave func()) {
	own := s.shareOf(tenant)
	select {
	case own <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	select {
	case s.running <- struct{}{}:
		return func() { <-s.running; <-own }
	case <-ctx.Done():
		<-own
		return nil
	}
}

func (s *seats) shareOf(tenant string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if room := share.Room(maxRunning, s.tenants.Count(), 0, 0); cap(s.shares[tenant]) != room {
		s.shares[tenant] = make(chan struct{}, room)
	}
	return s.shares[tenant]
}

package erasure

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/share"
)

func TestOneTenantsErasuresLeaveASeatForAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config.NewLive(&config.Config{Tenants: map[string]*config.Tenant{"acme": {}, "globex": {}}})
		s := newSeats(share.NewTenants(cfg, nil))
		takeAll := func(tenant string) (taken []func()) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for leave := s.take(ctx, tenant); leave != nil; leave = s.take(ctx, tenant) {
				taken = append(taken, leave)
			}
			return taken
		}
		acme, globex := takeAll("acme"), takeAll("globex")
		if len(acme) != 3 || len(globex) != 1 {
			t.Errorf("acme has %d seats and globex %d, want 3 and 1", len(acme), len(globex))
		}
		for _, leave := range append(acme, globex...) {
			leave()
		}
		cfg.Swap(&config.Config{Tenants: map[string]*config.Tenant{"acme": {}}})
		if alone := takeAll("acme"); len(alone) != maxRunning {
			t.Errorf("a lone tenant has %d seats", len(alone))
		}
	})
}

package jobs

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/wire"
)

func TestEachTenantHasItsShare(t *testing.T) {
	for _, c := range []struct {
		name            string
		tenants         []string
		ownQueue, evict bool
		// stored are how many of its 48 jobs each tenant has in the end.
		stored []int
		status int
	}{
		{name: "alone", tenants: []string{"noisy"}, stored: []int{40}, status: http.StatusServiceUnavailable},
		{name: "holds", tenants: []string{"noisy", "quiet"}, stored: []int{30, 10}, status: http.StatusTooManyRequests},
		{name: "calls", tenants: []string{"noisy", "quiet"}, ownQueue: true, stored: []int{30, 10}, status: http.StatusTooManyRequests},
		{name: "revocations", tenants: []string{"quiet", "noisy"}, ownQueue: true, evict: true, stored: []int{30, 10}},
	} {
		bustest.Simulate(t, func(t *testing.T) {
			server, cfg, registry := bustest.NewServer(t), &config.Config{Tenants: map[string]*config.Tenant{}}, prometheus.NewRegistry()
			for _, name := range c.tenants {
				cfg.Tenants[name] = &config.Tenant{}
			}
			newProcess(t, server.Connect()).run(t, 1, func(context.Context, *Job) (bool, error) { return true, nil })
			store := NewStore(server.Connect()) // as in an ingest, which runs no jobs
			store.limit = 40
			store.ShareAmong(share.NewTenants(config.NewLive(cfg), registry))
			if c.evict {
				store.EvictWhenFull(kind, func(*Job) bool { return true })
			}
			for _, tenant := range c.tenants {
				var err error
				for i := range 48 {
					j := Job{Kind: kind, Owner: tenant, Key: fmt.Sprint(tenant, i), Due: inAWeek(), State: []byte(tenant)}
					if c.ownQueue {
						j.Queue = tenant
					}
					err = store.Create(t.Context(), j)
					time.Sleep(recountEvery / 4)
				}
				if c.evict {
					must(t, err)
				} else if wantErr(t, c.name, err, ErrFull); wire.AsProblem(err).Status != c.status {
					t.Errorf("%s: %s is told %v", c.name, tenant, err)
				}
			}
			stored := make([]int, len(c.tenants))
			for j, err := range store.List(t.Context(), kind, "") {
				must(t, err)
				stored[slices.Index(c.tenants, string(j.State))]++
			}
			if !slices.Equal(stored, c.stored) {
				t.Errorf("%s: %v have %v, want %v", c.name, c.tenants, stored, c.stored)
			}
			if series, _ := testutil.GatherAndCount(registry); !c.evict && (series != len(c.tenants) || !slices.Equal(store.Crowded(t.Context(), kind), c.tenants)) {
				t.Errorf("%s: %d tenants' refusals are counted, and %v are crowded", c.name, series, store.Crowded(t.Context(), kind))
			}
		})
	}
}

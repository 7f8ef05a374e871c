// Package share divides a bounded store among those who use it, so that none can
// take the others' room. It needs no settings: half of the store is reserved in equal
// parts, and the rest goes to whoever comes first. A lone user has all of it.
package share

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

// Room is the most that one of a store's users may have in it now. The store holds
// total things, of which own are this user's.
//
// A user always gets its reserved part, even one that joins when the store is full. Only
// then, or with more users than reserved places, does the store go past its bound.
func Room(bound, users, total, own int) int {
	if users <= 1 {
		return bound - (total - own)
	}
	reserved := max(1, bound/(2*users))
	return max(reserved, bound-min((users-1)*reserved, bound/2)-(total-own))
}

// Tenants are the users of a process's stores. It is safe for concurrent use.
type Tenants struct {
	config   *config.Live
	refusals *prometheus.CounterVec
}

// NewTenants follows the config in force.
func NewTenants(cfg *config.Live, registry prometheus.Registerer) *Tenants {
	return &Tenants{config: cfg, refusals: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "fuseline_share_refusals_total", Help: "Times that a tenant found its share of a store used up.",
	}, []string{"store", "tenant"})}
}

// Count is how many there are.
func (t *Tenants) Count() int { return len(t.config.Get().Tenants) }

// Names lists them in order.
func (t *Tenants) Names() []string { return slices.Sorted(maps.Keys(t.config.Get().Tenants)) }

// Refuse counts a refusal, and gives the tenant's answer. The store is named in the plural.
func (t *Tenants) Refuse(store, tenant string, retryAfter time.Duration) *streams.Problem {
	t.refusals.WithLabelValues(store, tenant).Inc()
	problem := streams.NewProblem(streams.CodeOverloaded, "this tenant has used up its share of the room for "+store)
	problem.Layer, problem.RetryAfterMS = store, retryAfter.Milliseconds()
	return problem
}

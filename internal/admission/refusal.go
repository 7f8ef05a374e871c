package admission

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// layer is a limit that can refuse a request.
type layer uint8

const (
	layerTenant layer = iota
	layerP0
	layerKey
	layerAddress
	layerBudget
	layerCeiling
	layerShare
	layers
)

// A layer's name is public, in Problem.Layer and in metrics.
var layerTexts = [layers]struct{ name, code, detail string }{
	layerTenant:  {"tenant", streams.CodeRateLimited, "the tenant is over its rate"},
	layerP0:      {"p0", streams.CodeRateLimited, "the tenant is over its p0_rate"},
	layerKey:     {"key", streams.CodeRateLimited, "the key is over its rate"},
	layerAddress: {"address", streams.CodeRateLimited, "the address is over the tenant's ip_rate"},
	layerBudget:  {"budget", streams.CodeRateLimited, "the tenant has spent its daily_budget, which starts again at 00:00 UTC"},
	layerCeiling: {"ceiling", streams.CodeOverloaded, "too many requests are waiting"},
	layerShare:   {"share", streams.CodeOverloaded, "the service is full, and this class or tenant has had its share"},
}

func (l layer) String() string { return layerTexts[l].name }

func (l layer) problem(retryAfter time.Duration) *streams.Problem {
	p := streams.NewProblem(layerTexts[l].code, layerTexts[l].detail)
	p.Layer = l.String()
	p.RetryAfterMS = int64((retryAfter + time.Millisecond - 1) / time.Millisecond)
	return p
}

var meanBackOff = [lanes.Classes]time.Duration{
	lanes.P1: 250 * time.Millisecond,
	lanes.P2: 500 * time.Millisecond,
	lanes.P3: time.Second,
}

// backOff is jittered, so that callers refused together do not return together.
func backOff(class lanes.Class) time.Duration {
	mean := meanBackOff[class]
	return mean/2 + rand.N(mean+1)
}

// limit is a bucket that applies to a request.
type limit struct {
	layer  layer
	bucket lanes.Bucket
}

// appendLimits adds the buckets that r must pass. P0 has separate buckets, so
// that no flood of other work can empty them.
func appendLimits(limits []limit, r Request) []limit {
	urgent := r.Class == lanes.P0
	add := func(l layer, rate, burst float64, key string, address netip.Addr) {
		if rate > 0 {
			limits = append(limits, limit{l, lanes.Bucket{
				Tenant: r.Tenant.Name, Key: key, Address: address, Urgent: urgent, Rate: rate, Burst: burst,
			}})
		}
	}
	if urgent {
		add(layerP0, r.Tenant.P0Rate, r.Tenant.P0Rate, "", netip.Addr{})
	} else {
		add(layerTenant, r.Tenant.Rate, r.Tenant.Burst, "", netip.Addr{})
	}
	if r.Key != nil {
		add(layerKey, r.Key.Rate, r.Key.Rate, r.Key.ID, netip.Addr{})
	}
	if r.Address.IsValid() && r.Tenant.IPRate > 0 {
		add(layerAddress, r.Tenant.IPRate, r.Tenant.IPRate, "", bucketAddress(r.Address))
	}
	return limits
}

// bucketAddress reduces an IPv6 address to its /64, since one user usually holds all of that.
func bucketAddress(address netip.Addr) netip.Addr {
	if address = address.Unmap(); address.Is4() {
		return address
	}
	return netip.PrefixFrom(address, 64).Masked().Addr()
}

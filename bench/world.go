package main

import (
	"fmt"
	"math"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
)

// The two worlds.
const (
	fastCarriers = "fast"
	slowCarriers = "slow"
)

const (
	nominalCapacity = 750 // a second, on fast carriers

	// Each of these pairs of latency and seats gives about that capacity.
	fast, fastSeats = 20 * time.Millisecond, 16
	slow, slowSeats = 140 * time.Millisecond, 108

	// Fuseline's defaults.
	ampleSeats  = 256
	callTimeout = 5 * time.Second
	slowP95     = 3 * time.Second
)

// world is the carriers and the countries that a case runs on.
type world struct {
	name      string
	sigma     float64
	seats     int
	capacity  float64 // 1×, in requests a second
	countries load.Mix
	// settle is how long a change of load takes to reach every call in flight,
	// and tail how long the last verdicts take.
	settle, tail time.Duration
}

func (b *bench) fastWorld(sigma float64) world {
	// The nominal capacity is that of the usual spread.
	capacity := nominalCapacity * b.scale * math.Exp((rig.UsualSigma*rig.UsualSigma-sigma*sigma)/2)
	return world{name: fastCarriers, sigma: sigma, seats: b.seats(fastSeats), capacity: capacity, settle: time.Second}
}

func (b *bench) slowWorld(sigma float64) world {
	w := world{name: slowCarriers, sigma: sigma, seats: b.seats(ampleSeats), countries: load.AllCountries, settle: 3 * time.Second, tail: 2 * time.Second}
	w.capacity = float64(w.seats) / w.meanLatency(sim.Vonage)
	return w
}

// eachWorld gives the worlds that -world and -sigma ask for, or else these at their usual spread.
func (b *bench) eachWorld(own ...string) (worlds []world) {
	for _, name := range few(b.options, b.worlds, own...) {
		build, usual := b.fastWorld, rig.UsualSigma
		if name == slowCarriers {
			build, usual = b.slowWorld, sim.DefaultSigma
		}
		for _, sigma := range each(b.sigmas, usual) {
			worlds = append(worlds, build(sigma))
		}
	}
	return worlds
}

func (w world) String() string { return fmt.Sprintf("%s carriers, σ %g", w.name, w.sigma) }

func (w world) behaviour(provider string) rig.Behaviour {
	if w.name == slowCarriers {
		return rig.Behaviour{Latency: sim.Slow(provider, w.sigma).Latency, Sigma: w.sigma}
	}
	return rig.Behaviour{Latency: fast, Sigma: w.sigma}
}

// meanLatency is how many seconds a call should hold a seat.
func (w world) meanLatency(provider string) float64 {
	return cappedMean(w.behaviour(provider).Latency, w.sigma, callTimeout)
}

// cappedMean is the mean, in seconds, of a lognormal latency that a timeout cuts short.
func cappedMean(median time.Duration, sigma float64, timeout time.Duration) float64 {
	below := func(z float64) float64 { return math.Erfc(-z/math.Sqrt2) / 2 }
	z := math.Log(timeout.Seconds()/median.Seconds()) / sigma
	return median.Seconds()*math.Exp(sigma*sigma/2)*below(z-sigma) + timeout.Seconds()*below(-z)
}

// p95 is that of the slowest provider.
func (w world) p95() time.Duration {
	const z95 = 1.6449 // the standard normal's 95th percentile
	return time.Duration(float64(w.behaviour(sim.Vonage).Latency) * math.Exp(z95*w.sigma))
}

// setup is the default config, but for slow_p95 where the manual says to raise it.
func (w world) setup() rig.Setup {
	s := rig.Setup{Seats: w.seats}
	if w.p95() > slowP95 {
		s.YAML = "breaker: {slow_p95: 6s}\n"
	}
	return s
}

// startIn starts a setup among a world's carriers. If change is set, it may alter each one's behaviour.
func (b *bench) startIn(w world, s rig.Setup, change func(provider string, behaviour *rig.Behaviour)) *rig.Rig {
	r := b.start(s)
	for _, provider := range rig.Simulated {
		behaviour := w.behaviour(provider)
		if change != nil {
			change(provider, &behaviour)
		}
		must(r.Behave(b.ctx, provider, sim.All, behaviour))
	}
	return r
}

func (b *bench) seats(full int) int { return max(1, int(math.Round(float64(full)*b.scale))) }

// setup is Fuseline with so many seats, before scaling, and such providers.
func (b *bench) setup(seats int, latency time.Duration) rig.Setup {
	return rig.Setup{Seats: b.seats(seats), Providers: rig.Behaviour{Latency: latency}}
}

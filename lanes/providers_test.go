package lanes

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// This file simulates the providers. Every request asks the first three. The
// fourth is one country's operator.

const (
	operator      = 3
	providerCount = 4
	callTimeout   = 5 * time.Second
)

// carriers is a kind of provider, on which every scenario runs.
type carriers struct {
	name    string
	medians [providerCount]time.Duration // the first is the slowest
	sigma   float64
	seats   int
}

var (
	fastCarriers = carriers{"fast", [...]time.Duration{20e6, 20e6, 20e6, 20e6}, 0.25, 16}
	slowCarriers = carriers{"slow", [...]time.Duration{800e6, 500e6, 300e6, 500e6}, 0.6, 256}
)

// capacity is the requests a second that "load=1" stands for: what the carriers'
// own number of seats can serve.
func (w *world) capacity() float64 {
	normal := func(z float64) float64 { return (1 + math.Erf(z/math.Sqrt2)) / 2 }
	median, timeout := w.carriers.medians[0].Seconds(), callTimeout.Seconds()
	z := math.Log(timeout/median) / w.sigma
	mean := median*math.Exp(w.sigma*w.sigma/2)*normal(z-w.sigma) + timeout*normal(-z)
	return float64(w.carriers.seats) / mean
}

// There are 40 countries in a Zipf mix: GB has 23% of the numbers, and NG 12%.
var countries, countryOdds = func() (names []string, cumulative []float64) {
	sum := 0.0
	for rank := 1; rank <= 40; rank++ {
		sum += 1 / float64(rank)
		names, cumulative = append(names, fmt.Sprint(rank)), append(cumulative, sum)
	}
	names[0], names[1] = "GB", "NG"
	return names, cumulative
}()

func (w *world) country() string {
	i, _ := slices.BinarySearch(countryOdds, w.rand.Float64()*countryOdds[len(countryOdds)-1])
	return countries[i]
}

type provider struct {
	latency   time.Duration // the median
	slowShare float64       // of calls that take slowFactor times that
	hang      string        // a country, "background" or "all"

	workers int // 0: no queue inside
	working int
	queue   []*call

	// The quota is counted in seconds of the provider's clock, or else in a bucket of so many tokens.
	quota, tokens float64
	used          float64
	usedAt        time.Duration
	retryAfter    time.Duration
	refusesIn     time.Duration // added to the time that a refusal takes
	strays        float64       // the share of calls that are throttled whatever their rate
	throttles     string        // a country whose calls all are
	pausedUntil   time.Duration // as the fleet's breakers would have it

	dialled []dialled
}

const slowFactor = 2.5

// dialled is a call that reached a provider.
type dialled struct {
	at        time.Duration
	work      Work
	throttled bool
}

func (w *world) dial(c *call) {
	// A quota makes it matter that calls take unequal times to get there.
	p := &w.providers[c.p]
	if p.quota == 0 {
		w.reach(p, c)
		return
	}
	w.after(time.Duration(w.rand.Float64()*float64(p.latency)/50), func() { w.reach(p, c) })
}

func (w *world) reach(p *provider, c *call) {
	throttled := p.strays > 0 && w.rand.Float64() < p.strays || p.throttles == c.Key || p.quota != 0 && p.overQuota(w.elapsed)
	p.dialled = append(p.dialled, dialled{w.elapsed, c.Work, throttled})
	switch {
	case throttled:
		w.after(p.latency/10+p.refusesIn, func() { w.throttle(p, c) })
	case p.hang == "all" || p.hang == c.Key || p.hang == "background" && c.Work != Live:
		w.after(callTimeout, func() { w.end(c, false) })
	case p.workers == 0 && len(p.queue) == 0:
		w.serve(p, c)
	default:
		w.after(callTimeout, func() { w.end(c, false) })
		p.queue = append(p.queue, c)
		w.work(p)
	}
}

func (p *provider) overQuota(now time.Duration) bool {
	const phase = 370 * time.Millisecond // its seconds are not ours
	limit := p.quota
	if p.tokens > 0 {
		limit, p.used = p.tokens, max(0, p.used-(now-p.usedAt).Seconds()*p.quota)
	} else if (now+phase)/time.Second != (p.usedAt+phase)/time.Second {
		p.used = 0
	}
	if p.usedAt = now; p.used+1 > limit {
		return true
	}
	p.used++
	return false
}

func (w *world) throttle(p *provider, c *call) {
	if !c.ended && c.fuser.bulkheads[c.p].Throttled(w.now(), &c.Call, p.retryAfter) {
		p.pausedUntil = max(p.pausedUntil, w.elapsed+max(time.Second, p.retryAfter))
	}
	w.end(c, false)
}

func (w *world) work(p *provider) {
	for len(p.queue) > 0 && (p.workers == 0 || p.working < p.workers) {
		c := p.queue[0]
		p.queue = p.queue[1:]
		w.serve(p, c)
	}
}

func (w *world) serve(p *provider, c *call) {
	if c.ended {
		return
	}
	takes := time.Duration(float64(p.latency) * math.Exp(w.sigma*w.rand.NormFloat64()))
	if w.rand.Float64() < p.slowShare {
		takes = time.Duration(slowFactor * float64(p.latency))
	}
	if takes > deadline && c.request != nil {
		c.request.outlasted = true
	}
	p.working++
	w.after(min(takes, callTimeout), func() {
		p.working--
		w.end(c, takes < callTimeout)
		w.work(p)
	})
}

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

// reserve is the part of the default deadline that Fuseline keeps for storing
// the verdict, and so does not spend waiting for providers.
const reserve = 100 * time.Millisecond

// swapSeenBy gives a tenth of the numbers a swap that only Vonage reports, and
// a twentieth one that only Twilio does.
func swapSeenBy(n int) string {
	switch {
	case n%10 == 0:
		return sim.Vonage
	case n%20 == 5:
		return sim.Twilio
	default:
		return ""
	}
}

// swaps asks what becomes of a swap that only one slow carrier can see.
func (b *bench) swaps() {
	r := b.start(rig.Setup{Seats: b.seats(ampleSeats)})
	must(r.SlowCarriers(b.ctx, b.sigma))
	slowest, median := r.Config.Providers[sim.Vonage], sim.Slow(sim.Vonage, b.sigma).Latency
	mean := median.Seconds() * math.Exp(b.sigma*b.sigma/2)
	rate := float64(slowest.MaxConcurrent) / mean / 2

	numbers, swapped := load.NewNumbers(), map[string][]string{}
	requests := make([]streams.Request, int(rate*b.swapsFor.Seconds()))
	for n := range requests {
		phone, err := numbers.Next()
		must(err)
		requests[n].Phone = phone
		if provider := swapSeenBy(n); provider != "" {
			must(r.Swap(b.ctx, phone, provider))
			swapped[provider] = append(swapped[provider], phone)
		}
	}
	tracker := b.track(r, rig.Tenant)
	defer tracker.Close()
	b.tolerateShort(tracker.Send(b.ctx, rate, requests))
	noteTraffic(tracker, requests, rate)

	// A request that was refused has no verdict to be wrong.
	for provider, phones := range swapped {
		swapped[provider] = slices.DeleteFunc(phones, func(phone string) bool { return tracker.Of(phone).Shed })
	}
	all := slices.Concat(swapped[sim.Vonage], swapped[sim.Twilio])
	undenied := func() int {
		return count(tracker, all, func(h load.History) bool { return h.Highest.Decision != string(fusion.Deny) })
	}
	b.await(b.settle, func() bool { return undenied() == 0 })
	for _, provider := range []string{sim.Vonage, sim.Twilio} {
		b.judgeFirstAllows(r, tracker, provider, swapped[provider])
	}
	left := undenied()
	b.judge(left == 0, fmt.Sprintf("every swap is denied within %s of the last request", b.settle), fmt.Sprintf("%d of %d are not", left, len(all)))

	transitions, err := r.Transitions(b.ctx)
	must(err)
	const z95 = 1.6449 // the standard normal's 95th percentile
	p95, limit := time.Duration(float64(median)*math.Exp(z95*b.sigma)), slowest.Breaker.SlowP95
	got := fmt.Sprintf("%d transitions; vonage's true P95 is %s, and slow_p95 is %s", transitions, ms(p95), ms(limit))
	if p95 <= limit {
		b.judge(transitions == 0, "no breaker changes state", got)
	} else {
		note("breakers are meant to open: %s", got)
	}
}

func noteTraffic(tracker *load.Tracker, requests []streams.Request, rate float64) {
	var latencies []time.Duration
	failed := 0
	for _, request := range requests {
		if h := tracker.Of(request.Phone); !h.Shed {
			if latencies = append(latencies, h.Latency); h.Latency == load.Never {
				failed++
			}
		}
	}
	note("%d requests at %.0f a second: %d shed, %d failed; verdicts took %s at P50 and %s at P95",
		len(requests), rate, len(requests)-len(latencies), failed, ms(quantile(latencies, 50)), ms(quantile(latencies, 95)))
}

// judgeFirstAllows holds the swaps that were first allowed against the least
// that any service could do: those whose own call outlasted the wait.
func (b *bench) judgeFirstAllows(r *rig.Rig, tracker *load.Tracker, provider string, phones []string) {
	wait := r.Config.Features[config.DefaultFeature].Deadline - reserve
	var latencies []time.Duration
	outlasted := 0
	for _, phone := range phones {
		latency, err := r.FirstLatency(b.ctx, provider, phone)
		must(err)
		if latency > 0 {
			latencies = append(latencies, latency)
		}
		if latency > wait {
			outlasted++
		}
	}
	if len(latencies) == 0 {
		must(fmt.Errorf("%s was asked about none of its swaps", provider))
	}
	allowed := count(tracker, phones, func(h load.History) bool { return h.First.Decision == string(fusion.Allow) })
	allowedShare, slowShare := float64(allowed)/float64(len(phones)), float64(outlasted)/float64(len(latencies))
	b.judge(math.Abs(allowedShare-slowShare) <= 0.01,
		fmt.Sprintf("swaps that only %s sees are first allowed within a point of its calls that outlast %s", provider, wait),
		fmt.Sprintf("%s of %d swaps, and %s of %d calls, whose P95 was %s",
			percent(allowedShare), len(phones), percent(slowShare), len(latencies), ms(quantile(latencies, 95))))
}

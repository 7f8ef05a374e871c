package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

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

func (b *bench) swapCases() (cases []benchCase) {
	for _, sigma := range each(b.sigmas, sim.DefaultSigma) {
		w := b.slowWorld(sigma)
		cases = append(cases, benchCase{w.String(), b.swapsFor + w.tail, func() { b.swaps(w) }})
	}
	return cases
}

// swaps asks what becomes of a swap that only one slow carrier can see. It keeps
// the default slow_p95 at any spread.
func (b *bench) swaps(w world) {
	r, rate := b.startIn(w, rig.Setup{Seats: w.seats}, nil), w.capacity/2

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
	b.noteTraffic(tracker, requests, rate)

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
	b.judge(fmt.Sprintf("swaps not denied within %s of the last request", b.settle), undenied(), atMost(0)).beside("of %d", len(all))

	const beside = "vonage's true P95 is %v, and slow_p95 is %s"
	if transitions := int(b.metric(r, "fuseline_breaker_transitions_total{")); w.p95() <= slowP95 {
		b.judge("breaker transitions", transitions, atMost(0)).beside(beside, ms(w.p95()), slowP95)
	} else {
		b.note("breakers are meant to open: %d transitions; "+beside, transitions, ms(w.p95()), slowP95)
	}
}

func (b *bench) noteTraffic(tracker *load.Tracker, requests []streams.Request, rate float64) {
	var latencies []time.Duration
	failed := 0
	for _, request := range requests {
		if h := tracker.Of(request.Phone); !h.Shed {
			if latencies = append(latencies, h.Latency); h.Latency == load.Never {
				failed++
			}
		}
	}
	b.note("%d requests at %.0f a second: %d shed, %d failed; verdicts took %s at P50 and %s at P95",
		len(requests), rate, len(requests)-len(latencies), failed, ms(load.Percentile(latencies, 50)), ms(load.Percentile(latencies, 95)))
}

// judgeFirstAllows holds the swaps that were first allowed against the least
// that any service could do: those whose own call outlasted the wait.
func (b *bench) judgeFirstAllows(r *rig.Rig, tracker *load.Tracker, provider string, phones []string) {
	wait := waitRuleOf(r).deadline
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
	b.judge(fmt.Sprintf("swaps that only %s sees, from those first allowed to its calls that outlast %s", provider, wait),
		points(math.Abs(allowedShare-slowShare)), atMost(points(0.01))).
		beside("%v of %d swaps, and %v of %d calls, whose P95 was %v",
			percent(allowedShare), len(phones), percent(slowShare), len(latencies), ms(load.Percentile(latencies, 95)))
}

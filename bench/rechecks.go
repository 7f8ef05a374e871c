package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

const (
	// The feature swaps-only keeps the default posture, so it opens breakers
	// and leaves nothing to recheck.
	recheckFeatures = "features: {open: {posture: open}, closed: {posture: closed}, swaps-only: {providers: [twilio, vonage]}}"
	// loneCountry is outside the Zipf mix, so a failure there touches no other breaker.
	loneCountry = "NZ"
	// maxRounds bounds how often requests that did not have their effect are made up for.
	maxRounds = 5
)

var (
	swapProviders = []string{sim.Twilio, sim.Vonage}
	working       = rig.Behaviour{Latency: 400 * time.Millisecond}
	down          = rig.Behaviour{ErrorShare: 1}
)

func rechecked(h load.History) bool { return h.Highest.Cause == "recheck" && h.Highest.Final }

// rechecks times the drain of what an outage left waiting.
func (b *bench) rechecks() {
	r := b.start(rig.Setup{Seats: b.seats(ampleSeats), Providers: working, YAML: recheckFeatures})
	tracker, numbers := b.track(r, rig.Tenant), load.NewNumbers()
	defer tracker.Close()
	b.setSwapProviders(r, sim.All, down)
	breakers := b.openBreakers(r, tracker, numbers)
	backlog := b.fillBacklog(r, tracker, numbers)
	waiting := func() int { return len(backlog) - count(tracker, backlog, rechecked) }

	// A reset closes them all at one known moment, where cooldowns would end at many.
	b.setSwapProviders(r, sim.All, working)
	closed := time.Now()
	var resets errgroup.Group
	for _, key := range breakers {
		resets.Go(func() error {
			_, err := r.Order(b.ctx, health.Reset, key)
			return err
		})
	}
	must(resets.Wait())

	if !b.await(b.settle, func() bool { return waiting() <= len(backlog)*9/10 }) {
		must(fmt.Errorf("%d of %d verdicts still wait after %s", waiting(), len(backlog), b.settle))
	}
	b.judgeNewHold(r, numbers, waiting)

	b.await(b.settle, func() bool { return waiting() == 0 })
	left, last := waiting(), closed
	for _, phone := range backlog {
		if h := tracker.Of(phone); rechecked(h) && h.Highest.Heard.After(last) {
			last = h.Highest.Heard
		}
	}
	took := last.Sub(closed)
	if left > 0 {
		took = load.Never
	}
	b.judge("from the breakers closing to the last recheck", seconds(took), atMost(seconds(30*time.Second))).
		beside("of %d verdicts, %d still wait", len(backlog), left)
	b.note("%d of these clean numbers ended as allow", count(tracker, backlog, func(h load.History) bool {
		return rechecked(h) && h.Highest.Decision == string(fusion.Allow)
	}))
}

func (b *bench) setSwapProviders(r *rig.Rig, country string, to rig.Behaviour) {
	for _, provider := range swapProviders {
		must(r.Behave(b.ctx, provider, country, to))
	}
}

// openBreakers sends failing requests until the swap providers are open in every country.
func (b *bench) openBreakers(r *rig.Rig, tracker *load.Tracker, numbers *load.Numbers) (open []health.Key) {
	const rate = 400
	allOpen := func() bool {
		var err error
		open, err = r.OpenBreakers(b.ctx)
		must(err)
		return len(open) == len(swapProviders)*len(load.Countries)
	}
	for range maxRounds {
		var requests []streams.Request
		for range r.Config.Breaker.MinCalls {
			for _, country := range load.Countries {
				phone, err := numbers.In(country)
				must(err)
				requests = append(requests, streams.Request{Phone: phone, Feature: "swaps-only"})
			}
		}
		b.sendUntimed(tracker, rate, requests)
		if b.await(2*time.Second, allOpen) {
			return open
		}
	}
	panic(abort{fmt.Errorf("%d breakers are open, and not two for each of %d countries", len(open), len(load.Countries))})
}

// fillBacklog returns the numbers whose verdicts wait for a recheck, half under each posture.
func (b *bench) fillBacklog(r *rig.Rig, tracker *load.Tracker, numbers *load.Numbers) (backlog []string) {
	rate := float64(r.Config.Providers[sim.HLR].MaxConcurrent) / working.Latency.Seconds() / 2
	for range maxRounds {
		requests := make([]streams.Request, b.backlog-len(backlog))
		for n := range requests {
			phone, err := numbers.Next()
			must(err)
			requests[n] = streams.Request{Phone: phone, Feature: [...]string{"closed", "open"}[n%2]}
		}
		b.sendUntimed(tracker, rate, requests)
		for _, request := range requests {
			if h := tracker.Of(request.Phone); h.First.Decision != "" && !h.Highest.Final {
				backlog = append(backlog, request.Phone)
			}
		}
		if len(backlog) == b.backlog {
			return backlog
		}
	}
	panic(abort{fmt.Errorf("only %d of %d verdicts wait for a recheck", len(backlog), b.backlog)})
}

// sendUntimed is for requests that only set the scene, and so may be late.
func (b *bench) sendUntimed(tracker *load.Tracker, rate float64, requests []streams.Request) {
	if err := tracker.Send(b.ctx, rate, requests); !errors.Is(err, load.ErrShort) {
		must(err)
	}
}

// judgeNewHold has another tenant meet a failure that is lifted at once.
func (b *bench) judgeNewHold(r *rig.Rig, numbers *load.Numbers, waiting func() int) {
	tracker := b.track(r, rig.Other)
	defer tracker.Close()
	phone, err := numbers.In(loneCountry)
	must(err)
	b.setSwapProviders(r, loneCountry, down)
	b.sendUntimed(tracker, 1, []streams.Request{{Phone: phone, Feature: "closed"}})
	b.setSwapProviders(r, loneCountry, working)
	held, ahead := tracker.Of(phone), waiting()
	if held.First.Decision != string(fusion.Hold) {
		b.fault(fmt.Errorf("the other tenant got no hold: decision %q, shed %t", held.First.Decision, held.Shed))
		return
	}
	took := load.Never
	if b.await(b.settle, func() bool { return rechecked(tracker.Of(phone)) }) {
		took = tracker.Of(phone).Highest.Heard.Sub(held.First.Heard)
	}
	b.judge("from another tenant's hold to its recheck", seconds(took), atMost(seconds(5*time.Second)))
	b.judge("verdicts that waited when that hold was made", ahead, atLeast(1)).beside("%d when it ended", waiting())
}

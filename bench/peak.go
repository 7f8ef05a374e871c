package main

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

// peakInFlight is enough requests at once to keep the CPU busy.
const peakInFlight = 96

// peakLength is how long a closed loop runs. Its first quarter is a warm-up.
func (b *bench) peakLength() time.Duration { return b.length(3*time.Second) * 4 / 3 }

// peakOf is the most whole verdicts a second that a service gives.
func (b *bench) peakOf(r *rig.Rig, g load.Generator) (rate float64) {
	warmUp, length := b.peakLength()/4, b.peakLength()*3/4
	var profile errgroup.Group
	profile.Go(func() error {
		return b.saveProfile(r, fmt.Sprintf("peak %s ids %t", g.Transport, g.IDs), warmUp, length)
	})
	for _, d := range []time.Duration{warmUp, length} {
		var err error
		rate, err = g.Peak(b.ctx, load.Flow{Tenant: rig.Tenant, Class: lanes.P1}, b.seats(peakInFlight), d)
		must(err)
	}
	must(profile.Wait())
	return rate
}

func (b *bench) bareFanOut(s rig.Setup, inFlight int, d time.Duration) float64 {
	s.Service = rig.Nothing
	fanOut, err := peer.NewFanOut(b.start(s).Config)
	must(err)
	defer b.stop()
	rate := fanOut.Peak(b.ctx, inFlight, d)
	if rate == 0 && !b.smoke { // any figure would meet a share of nothing
		must(fmt.Errorf("the bare fan-out got no answers in %s", d))
	}
	return rate
}

// capacity is what so many seats allow on this machine: the rate of a bare
// fan-out that keeps every one of them busy.
func (b *bench) capacity(seats int, providers rig.Behaviour) sharedResult[float64] {
	d := b.peakLength() + 4*providers.Latency
	return sharedResult[float64]{fmt.Sprint("capacity ", seats, providers), d, func() float64 {
		return b.bareFanOut(rig.Setup{Seats: seats, Providers: providers}, 3*seats, d)
	}}
}

func (b *bench) peakCases() []benchCase {
	transports := few(b.options, b.transports, load.HTTP, load.NATS)
	return []benchCase{
		{"instant providers", time.Duration(2+2*len(transports)) * b.peakLength(), func() { b.peak(transports) }},
		{"round trips", 2 * b.length(2*time.Second), b.roundTrips},
	}
}

func (b *bench) peak(transports []load.Transport) {
	bare := b.bareFanOut(rig.Setup{}, b.seats(peakInFlight), b.peakLength())
	measure := func(service string, transport load.Transport, ids bool) float64 {
		r := b.start(rig.Setup{Service: service})
		g := b.generator(r, transport)
		g.IDs = ids
		return b.peakOf(r, g)
	}
	note := func(label string, rate float64) {
		b.note("%s: %v; %.0f of %.0f a second", label, ratio(rate/bare), rate, bare)
	}
	for _, transport := range transports {
		label, rate := string(transport)+" with ids, of the bare fan-out", measure(rig.Fuseline, transport, true)
		if transport == load.NATS {
			b.judge(label, ratio(rate/bare), atLeast(ratio(0.55))).beside("%.0f of %.0f a second", rate, bare)
		} else {
			note(label, rate)
		}
		note(string(transport)+" without ids", measure(rig.Fuseline, transport, false))
	}
	note(peer.NoLimiter+" behind NATS", measure(peer.NoLimiter, load.NATS, false))
}

// roundTrips puts NATS at a distance from the roles, so that the round trips
// which a request makes one after another can be read from its latency.
func (b *bench) roundTrips() {
	const roundTrip = 20 * time.Millisecond
	r := b.start(rig.Setup{Fusers: 1, NATSDelay: roundTrip / 2})
	latency := func(ids bool) time.Duration {
		g := b.generator(r, load.HTTP)
		g.IDs = ids
		result, err := g.Run(b.ctx, load.Phase{For: b.length(2 * time.Second), Flows: []load.Flow{{Tenant: rig.Tenant, Class: lanes.P1, Rate: 30}}})
		b.tolerateShort(err)
		return result.All().Stats().P50
	}
	without, with := latency(false), latency(true)
	more := over(time.Duration(above(with, without)), roundTrip)
	b.judge("round trips to NATS that an id adds", math.Round(more), atMost(1)).
		beside("%v; P50 %v against %v, with NATS %s away and back", ratio(more), ms(with), ms(without), roundTrip)
}

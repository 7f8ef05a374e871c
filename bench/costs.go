package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// peakInFlight is enough requests at once to keep the CPU busy.
const peakInFlight = 96

// peakOf is the one measurement made in a closed loop. It takes about a step.
func (b *bench) peakOf(r *rig.Rig, transport load.Transport) (rate float64) {
	for _, d := range []time.Duration{b.step / 4, b.step * 3 / 4} { // the first is a warm-up
		var err error
		rate, err = b.generator(r, transport).Peak(b.ctx, rig.Tenant, b.seats(peakInFlight), d)
		must(err)
	}
	return rate
}

func (b *bench) peak() {
	bare := b.bareFanOut(rig.Setup{}, b.seats(peakInFlight), b.step)
	of := func(rate float64) string { return fmt.Sprintf("%.0f a second, %.2f of %.0f", rate, rate/bare, bare) }
	r := b.start(rig.Setup{})
	overNATS := b.peakOf(r, load.NATS)
	b.judge(bare > 0 && overNATS >= bare/2, "NATS, at least 0.5 of the bare fan-out", of(overNATS))
	note("HTTP: %s", of(b.peakOf(r, load.HTTP)))
	if b.profile != "" {
		profiled := make(chan error, 1)
		go func() { profiled <- r.Profile(b.ctx, b.step, b.profile) }()
		b.peakOf(r, load.NATS)
		must(<-profiled)
		note("the profile is in %s", b.profile)
	}
	note("%s behind NATS: %s", peer.NoLimiter, of(b.peakOf(b.start(rig.Setup{Service: peer.NoLimiter}), load.NATS)))
}

func (b *bench) cpuLimit() {
	r := b.start(rig.Setup{})
	capacity := b.peakOf(r, load.NATS) * min(1, b.scale)
	result := b.send(r, mixed(capacity/2, b.step/4), mixed(10*capacity, b.step+2*time.Second))
	flood := result.Phase(1).After(2 * time.Second).Stats()
	b.judge(flood.P99 <= load.SLO, "instant providers, P99 inside the SLO after 2 s", ms(flood.P99))
	note("%.0f a second sent, goodput %.0f of a peak of %.0f, %s inside the SLO, P99 %s in the first 2 s",
		flood.Offered, flood.Goodput, capacity, percent(flood.Inside), ms(result.Phase(1).First(2*time.Second).Stats().P99))
}

// cost prints what a setup's storage does to the peak, and to latency at light load.
func (b *bench) cost(label string, setup rig.Setup) {
	r := b.start(setup)
	light := b.send(r, b.at(0.5, b.step/2)).Phase(0).After(time.Second).Stats()
	note("%s, instant providers: P50 %s and P99 %s at %.0f a second; peak %.0f a second",
		label, ms(light.P50), ms(light.P99), light.Offered, b.peakOf(r, load.NATS))
	verdict, outcome, err := r.BytesPerVerification(b.ctx)
	must(err)
	note("each verification stored %.0f bytes of verdict and %.0f of outcomes", verdict, outcome)
}

func (b *bench) syncAlways() {
	b.cost("sync: interval", rig.Setup{})
	b.cost("sync: always", rig.Setup{SyncAlways: true})
}

func (b *bench) replicas() {
	b.cost("one NATS node", rig.Setup{Fusers: 1, NATSNodes: 1})
	b.cost("three replicas", rig.Setup{Fusers: 1, NATSNodes: 3})
}

// fusers gives each fuser a quarter of the usual capacity, so that seats stay
// the limit even when all the processes share a small machine.
func (b *bench) fusers() {
	setup := b.setup(slowSeats/4, slow)
	var one float64
	for _, setup.Fusers = range []int{1, 2, 4} {
		s := b.send(b.start(setup), b.at(2, b.step*3/4)).Phase(0).After(time.Second).Stats()
		got := fmt.Sprintf("%.0f a second, adding %s at P99", s.Goodput, ms(s.OwnP99))
		if setup.Fusers == 1 {
			one = s.Goodput
			note("1 fuser of %d seats, 140 ms providers: %s", setup.Seats, got)
			continue
		}
		b.judge(one > 0 && s.Goodput >= 0.9*one*float64(setup.Fusers), fmt.Sprintf("%d fusers serve at least 90%% of %[1]d times as much", setup.Fusers), got)
	}
}

func (b *bench) resident(r *rig.Rig) float64 {
	mib, err := r.ResidentMiB(b.ctx)
	must(err)
	return mib
}

func (b *bench) stored() {
	r := b.start(b.setup(fastSeats, fast))
	b.send(r, b.warmUp())
	empty := b.resident(r)
	verdicts, bytes, err := r.FillVerdicts(b.ctx, b.verdicts)
	must(err)
	note("%d verdicts take %d MiB of disk, %d bytes each", verdicts, bytes>>20, bytes/verdicts)
	flood := b.send(r, b.warmUp(), b.at(10, 2*b.step)).Phase(1).Stats()
	note("at 10×: P99 %s, %s inside the SLO, goodput %.0f a second; resident %.0f MiB, against %.0f when empty",
		ms(flood.P99), percent(flood.Inside), flood.Goodput, b.resident(r), empty)
	for _, stop := range []string{"a clean stop", "a kill"} {
		took, err := r.Restart(b.ctx, stop == "a clean stop")
		must(err)
		first := b.send(r, b.warmUp()).Phase(0).Stats()
		note("after %s: ready in %s, then P99 %s at 0.5×; resident %.0f MiB", stop, took.Round(time.Millisecond), ms(first.P99), b.resident(r))
	}
}

func (b *bench) memory() {
	const (
		samples     = 20
		maxVerdicts = 10_000
		flat        = 1.1
	)
	setup := b.setup(fastSeats, fast)
	setup.MaxVerdicts = maxVerdicts
	r := b.start(setup)
	// Each phase begins with a sample, and a last short one takes the last.
	resident, phases := make([]float64, samples+1), make([]load.Phase, samples+1)
	for i := range phases {
		phases[i] = b.at(10, b.soak/samples)
		phases[i].Begin = func() (err error) {
			resident[i], err = r.ResidentMiB(b.ctx)
			note("%6s  %.0f MiB", (b.soak / samples * time.Duration(i)).Round(time.Second), resident[i])
			return err
		}
	}
	phases[samples] = load.Phase{Begin: phases[samples].Begin}
	flood := b.send(r, phases...).Phases(0, samples-1).Stats()
	const quarter = samples / 4
	second, last := median(resident[1+quarter:1+2*quarter]), median(resident[1+3*quarter:])
	b.judge(last <= flat*second, fmt.Sprintf("flat over %s at 10×: the last quarter within 10%% of the second", b.soak),
		fmt.Sprintf("%.0f MiB against %.0f", last, second))
	note("over the whole time: P99 %s, %s inside the SLO, goodput %.0f a second", ms(flood.P99), percent(flood.Inside), flood.Goodput)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

// judgeSettles checks the P99 from a time on. The second after that time is
// judged alone too, or a long calm would hide it.
func (b *bench) judgeSettles(label string, flood load.Selection, within time.Duration) {
	settled := flood.After(within)
	next, rest := settled.First(time.Second).Stats(), settled.Stats()
	b.judge(max(next.P99, rest.P99) <= load.SLO, fmt.Sprintf("%s, inside the SLO within %s", label, within),
		fmt.Sprintf("P99 %s until then, %s in the next second, %s from then on", ms(flood.First(within).Stats().P99), ms(next.P99), ms(rest.P99)))
}

func (b *bench) judgeShed(label string, s load.Selection, under float64) {
	stats := s.Stats()
	b.judge(stats.Shed < under && stats.Failed == 0, fmt.Sprintf("%s, under %g%% shed", label, 100*under),
		fmt.Sprintf("%s shed, %d failed, %s of verdicts whole", percent(stats.Shed), stats.Failed, percent(stats.Whole)))
}

// changing makes a phase begin with a change at the providers.
func (b *bench) changing(phase load.Phase, r *rig.Rig, provider, country string, to rig.Behaviour) load.Phase {
	phase.Begin = func() error { return r.Behave(b.ctx, provider, country, to) }
	return phase
}

func (b *bench) stepAndColdStart() {
	setup := b.setup(fastSeats, fast)
	result := b.send(b.start(setup), b.warmUp(), b.at(10, b.step), b.at(0.5, b.step/2))
	b.judgeSettles("from 0.5× to 10×", result.Phase(1), time.Second)
	calm := result.Phase(2).After(time.Second).Stats()
	b.judge(calm.Shed == 0, "back at 0.5×, shedding stops within 1 s", percent(calm.Shed)+" shed after that")

	result = b.send(b.start(setup), b.at(10, b.step/2))
	b.judgeSettles("a cold start at 10×", result.Phase(0), time.Second)
}

func (b *bench) slowProviders() {
	setup := b.setup(slowSeats, slow)
	capacity := b.capacity(setup)
	tail := rig.Behaviour{Latency: slow, SlowShare: 0.02, SlowLatency: 300 * time.Millisecond}
	r := b.start(b.setup(slowSeats, fast))
	result := b.send(r,
		b.warmUp(),
		b.changing(b.at(0.5, b.step/2), r, sim.All, sim.All, setup.Providers),
		b.at(0.5, b.step),
		b.changing(b.at(0.5, b.step), r, sim.All, sim.All, tail),
		b.changing(b.at(10, b.step+time.Second), r, sim.All, sim.All, setup.Providers))
	b.judgeShed("0.5×, from 2 s after a jump from 20 to 140 ms", result.Phase(1).After(2*time.Second), 0.001)
	b.judgeShed("0.5×", result.Phase(2), 0.001)
	b.judgeShed("0.5× with 2% of calls at 300 ms", result.Phase(3), 0.001)
	flood := result.Phase(4).After(time.Second).Stats()
	b.judgeGoodput("10×", flood, capacity)
	b.judge(flood.OwnP99 <= load.SLO, "10×, Fuseline adds at most 80 ms at P99", ms(flood.OwnP99)+" of "+ms(flood.P99))
}

func (b *bench) tenants() {
	result := b.send(b.start(b.setup(fastSeats, fast)), b.warmUp(), load.Phase{For: b.step, Flows: []load.Flow{
		{Tenant: rig.Tenant, Class: lanes.P1, Rate: b.rate(10)},
		{Tenant: rig.Other, Class: lanes.P1, Rate: b.rate(0.4)},
	}})
	b.judgeShed("another tenant at four fifths of an even share", result.Phase(1).Tenant(rig.Other), 0.01)
	note("the flooding tenant: %s shed", percent(result.Phase(1).Tenant(rig.Tenant).Stats().Shed))
}

func (b *bench) hang() {
	// Noise alone moves a P99 of so few requests by several milliseconds.
	const slack = 10 * time.Millisecond
	hung := rig.Behaviour{Hang: true}
	r := b.start(b.setup(fastSeats, fast))
	result := b.send(r, b.warmUp(), b.at(0.5, b.step/2), b.changing(b.at(0.5, b.step), r, sim.Vonage, load.Minor, hung))
	b.judgeShed("hung in one country", result.Phase(2), 0.01)
	before, during := result.Phase(1).Country(load.Major).Stats(), result.Phase(2).Country(load.Major).Stats()
	b.judge(during.P99-before.P99 <= slack && before.P99 != load.Never, "other countries keep their P99, within "+slack.String(), ms(during.P99)+" against "+ms(before.P99))
	b.judge(during.Whole == 1, "other countries keep every provider", percent(during.Whole))
	note("the hung country: %s of verdicts whole", percent(result.Phase(2).Country(load.Minor).Stats().Whole))

	r = b.start(b.setup(fastSeats, fast))
	result = b.send(r, b.warmUp(), b.changing(b.at(0.5, b.step), r, sim.Vonage, sim.All, hung))
	b.judgeShed("hung in every country", result.Phase(1), 0.01)
}

func (b *bench) hiddenQueue() {
	setup := b.setup(ampleSeats, fast)
	setup.Providers.Workers = b.seats(fastSeats)
	flood := b.send(b.start(setup), b.warmUp(), b.at(10, b.step)).Phase(1)
	b.judgeSettles("10×", flood, 2*time.Second)
	settled := flood.After(2 * time.Second).Stats()
	note("from then on: goodput %.0f a second, %s of verdicts whole", settled.Goodput, percent(settled.Whole))
}

func (b *bench) burst() {
	const size = 100
	setup := rig.Setup{Providers: rig.Behaviour{Latency: fast}}
	for _, transport := range transports {
		burst := load.Phase{For: b.step / 8, Flows: []load.Flow{{Tenant: rig.Tenant, Class: lanes.P3, Burst: size}}}
		s := b.sendOver(transport, b.start(setup), burst).Phase(0).Stats()
		b.judge(s.Admitted == size && s.Failed == 0, fmt.Sprintf("%s, none of %d shed", transport, size),
			fmt.Sprintf("%d admitted, %d failed, P99 %s", s.Admitted, s.Failed, ms(s.P99)))
	}
}

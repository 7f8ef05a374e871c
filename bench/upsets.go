package main

import (
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

// changing makes a phase begin with a change at the providers.
func (b *bench) changing(phase load.Phase, r *rig.Rig, provider, country string, to rig.Behaviour) load.Phase {
	phase.Begin = func() error { return r.Behave(b.ctx, provider, country, to) }
	return phase
}

func (b *bench) stepAndColdStart() {
	setup := b.setup(fastSeats, fast)
	result := b.send(b.start(setup), b.fastWarmUp(), b.at(10, b.step), b.at(0.5, b.step/2))
	b.judgeSettles("from 0.5× to 10×", result.Phase(1), time.Second)
	b.judgeRecovery("10×", result.Phase(2), time.Second)

	result = b.send(b.start(setup), b.at(10, b.step/2))
	b.judgeSettles("a cold start at 10×", result.Phase(0), time.Second)
}

func (b *bench) slowProviders() {
	setup := b.setup(slowSeats, slow)
	capacity := b.capacity(setup.Seats, setup.Providers).get(b)
	tail := rig.Behaviour{Latency: slow, SlowShare: 0.02, SlowLatency: 300 * time.Millisecond}
	r := b.start(b.setup(slowSeats, fast))
	result := b.send(r,
		b.fastWarmUp(),
		b.changing(b.at(0.5, b.step/2), r, sim.All, sim.All, setup.Providers),
		b.at(0.5, b.step),
		b.changing(b.at(0.5, b.step), r, sim.All, sim.All, tail),
		b.changing(b.at(10, b.step+time.Second), r, sim.All, sim.All, setup.Providers))
	b.judgeShed("0.5×, from 2 s after a jump from 20 to 140 ms", result.Phase(1).After(2*time.Second), under(percent(0.001)))
	b.judgeShed("0.5×", result.Phase(2), under(percent(0.001)))
	b.judgeShed("0.5× with 2% of calls at 300 ms", result.Phase(3), under(percent(0.001)))
	flood := result.Phase(4).After(time.Second).Stats()
	b.judgeGoodput("10×", flood, capacity, 0.95)
	b.judge("10×, P99 of our own time", ms(flood.OwnP99), insideSLO).beside("of %v", ms(flood.P99))
}

func (b *bench) tenants() {
	result := b.send(b.start(b.setup(fastSeats, fast)), b.fastWarmUp(), load.Phase{For: b.step, Flows: []load.Flow{
		{Tenant: rig.Tenant, Class: lanes.P1, Rate: 10 * nominalCapacity * b.scale},
		{Tenant: rig.Other, Class: lanes.P1, Rate: 0.4 * nominalCapacity * b.scale},
	}})
	b.judgeShed("another tenant at four fifths of an even share", result.Phase(1).Tenant(rig.Other), under(percent(0.01)))
	b.note("the flooding tenant: %s shed", percent(result.Phase(1).Tenant(rig.Tenant).Stats().Shed))
}

func (b *bench) hang() {
	// Noise alone moves a P99 of so few requests by several milliseconds.
	const slack = 10 * time.Millisecond
	hung := rig.Behaviour{Hang: true}
	r := b.start(b.setup(fastSeats, fast))
	result := b.send(r, b.fastWarmUp(), b.at(0.5, b.step/2), b.changing(b.at(0.5, b.step), r, sim.Vonage, load.Minor, hung))
	b.judgeShed("hung in one country", result.Phase(2), under(percent(0.01)))
	before, during := result.Phase(1).Country(load.Major).Stats(), result.Phase(2).Country(load.Major).Stats()
	b.judge("other countries, rise in P99", above(during.P99, before.P99), atMost(ms(slack))).beside("%v against %v", ms(during.P99), ms(before.P99))
	b.judge("other countries, verdicts whole", percent(during.Whole), atLeast(percent(1)))
	b.note("the hung country: %s of verdicts whole", percent(result.Phase(2).Country(load.Minor).Stats().Whole))

	r = b.start(b.setup(fastSeats, fast))
	result = b.send(r, b.fastWarmUp(), b.changing(b.at(0.5, b.step), r, sim.Vonage, sim.All, hung))
	b.judgeShed("hung in every country", result.Phase(1), under(percent(0.01)))
}

func (b *bench) burst() {
	const size = 100
	setup := rig.Setup{Providers: rig.Behaviour{Latency: fast}}
	for _, transport := range each(b.transports, load.NATS, load.HTTP) {
		burst := load.Phase{For: b.step / 8, Flows: []load.Flow{{Tenant: rig.Tenant, Class: lanes.P3, Burst: size}}}
		b.judgeShed(string(transport), b.sendOver(transport, b.start(setup), burst).All(), atMost(percent(0)))
	}
}

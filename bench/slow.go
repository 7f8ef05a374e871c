package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
)

func (b *bench) slowLoads() []float64 { return few(b.options, b.loads, 1.3, 10) }

func calmAfter(times float64) string { return "after " + stepName(times) }

// slowSweep takes a service through half load, and then each flood. Only for
// Fuseline, whose targets need them, is half load measured and a flood followed by a calm.
func (b *bench) slowSweep(w world, service string) sharedResult[measurement] {
	phases := []load.Phase{b.warmUp(w)}
	if service == rig.Fuseline {
		phases[0] = b.baseline(w, 5*time.Second)
	}
	for _, times := range b.slowLoads() {
		phases = append(phases, b.stepAt(w, times, w.settle, 8*time.Second))
		if service == rig.Fuseline {
			calm := w.at(0.5, b.pause(4*time.Second))
			calm.Name = calmAfter(times)
			phases = append(phases, calm)
		}
	}
	setup := w.setup()
	setup.Service = service
	return sharedResult[measurement]{fmt.Sprint(service, w), w.lengthOf(phases...), func() measurement {
		return b.send(b.startIn(w, setup, nil), phases...)
	}}
}

// capacityIn is what so many seats at the slowest provider could carry, at the
// latency that the simulator really gave its calls in the selected time.
func (m measurement) capacityIn(s load.Selection, seats int) float64 {
	worked, _ := m.callsIn(s, sim.Vonage).Means()
	return float64(seats) / worked
}

func (b *bench) slowCases() (cases []benchCase) {
	for _, sigma := range few(b.options, b.sigmas, 0.2, 1, sim.DefaultSigma) {
		w := b.slowWorld(sigma)
		sweep := b.slowSweep(w, rig.Fuseline)
		cases = append(cases, benchCase{w.String(), sweep.takes(b), func() { b.judgeSlow(w, sweep.get(b)) }})
	}
	return cases
}

func (b *bench) judgeSlow(w world, m measurement) {
	half := m.Step(halfLoad).Stats()
	b.note("half load: %.0f a second, %v shed, %v whole, P50 %v, P99 of our own time %v",
		half.Offered, percent(half.Shed), percent(half.Whole), ms(half.P50), ms(half.OwnP99))
	for _, times := range b.slowLoads() {
		name := stepName(times)
		flood := m.Step(name).Stats()
		b.judgeGoodput(name, flood, m.capacityIn(m.Step(name), w.seats), 0.95)
		// The share of calls that outlast the wait differs by a point between two
		// steps by chance alone, so each step's own share is taken out.
		b.judge(name+", fall in whole verdicts from half load", points(flood.Lost-half.Lost), atMost(points(0.01))).
			beside("%v against %v, with the calls that outlast the wait", percent(flood.Whole), percent(half.Whole))
		b.judge(name+", P99 of our own time", ms(flood.OwnP99), insideSLO).
			beside("%v with the flood's start; %d failed", ms(m.Named(name).Stats().OwnP99), flood.Failed)
		b.judgeP0(name, m.Named(name))
		b.judgeRecovery(name, m.Named(calmAfter(times)), 2*time.Second)
	}
}

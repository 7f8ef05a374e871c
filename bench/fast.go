package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

// idle names the step in which P0 is alone.
const idle = "idle"

func (b *bench) fastLoads() []float64 {
	if b.smoke {
		return each(b.loads, 2, 10)
	}
	return slices.Sorted(slices.Values(each(b.loads, 1, 2, 3, 5, 8, 10)))
}

// fastSweep takes a service through rising steps. The last is the longest, to hold enough P0.
func (b *bench) fastSweep(w world, service string, transport load.Transport) sharedResult[measurement] {
	phases := []load.Phase{b.warmUp(w)}
	if service == rig.Fuseline {
		alone := b.stepAt(w, 0, time.Second/2, 3*time.Second)
		alone.Name, alone.Flows = idle, []load.Flow{{Tenant: rig.Tenant, Class: lanes.P0, Rate: w.capacity / 5}}
		phases = []load.Phase{alone, b.warmUp(w)}
	}
	for i, times := range b.fastLoads() {
		length := 3 * time.Second
		if i == len(b.fastLoads())-1 {
			length = 8 * time.Second
		}
		phases = append(phases, b.stepAt(w, times, 0, length))
	}
	setup := w.setup()
	setup.Service = service
	return sharedResult[measurement]{fmt.Sprint(service, w, transport), w.lengthOf(phases...), func() measurement {
		return b.sendOver(transport, b.startIn(w, setup, nil), phases...)
	}}
}

func (b *bench) fastCases() (cases []benchCase) {
	for _, sigma := range each(b.sigmas, rig.UsualSigma) {
		w := b.fastWorld(sigma)
		capacity := b.capacity(w.seats, w.behaviour(""))
		for _, transport := range each(b.transports, load.NATS, load.HTTP) {
			ours, theirs := b.fastSweep(w, rig.Fuseline, transport), b.fastSweep(w, peer.Gradient2, transport)
			takes := capacity.takes(b) + ours.takes(b)
			beside := slices.Contains(each(b.peerNames, peer.Gradient2), peer.Gradient2)
			if beside {
				takes += theirs.takes(b)
			}
			cases = append(cases, benchCase{fmt.Sprintf("%s, %s", w, transport), takes, func() {
				m := ours.get(b)
				b.noteSweep(rig.Fuseline, m, b.fastLoads())
				if beside {
					b.noteSweep(peer.Gradient2, theirs.get(b), b.fastLoads())
					b.compareP99(transport, m, theirs.get(b))
				}
				b.judgeFastSteps(transport, m, capacity.get(b))
				b.judgeFastClasses(m)
			}})
		}
	}
	return cases
}

func (b *bench) compareP99(transport load.Transport, ours, theirs measurement) {
	for _, times := range b.fastLoads() {
		name := stepName(times)
		us, them := ours.Step(name).Stats().P99, theirs.Step(name).Stats().P99
		if transport == load.NATS {
			b.judge(name+", P99 over Gradient2's", ratio(over(us, them)), atMost(ratio(1.1))).beside("%v against %v", ms(us), ms(them))
		} else {
			b.note("%s, P99 over Gradient2's: %v", name, ratio(over(us, them)))
		}
	}
}

func (b *bench) judgeFastSteps(transport load.Transport, m measurement, capacity float64) {
	leastGoodput := map[load.Transport]float64{load.NATS: 0.97, load.HTTP: 0.93}[transport]
	var inside, admitted float64
	whole := 1.0
	for _, times := range b.fastLoads() {
		name := stepName(times)
		s := m.Step(name).Stats()
		inside, admitted, whole = inside+s.Inside*float64(s.Admitted), admitted+float64(s.Admitted), min(whole, s.Whole)
		b.judge(name+", P99", ms(s.P99), insideSLO)
		if times >= 2 {
			b.judgeGoodput(name, s, capacity, leastGoodput)
		}
	}
	if transport == load.NATS {
		b.judge("all steps, inside the SLO", percent(inside/admitted), atLeast(percent(0.9995)))
	} else {
		b.note("all steps, inside the SLO: %v", percent(inside/admitted))
	}
	b.judge("the worst step, verdicts whole", percent(whole), atLeast(percent(0.99)))
}

func (b *bench) judgeFastClasses(m measurement) {
	loads := b.fastLoads()
	last := stepName(loads[len(loads)-1])
	alone, flooded := m.Step(idle).Stats().P99, m.Step(last).Class(lanes.P0).Stats().P99
	b.judge(last+", P0's P99 above idle", above(flooded, alone), atMost(ms(15*time.Millisecond))).beside("%v against %v", ms(flooded), ms(alone))
	b.judgeP0("all steps", m.All())

	weights := map[lanes.Class]float64{lanes.P2: 3.0 / 20, lanes.P3: 1.0 / 20} // the defaults
	least := map[lanes.Class]float64{lanes.P2: 1, lanes.P3: 1}
	for _, times := range loads {
		step := m.Step(stepName(times))
		if times <= 5 {
			b.judgeShed(stepName(times)+", P1", step.Class(lanes.P1), under(percent(0.001)))
		}
		shared := step.Stats().Goodput - step.Class(lanes.P0).Stats().Goodput
		for class := range least {
			least[class] = min(least[class], step.Class(class).Stats().Goodput/shared)
		}
	}
	for _, class := range []lanes.Class{lanes.P2, lanes.P3} {
		b.judge("the worst step, "+className(class)+"'s share", percent(least[class]), atLeast(percent(weights[class])))
	}
}

package main

import (
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// fiftyCases has a quarter of the usual seats, so that sending the flood leaves the service some CPU.
func (b *bench) fiftyCases() (cases []benchCase) {
	w := b.fastWorld(each(b.sigmas, rig.UsualSigma)[0])
	seats := b.seats(fastSeats / 4)
	w.seats, w.capacity = seats, w.capacity*float64(seats)/float64(w.seats)
	capacity := b.capacity(w.seats, w.behaviour(""))
	for _, times := range each(b.loads, 50) {
		warmUp, flood := b.warmUp(w), b.stepAt(w, times, w.settle, 6*time.Second)
		cases = append(cases, benchCase{w.String() + ", " + flood.Name, capacity.takes(b) + w.lengthOf(warmUp, flood), func() {
			m := b.send(b.startIn(w, w.setup(), nil), warmUp, flood)
			s := m.Step(flood.Name).Stats()
			b.judge(flood.Name+", P99", ms(s.P99), insideSLO).beside("%.0f a second sent to %d seats, %v whole", s.Offered, w.seats, percent(s.Whole))
			b.judgeGoodput(flood.Name, s, capacity.get(b), 0.95)
			b.judgeP0(flood.Name, m.Named(flood.Name))
		}})
	}
	return cases
}

// cpuCases has instant providers, and takes the service's peak for its capacity.
func (b *bench) cpuCases() (cases []benchCase) {
	const settle, length = 2 * time.Second, 5 * time.Second
	for _, times := range each(b.loads, 10) {
		cases = append(cases, benchCase{stepName(times), b.peakLength() + b.pause(2*settle) + b.length(length), func() {
			r := b.start(rig.Setup{})
			w := world{capacity: b.peakOf(r, b.generator(r, each(b.transports, load.NATS)[0])) * min(1, b.scale)}
			flood := b.stepAt(w, times, settle, length)
			m := b.send(r, b.warmUp(w), flood)
			s := m.Step(flood.Name).Stats()
			b.judge("P99 after "+flood.Settle.String(), ms(s.P99), insideSLO).beside("%v until then", ms(m.Named(flood.Name).First(flood.Settle).Stats().P99))
			b.note("%.0f a second sent, goodput %.0f of a peak of %.0f, %v inside the SLO, %d failed", s.Offered, s.Goodput, w.capacity, percent(s.Inside), s.Failed)
			b.judgeP0(flood.Name, m.Named(flood.Name))
		}})
	}
	return cases
}

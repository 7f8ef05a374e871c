package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// cost prints what a setup's storage does to the peak, and to latency at light load.
func (b *bench) cost(label string, setup rig.Setup) {
	r := b.start(setup)
	light := b.send(r, b.at(0.5, b.step/2)).Phase(0).After(time.Second).Stats()
	b.note("%s, instant providers: P50 %s and P99 %s at %.0f a second; peak %.0f a second",
		label, ms(light.P50), ms(light.P99), light.Offered, b.peakOf(r, b.generator(r, load.NATS)))
	outcome, err := r.OutcomeBytes(b.ctx)
	must(err)
	b.note("each verification stored %.0f bytes of outcomes", outcome)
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
		if setup.Fusers == 1 {
			one = s.Goodput
			b.note("1 fuser of %d seats, 140 ms providers: %.0f a second, adding %v at P99", setup.Seats, s.Goodput, ms(s.OwnP99))
			continue
		}
		b.judge(fmt.Sprintf("%d fusers, of %[1]d times as much", setup.Fusers), percent(s.Goodput/one/float64(setup.Fusers)), atLeast(percent(0.9))).
			beside("%.0f a second, adding %v at P99", s.Goodput, ms(s.OwnP99))
	}
}

func (b *bench) resident(r *rig.Rig) float64 {
	mib, err := r.ResidentMiB(b.ctx)
	must(err)
	return mib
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
			fmt.Printf("%14s  %.0f MiB\n", (b.soak / samples * time.Duration(i)).Round(time.Second), resident[i])
			return err
		}
	}
	phases[samples] = load.Phase{Begin: phases[samples].Begin}
	flood := b.send(r, phases...).Phases(0, samples-1).Stats()
	const quarter = samples / 4
	second, last := median(resident[1+quarter:1+2*quarter], target{}), median(resident[1+3*quarter:], target{})
	b.judge(fmt.Sprintf("memory over %s at 10×, the last quarter over the second", b.soak), ratio(last/second), atMost(ratio(flat))).
		beside("%.0f MiB against %.0f", last, second)
	b.note("over the whole time: P99 %s, %s inside the SLO, goodput %.0f a second", ms(flood.P99), percent(flood.Inside), flood.Goodput)
}

package main

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
)

func (b *bench) hiddenQueueCases() (cases []benchCase) {
	worlds := b.eachWorld(slowCarriers, fastCarriers)
	if len(b.sigmas) == 0 && !b.smoke && slices.Contains(each(b.worlds, fastCarriers), fastCarriers) {
		worlds = append(worlds, b.fastWorld(sim.DefaultSigma))
	}
	for _, w := range worlds {
		// From here on, the world's seats are the providers' workers, and its capacity theirs.
		settle, length := 2*time.Second, 4*time.Second
		if w.name == slowCarriers {
			w.seats, w.capacity, settle, length = max(1, w.seats/4), w.capacity/4, 15*time.Second, 10*time.Second
		}
		for _, times := range each(b.loads, 10) {
			warmUp, flood := b.warmUp(w), b.stepAt(w, times, settle, length)
			cases = append(cases, benchCase{w.String() + ", " + flood.Name, w.lengthOf(warmUp, flood, b.lastCalls(w)), func() { b.hiddenQueue(w, warmUp, flood) }})
		}
	}
	return cases
}

func (b *bench) hiddenQueue(w world, warmUp, flood load.Phase) {
	setup := w.setup()
	setup.Seats = b.seats(ampleSeats)
	m := b.send(b.startIn(w, setup, func(_ string, p *rig.Behaviour) { p.Workers = w.seats }), warmUp, flood, b.lastCalls(w))
	step, label := m.Step(flood.Name), "after "+flood.Settle.String()
	settled := step.Stats()
	// A queue that is not found fills every seat, and then calls wait three times as long as they work, or more.
	worked, queued := m.callsIn(step, sim.Vonage).Means()
	b.judge(label+", a call's wait inside the provider over its work", ratio(queued/worked), under(ratio(1)))
	settled.Goodput *= 1 - settled.Lost // or verdicts that gave up on the queue would pass for goodput
	b.judgeGoodput(label, settled, m.capacityIn(step, w.seats), 0.9)
	b.note("%s: %v whole, P50 %v, P99 %v", label, percent(settled.Whole), ms(settled.P50), ms(settled.P99))
	if w.name == fastCarriers && w.sigma <= rig.UsualSigma { // with more spread, the providers alone outlast the SLO
		b.judgeSettles(flood.Name, m.Named(flood.Name), flood.Settle)
	}
}

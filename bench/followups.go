package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

const (
	followUpsStored = `fuseline_jobs{kind="follow-up"}`
	vonageOnly      = "vonage-only"
	storedPerSecond = 3000 // about, for the estimate
)

func (b *bench) followUpCases() (cases []benchCase) {
	for _, w := range b.eachWorld(slowCarriers) {
		before, during := b.baseline(w, 6*time.Second), b.stepAt(w, 0.5, w.settle, 10*time.Second)
		takes := w.lengthOf(before) + time.Duration(b.followUps)*time.Second/storedPerSecond + w.lengthOf(during, b.lastCalls(w))
		cases = append(cases, benchCase{w.String(), takes, func() { b.drain(w, before, during) }})
	}
	return cases
}

// drain measures the start of a drain, as all of it would take many minutes.
func (b *bench) drain(w world, before, during load.Phase) {
	setup := w.setup()
	setup.YAML += fmt.Sprintf("features: {%s: {providers: [vonage]}}\n", vonageOnly)
	r := b.startIn(w, setup, nil)
	calm := b.send(r, before).Step(halfLoad).Stats()
	stored := b.storeFollowUps(r)

	// Phases with no traffic and no length read the backlog as the step starts and ends.
	var backlog [2]float64
	read := func(i int) load.Phase {
		return load.Phase{Begin: func() (err error) {
			backlog[i], err = r.Metric(b.ctx, followUpsStored)
			return err
		}}
	}
	settling := w.at(0.5, during.Settle)
	during.For, during.Settle = during.For-during.Settle, 0
	m := b.send(r, settling, read(0), during, read(1), b.lastCalls(w))
	if backlog[1] == 0 && !b.smoke {
		must(errors.New("the follow-ups ran out before the step ended; raise -follow-ups"))
	}

	step := m.Step(during.Name)
	live := step.Stats()
	drained, spare := (backlog[0]-backlog[1])/during.For.Seconds(), m.capacityIn(step, w.seats)-live.Goodput
	b.judge("share of the spare capacity", percent(drained/spare), atLeast(percent(0.8))).
		beside("%.0f of %.0f a second, with %.0f stored", drained, spare, stored)
	b.judge("rise in live P99", percent(over(live.P99, calm.P99)-1), under(percent(0.1))).beside("%v against %v", ms(live.P99), ms(calm.P99))
	// On slow carriers the deadline caps that P99, so harm would show in these first.
	b.judge("P99 of our own time", ms(live.OwnP99), insideSLO).beside("%v before the drain", ms(calm.OwnP99))
	b.note("live P50 %v against %v; %v whole against %v; %v shed",
		ms(live.P50), ms(calm.P50), percent(live.Whole), percent(calm.Whole), percent(live.Shed))
}

// storeFollowUps asks about Vonage alone while its breaker is forced open, which
// leaves a follow-up for each verdict and makes no call. Then it closes the breaker.
func (b *bench) storeFollowUps(r *rig.Rig) (stored float64) {
	key := health.Key{Provider: sim.Vonage, Country: health.AllCountries}
	_, err := r.Order(b.ctx, health.Force, key)
	must(err)
	flow := load.Flow{Tenant: rig.Tenant, Class: lanes.P1, Feature: vonageOnly, Countries: load.AllCountries}
	if !b.await(b.settle, func() bool {
		_, err := b.generator(r, load.NATS).Peak(b.ctx, flow, b.seats(peakInFlight), b.pause(time.Second))
		must(err)
		stored = b.metric(r, followUpsStored)
		return stored >= float64(b.followUps)
	}) {
		must(fmt.Errorf("only %.0f follow-ups were stored in %s", stored, b.settle))
	}
	_, err = r.Order(b.ctx, health.Reset, key)
	must(err)
	return stored
}

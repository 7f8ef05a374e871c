package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
)

const (
	operatorRate    = 10 // the calls a second that a country's own provider can take
	withoutOperator = "no-operator"

	// The flows.
	needsOperator  = "requests that need the operator"
	otherCountries = "other countries"
	otherFeature   = "a feature without the operator, in its country"
)

// shortage is what holds the operator to a capacity.
type shortage struct {
	capacity float64
	yaml     string
	change   func(provider string, p *rig.Behaviour)
}

func (b *bench) countryQuotaCases() []benchCase {
	return b.countryCases(func(world) shortage {
		rate := b.seats(operatorRate)
		return shortage{float64(rate), fmt.Sprint("rate: ", rate), func(provider string, p *rig.Behaviour) {
			if provider == sim.CAMARA {
				limit(p, each(b.vendors, "window-retry")[0], rate)
			}
		}}
	})
}

func (b *bench) countrySeatsCases() []benchCase {
	return b.countryCases(func(w world) shortage {
		mean := w.meanLatency(sim.CAMARA)
		seats := math.Ceil(operatorRate * b.scale * mean)
		return shortage{capacity: seats / mean, yaml: fmt.Sprint("max_concurrent: ", seats)}
	})
}

// countryCases floods the operator beside half load from requests that do not
// need it. At 5×, the other providers could carry all of both.
func (b *bench) countryCases(shortageIn func(world) shortage) (cases []benchCase) {
	home := load.Zipf(rig.OperatorCountry)
	abroad := load.Zipf(slices.DeleteFunc(slices.Clone(load.Countries), func(c string) bool { return c == rig.OperatorCountry })...)
	for _, w := range b.eachWorld(slowCarriers, fastCarriers) {
		short, length := shortageIn(w), 5*time.Second
		if w.name == slowCarriers {
			length = 12 * time.Second
		}
		for _, times := range each(b.loads, 5) {
			others := slices.Concat(
				flows(w.capacity/4, load.Flow{Name: otherCountries, Countries: abroad}),
				flows(w.capacity/4, load.Flow{Name: otherFeature, Countries: home, Feature: withoutOperator}))
			warmUp, flood := b.warmUp(w), b.stepAt(w, times, 0, length)
			needy := load.Flow{Name: needsOperator, Countries: home, Providers: 4}
			warmUp.Flows = slices.Concat(others, flows(short.capacity/2, needy))
			flood.Flows = slices.Concat(others, flows(times*short.capacity, needy))
			cases = append(cases, benchCase{w.String() + ", " + flood.Name, w.lengthOf(warmUp, flood), func() { b.floodCountry(w, short, warmUp, flood) }})
		}
	}
	return cases
}

func (b *bench) floodCountry(w world, short shortage, warmUp, flood load.Phase) {
	setup := w.setup()
	setup.OperatorYAML = short.yaml
	setup.YAML += fmt.Sprintf("features: {%s: {providers: [twilio, vonage, hlr]}}\n", withoutOperator)
	step := b.send(b.startIn(w, setup, short.change), warmUp, flood).Step(flood.Name)
	for _, flow := range []string{otherCountries, otherFeature} {
		b.judgeShed(flow, step.Flow(flow), under(percent(0.001)))
	}
	needy := step.Flow(needsOperator).Stats()
	b.note("%s: %v shed, %v whole, %.1f verdicts a second of a capacity of %.1f",
		needsOperator, percent(needy.Shed), percent(needy.Whole), needy.Goodput, short.capacity)
}

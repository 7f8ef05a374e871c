package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/streams"
)

// stageOrders each have a feature. The first asks everybody at once.
var stageOrders = []string{"[]", "[[hlr], [twilio], [vonage]]", "[[hlr], [vonage], [twilio]]", "[[twilio], [vonage], [hlr]]"}

// The demo's sign-ins are 20 a second, to these prefixes in turn.
const demoRate = 20

var demoPrefixes = []string{"+4915123", "+447400", "+12025", "+4915123", "+2348021", "+447400", "+4915123", "+919812"}

// swapWitnesses are who reports a swap. The demo's numbers are clean, so each gets one in swapEvery.
var swapWitnesses = []string{"both", sim.Twilio, sim.Vonage}

const swapEvery = 25

func (b *bench) stageCases() (cases []benchCase) {
	for _, w := range b.eachWorld(slowCarriers, fastCarriers) {
		cases = append(cases, benchCase{w.String(), b.length(30*time.Second) + w.tail, func() { b.stages(w) }})
	}
	return cases
}

// stages sends the same kind of traffic under each order, side by side, and reads the bills.
func (b *bench) stages(w world) {
	setup := w.setup()
	setup.Seats, setup.Priced = 0, true
	setup.YAML += "features:\n"
	for i, order := range stageOrders {
		setup.YAML += fmt.Sprintf("  order-%d: {stages: %s}\n", i, order)
	}
	r := b.startIn(w, setup, nil)

	var requests []streams.Request
	phones, swapped := make([][]string, len(stageOrders)), make([][3][]string, len(stageOrders))
	for n := range int(demoRate * b.length(30*time.Second).Seconds()) {
		for i := range stageOrders {
			phone := fmt.Sprint(demoPrefixes[n%len(demoPrefixes)], 200_000+len(requests))
			requests, phones[i] = append(requests, streams.Request{Phone: phone, Feature: fmt.Sprint("order-", i)}), append(phones[i], phone)
			if witness := n % swapEvery; witness < len(swapWitnesses) {
				seenBy := swapWitnesses[witness:][:1]
				if witness == 0 {
					seenBy = swapWitnesses[1:]
				}
				must(r.Swap(b.ctx, phone, seenBy...))
				swapped[i][witness] = append(swapped[i][witness], phone)
			}
		}
	}
	tracker := b.track(r, rig.Tenant)
	defer tracker.Close()
	b.tolerateShort(tracker.Send(b.ctx, float64(demoRate*len(stageOrders)), requests))
	missed := func(phones []string) int {
		return count(tracker, phones, func(h load.History) bool { return h.Highest.Decision != string(fusion.Deny) })
	}
	time.Sleep(b.pause(callTimeout)) // for the calls that outlast their verdicts

	var usage spend.Usage
	must(r.Operate(b.ctx, &usage, "usage", "--by", "feature"))
	if len(usage.Rows) != len(stageOrders) {
		must(fmt.Errorf("usage has %d features", len(usage.Rows)))
	}
	b.note("a call costs: %s", rig.ExamplePrices)
	for i, order := range stageOrders {
		var latencies []time.Duration
		for _, phone := range phones[i] {
			latencies = append(latencies, tracker.Of(phone).Latency)
		}
		b.note("stages %s: %v for %d verdicts, saving %v; P50 %v, P95 %v", order, usage.Rows[i].Cost, len(phones[i]),
			percent(1-usage.Rows[i].Cost.Float()/usage.Rows[0].Cost.Float()), ms(load.Percentile(latencies, 50)), ms(load.Percentile(latencies, 95)))
		for witness, name := range swapWitnesses {
			what := fmt.Sprintf("stages %s, swaps missed of %d seen by %s", order, len(swapped[i][witness]), name)
			if witness == 0 || i == 0 {
				b.judge(what, missed(swapped[i][witness]), atMost(0))
			} else {
				b.note("%s: %d", what, missed(swapped[i][witness]))
			}
		}
	}
}

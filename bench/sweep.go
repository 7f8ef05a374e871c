package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

// A sweep's phases are P0 alone, a warm-up, and then these multiples of capacity.
var steps = [...]float64{1, 2, 3, 5, 8, 10}

const (
	idlePhase  = 0
	firstStep  = 2
	floodPhase = firstStep + len(steps) - 1
)

var transports = []load.Transport{load.NATS, load.HTTP}

type sweepKey struct {
	service   string
	transport load.Transport
}

// sweep takes a service through the steps, once in a run, and prints its table.
func (b *bench) sweep(service string, transport load.Transport) *load.Result {
	key := sweepKey{service, transport}
	if result := b.sweeps[key]; result != nil {
		return result
	}
	step, flood, idle := b.step, b.flood, b.step
	if service != rig.Fuseline {
		step, flood, idle = b.peerStep, b.peerFlood, 0
	}
	phases := []load.Phase{
		{For: idle, Flows: []load.Flow{{Tenant: rig.Tenant, Class: lanes.P0, Rate: b.rate(0.1)}}},
		b.warmUp(),
	}
	for _, times := range steps {
		phases = append(phases, b.at(times, step))
	}
	phases[floodPhase].For = flood
	setup := b.setup(fastSeats, fast)
	setup.Service = service
	result := b.sendOver(transport, b.start(setup), phases...)
	b.stop()
	b.sweeps[key] = result
	printSweep(key, result)
	return result
}

func printSweep(key sweepKey, result *load.Result) {
	fmt.Printf("\n%s over %s\n\n", key.service, key.transport)
	row := func(cells ...string) {
		for _, cell := range cells {
			fmt.Printf("| %9s ", cell)
		}
		fmt.Println("|")
	}
	header := []string{"Load", "Sent/s", "Goodput/s", "P50", "P99", "In SLO", "Whole", "Failed", "P0 P99", "P0 shed", "P1 shed", "P2 shed", "P3 shed"}
	row(header...)
	fmt.Println(strings.Repeat("|----------:", len(header)) + "|")
	for i, times := range steps {
		step := result.Phase(firstStep + i)
		all := step.Stats()
		cells := []string{
			fmt.Sprintf("%g×", times), fmt.Sprintf("%.0f", all.Offered), fmt.Sprintf("%.0f", all.Goodput), ms(all.P50), ms(all.P99),
			percent(all.Inside), percent(all.Whole), fmt.Sprint(all.Failed), ms(step.Class(lanes.P0).Stats().P99),
		}
		for class := range lanes.Class(lanes.Classes) {
			cells = append(cells, percent(step.Class(class).Stats().Shed))
		}
		row(cells...)
	}
	fmt.Println()
}

func (b *bench) p99() {
	for _, transport := range transports {
		result := b.sweep(rig.Fuseline, transport)
		var worst time.Duration
		for i := range steps {
			worst = max(worst, result.Phase(firstStep+i).Stats().P99)
		}
		b.judge(worst <= load.SLO, fmt.Sprintf("%s, P99 at most 80 ms at every step", transport), "at worst "+ms(worst))
		note("inside the SLO over all steps (aim 99.95%%): %s", percent(result.Phases(firstStep, floodPhase).Stats().Inside))
	}
}

func (b *bench) goodput() {
	capacity := b.capacity(b.setup(fastSeats, fast))
	for _, transport := range transports {
		flood := b.sweep(rig.Fuseline, transport).Phase(floodPhase).Stats()
		b.judgeGoodput(string(transport), flood, capacity)
		b.judge(flood.Whole >= 0.99, fmt.Sprintf("%s, at least 99%% of verdicts have every provider", transport), percent(flood.Whole))
	}
}

func (b *bench) judgeGoodput(label string, s load.Stats, capacity float64) {
	b.judge(capacity > 0 && s.Goodput >= 0.95*capacity, label+", goodput at least 95% of capacity",
		fmt.Sprintf("%.0f of %.0f a second, %s", s.Goodput, capacity, percent(s.Goodput/capacity)))
}

func (b *bench) p0() {
	for _, transport := range transports {
		result := b.sweep(rig.Fuseline, transport)
		all := result.Phases(idlePhase, floodPhase).Class(lanes.P0).Stats()
		idle := result.Phase(idlePhase).After(time.Second).Stats().P99
		flood := result.Phase(floodPhase).Class(lanes.P0).Stats().P99
		b.judge(all.Shed == 0 && all.Failed == 0, fmt.Sprintf("%s, no P0 shed", transport),
			fmt.Sprintf("%s of %d shed, %d failed", percent(all.Shed), all.Scheduled, all.Failed))
		b.judge(idle != load.Never && flood-idle <= 15*time.Millisecond, fmt.Sprintf("%s, P0's P99 at 10× within 15 ms of idle", transport),
			ms(flood)+" against "+ms(idle))
	}
}

func (b *bench) shares() {
	weights := map[lanes.Class]float64{lanes.P2: 3.0 / 20, lanes.P3: 1.0 / 20} // the defaults
	for _, transport := range transports {
		result := b.sweep(rig.Fuseline, transport)
		worstP1, least := 0.0, map[lanes.Class]float64{lanes.P2: 1, lanes.P3: 1}
		for i, times := range steps {
			step := result.Phase(firstStep + i)
			if times <= 5 {
				worstP1 = max(worstP1, step.Class(lanes.P1).Stats().Shed)
			}
			shared := step.Stats().Goodput - step.Class(lanes.P0).Stats().Goodput
			for class := range least {
				least[class] = min(least[class], step.Class(class).Stats().Goodput/shared)
			}
		}
		b.judge(worstP1 < 0.001, fmt.Sprintf("%s, P1 under 0.1%% shed up to 5×", transport), "at worst "+percent(worstP1))
		for _, class := range []lanes.Class{lanes.P2, lanes.P3} {
			b.judge(least[class] >= weights[class], fmt.Sprintf("%s, %s gets its share of %s at every step", transport, className(class), percent(weights[class])),
				"at least "+percent(least[class]))
		}
	}
}

func className(class lanes.Class) string { return strings.ToUpper(class.String()) }

// peers runs over NATS, where the generator takes the least CPU from a service.
func (b *bench) peers() {
	ours := b.sweep(rig.Fuseline, load.NATS)
	theirs := map[string]*load.Result{}
	for _, name := range peer.Names {
		theirs[name] = b.sweep(name, load.NATS)
	}
	for _, name := range peer.Names {
		var quicker, busier []string
		for i, times := range steps {
			us, them := ours.Phase(firstStep+i).Stats(), theirs[name].Phase(firstStep+i).Stats()
			if them.P99 < us.P99 {
				quicker = append(quicker, fmt.Sprintf("%g×", times))
			}
			if them.Goodput*them.Whole > us.Goodput*us.Whole {
				busier = append(busier, fmt.Sprintf("%g×", times))
			}
		}
		note("%s beats Fuseline on P99 at %v, and on whole verdicts a second at %v", name, quicker, busier)
	}
	curve := drawCurve(ours, theirs)
	if b.svg != "" {
		must(os.WriteFile(b.svg, curve, 0o644))
		note("the curve is in %s", b.svg)
	}
}

package main

import (
	"os"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

// noPeer as -peer leaves Fuseline alone.
const noPeer = "none"

func (b *bench) peerCases() (cases []benchCase) {
	services := slices.DeleteFunc(append([]string{rig.Fuseline}, each(b.peerNames, peer.Names...)...), func(name string) bool { return name == noPeer })
	for _, w := range b.eachWorld(slowCarriers, fastCarriers) {
		c, loads := benchCase{label: w.String()}, b.fastLoads()
		sweeps := make([]sharedResult[measurement], len(services))
		for i, service := range services {
			if w.name == slowCarriers {
				sweeps[i], loads = b.slowSweep(w, service), b.slowLoads()
			} else {
				sweeps[i] = b.fastSweep(w, service, each(b.transports, load.NATS)[0])
			}
			c.takes += sweeps[i].takes(b)
		}
		c.run = func() {
			var runs [][]measurement
			for i, sweep := range sweeps {
				b.noteSweep(services[i], sweep.get(b), loads)
				runs = append(runs, sweep.soFar(b))
			}
			if b.svg != "" && w.name == fastCarriers {
				must(os.WriteFile(b.svg, drawCurve(loads, services, runs), 0o644))
				b.note("the curve is in %s", b.svg)
			}
		}
		cases = append(cases, c)
	}
	return cases
}

// noteSweep records a table with a row for each step.
func (b *bench) noteSweep(service string, m measurement, loads []float64) {
	header := []any{"Load", "Sent/s", "Goodput/s", "P50", "P99", "Own P99", "In SLO", "Whole", "Failed", "P0 P99", "P0 shed", "P1 shed", "P2 shed", "P3 shed"}
	row := strings.Repeat("| %9v ", len(header)) + "|"
	b.note("%s", service)
	b.note(row, header...)
	for _, times := range loads {
		step := m.Step(stepName(times))
		all := step.Stats()
		cells := []any{
			stepName(times), int(all.Offered + 0.5), int(all.Goodput + 0.5), ms(all.P50), ms(all.P99), ms(all.OwnP99),
			percent(all.Inside), percent(all.Whole), all.Failed, ms(step.Class(lanes.P0).Stats().P99),
		}
		for class := range lanes.Class(lanes.Classes) {
			cells = append(cells, percent(step.Class(class).Stats().Shed))
		}
		b.note(row, cells...)
	}
}

func className(class lanes.Class) string { return strings.ToUpper(class.String()) }

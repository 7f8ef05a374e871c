package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

var classShares = [lanes.Classes]float64{0.005, 0.12, 0.375, 0.5}

// flows spreads a rate over the classes. Each flow is otherwise like the model.
func flows(rate float64, model load.Flow) (flows []load.Flow) {
	for class, share := range classShares {
		model.Tenant, model.Class, model.Rate = rig.Tenant, lanes.Class(class), rate*share
		flows = append(flows, model)
	}
	return flows
}

// at is the world's traffic at so many times its capacity.
func (w world) at(times float64, d time.Duration) load.Phase {
	return load.Phase{For: d, Flows: flows(times*w.capacity, load.Flow{Countries: w.countries})}
}

// at is the traffic of fast carriers.
func (b *bench) at(times float64, d time.Duration) load.Phase {
	return b.fastWorld(rig.UsualSigma).at(times, d)
}

// warmUp opens connections and lets the service learn its providers' latency.
func (b *bench) warmUp(w world) load.Phase { return w.at(0.5, b.pause(max(w.settle, 2*time.Second))) }

// fastWarmUp is that of fast carriers.
func (b *bench) fastWarmUp() load.Phase { return b.warmUp(b.fastWorld(rig.UsualSigma)) }

// stepAt is a phase that is measured for a length once it has settled. Its name is stepName's.
func (b *bench) stepAt(w world, times float64, settle, length time.Duration) load.Phase {
	phase := w.at(times, b.pause(settle)+b.length(length))
	phase.Name, phase.Settle = stepName(times), b.pause(settle)
	return phase
}

func stepName(times float64) string { return fmt.Sprintf("%g×", times) }

// halfLoad names the step that others are compared with.
const halfLoad = "half load"

// baseline is that step, which is also the warm-up.
func (b *bench) baseline(w world, length time.Duration) load.Phase {
	phase := b.stepAt(w, 0.5, w.settle, length)
	phase.Name = halfLoad
	return phase
}

// lastCalls sends nothing while the slowest calls end, which a mean latency must not miss.
func (b *bench) lastCalls(w world) load.Phase { return load.Phase{For: b.pause(2 * w.tail)} }

// lengthOf is how long the phases and their last verdicts take.
func (w world) lengthOf(phases ...load.Phase) (total time.Duration) {
	for _, p := range phases {
		total += p.For
	}
	if len(phases[len(phases)-1].Flows) > 0 {
		total += w.tail
	}
	return total
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

const (
	nominalCapacity = 750 // a second

	// Each of these pairs of latency and seats gives about that capacity.
	fast, fastSeats = 20 * time.Millisecond, 16
	slow, slowSeats = 140 * time.Millisecond, 108
	ampleSeats      = 256 // Fuseline's default
)

var mix = [lanes.Classes]float64{0.005, 0.12, 0.375, 0.5}

// bench is one run. Scenarios share its dearer measurements.
type bench struct {
	options
	ctx context.Context

	scenario string
	running  *rig.Rig

	sweeps     map[sweepKey]*load.Result
	capacities map[rig.Setup]float64

	met            int
	missed, faults []string
}

func newBench(ctx context.Context, o options) *bench {
	return &bench{options: o, ctx: ctx, sweeps: map[sweepKey]*load.Result{}, capacities: map[rig.Setup]float64{}}
}

// abort ends a scenario from any depth, as t.Fatal ends a test.
type abort struct{ error }

func must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func (b *bench) runScenario(s scenario) {
	b.scenario = s.name
	fmt.Printf("\n## %s: %s\n", s.name, s.about)
	defer func() {
		b.stop()
		switch cause := recover().(type) {
		case nil:
		case abort:
			b.fault(cause.error)
		default:
			panic(cause)
		}
	}()
	s.run(b)
}

func (b *bench) fault(err error) {
	fmt.Println("FAILED ", err)
	b.faults = append(b.faults, b.scenario+": "+err.Error())
}

// judge prints a target with the figure that was measured.
func (b *bench) judge(met bool, target, got string) {
	word := "met"
	switch {
	case b.smoke:
		word = "smoke"
	case met:
		b.met++
	default:
		word = "MISSED"
		b.missed = append(b.missed, b.scenario+": "+target+": "+got)
	}
	fmt.Printf("%-7s %s: %s\n", word, target, got)
}

// note prints a figure that has no target.
func note(format string, args ...any) { fmt.Printf("        "+format+"\n", args...) }

func (b *bench) summarise(took time.Duration) error {
	fmt.Printf("\n%d targets met, %d missed and %d faults, in %s.\n", b.met, len(b.missed), len(b.faults), took.Round(time.Second))
	if problems := slices.Concat(b.missed, b.faults); len(problems) > 0 {
		return errors.New(strings.Join(problems, "\n"))
	}
	return nil
}

// start runs a setup in place of the last one, so that only one uses the CPU.
func (b *bench) start(s rig.Setup) *rig.Rig {
	b.stop()
	r, err := rig.Start(b.ctx, b.binaries, s)
	must(err)
	b.running = r
	return r
}

func (b *bench) stop() {
	if b.running != nil {
		b.running.Stop()
		b.running = nil
	}
}

func (b *bench) generator(r *rig.Rig, transport load.Transport) load.Generator {
	g := load.Generator{Transport: transport, Address: r.NATS, IDs: b.ids, MaxLag: b.maxLag}
	if transport == load.HTTP {
		g.Address = r.HTTP
	}
	return g
}

// tolerateShort lets a scenario show its figures though a load that fell short fails the run.
func (b *bench) tolerateShort(err error) {
	if errors.Is(err, load.ErrShort) {
		b.fault(err)
	} else {
		must(err)
	}
}

// sendOver runs the phases.
func (b *bench) sendOver(transport load.Transport, r *rig.Rig, phases ...load.Phase) *load.Result {
	result, err := b.generator(r, transport).Run(b.ctx, phases...)
	b.tolerateShort(err)
	if !(result.Phases(0, len(phases)-1).Stats().Whole > 0) {
		must(errors.New("no request got a verdict with every provider"))
	}
	return result
}

func (b *bench) send(r *rig.Rig, phases ...load.Phase) *load.Result {
	return b.sendOver(load.NATS, r, phases...)
}

func (b *bench) track(r *rig.Rig, tenant string) *load.Tracker {
	tracker, err := load.NewTracker(r.NATS, tenant, b.maxLag)
	must(err)
	return tracker
}

// count is how many of the numbers' verifications match.
func count(tracker *load.Tracker, phones []string, matches func(load.History) bool) (n int) {
	for _, phone := range phones {
		if matches(tracker.Of(phone)) {
			n++
		}
	}
	return n
}

// await reports whether the condition came true within the limit.
func (b *bench) await(limit time.Duration, condition func() bool) bool {
	for giveUp := time.Now().Add(limit); !condition(); time.Sleep(50 * time.Millisecond) {
		if must(b.ctx.Err()); time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

func (b *bench) rate(times float64) float64 { return times * nominalCapacity * b.scale }

func (b *bench) seats(full int) int { return max(1, int(math.Round(float64(full)*b.scale))) }

// setup is Fuseline with so many seats, before scaling, and such providers.
func (b *bench) setup(seats int, latency time.Duration) rig.Setup {
	return rig.Setup{Seats: b.seats(seats), Providers: rig.Behaviour{Latency: latency}}
}

// at is the usual mix, at so many times capacity.
func (b *bench) at(times float64, d time.Duration) load.Phase { return mixed(b.rate(times), d) }

func mixed(rate float64, d time.Duration) load.Phase {
	phase := load.Phase{For: d}
	for class, share := range mix {
		phase.Flows = append(phase.Flows, load.Flow{Tenant: rig.Tenant, Class: lanes.Class(class), Rate: rate * share})
	}
	return phase
}

// warmUp opens connections and lets the service learn its providers' latency.
func (b *bench) warmUp() load.Phase { return b.at(0.5, min(b.step, 2*time.Second)) }

// capacity is what the seats of a setup allow on this machine: the rate of a
// bare fan-out that keeps every one of them busy.
func (b *bench) capacity(s rig.Setup) float64 {
	if _, known := b.capacities[s]; !known {
		b.capacities[s] = b.bareFanOut(s, 3*s.Seats, b.step/2+4*s.Providers.Latency)
	}
	return b.capacities[s]
}

func (b *bench) bareFanOut(s rig.Setup, inFlight int, d time.Duration) float64 {
	s.Service = rig.Nothing
	fanOut, err := peer.NewFanOut(b.start(s).Config)
	must(err)
	defer b.stop()
	return fanOut.Peak(b.ctx, inFlight, d)
}

func ms(d time.Duration) string {
	if d == load.Never {
		return "–"
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

func percent(share float64) string {
	if math.IsNaN(share) {
		return "–"
	}
	return fmt.Sprintf("%.2f%%", 100*share)
}

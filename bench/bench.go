package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// bench is one invocation. It starts services and sends them load.
type bench struct {
	options
	report
	ctx  context.Context
	step time.Duration // the usual length of one

	run       int // of the case in progress, from 0
	running   *rig.Rig
	numbers   *load.Numbers // for the load on running
	profiling sync.Mutex    // a process takes one profile at a time

	// Cases share their dearer measurements, run by run.
	shared  map[sharedKey]any
	planned map[string]bool
}

func newBench(ctx context.Context, o options) *bench {
	return &bench{options: o, ctx: ctx, step: o.length(8 * time.Second), shared: map[sharedKey]any{}, planned: map[string]bool{}}
}

type sharedKey struct {
	name string
	run  int
}

// sharedResult is a measurement that is made once in each run, for all the cases that need it.
type sharedResult[T any] struct {
	name    string
	length  time.Duration
	measure func() T
}

// takes is the time that it adds to the plan, which is none after the first case.
func (s sharedResult[T]) takes(b *bench) time.Duration {
	if b.planned[s.name] {
		return 0
	}
	b.planned[s.name] = true
	return s.length
}

func (s sharedResult[T]) get(b *bench) T {
	key := sharedKey{s.name, b.run}
	if b.shared[key] == nil {
		b.shared[key] = s.measure()
		b.stop()
	}
	return b.shared[key].(T)
}

// soFar gives its result in each run up to this one.
func (s sharedResult[T]) soFar(b *bench) (results []T) {
	s.get(b)
	for run := range b.run + 1 {
		results = append(results, b.shared[sharedKey{s.name, run}].(T))
	}
	return results
}

// start runs a setup in place of the last one, so that only one uses the CPU.
func (b *bench) start(s rig.Setup) *rig.Rig {
	b.stop()
	r, err := rig.Start(b.ctx, b.binaries, s)
	must(err)
	b.running, b.numbers = r, load.NewNumbers()
	return r
}

func (b *bench) stop() {
	if b.running != nil {
		b.running.Stop()
		b.running = nil
	}
}

func (b *bench) generator(r *rig.Rig, transport load.Transport) load.Generator {
	g := load.Generator{Transport: transport, Address: r.NATS, IDs: b.ids, MaxLag: b.maxLag, Numbers: b.numbers}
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

// measurement is some load as its callers saw it, and as the simulator did.
type measurement struct {
	*load.Result
	calls rig.Calls
}

// callsIn gives the calls that reached a provider during the selected time.
func (m measurement) callsIn(s load.Selection, provider string) rig.Calls {
	return m.calls.Between(s.Span()).To(provider)
}

// sendOver runs the phases.
func (b *bench) sendOver(transport load.Transport, r *rig.Rig, phases ...load.Phase) measurement {
	phases = slices.Clone(phases)
	for i, p := range phases {
		if p.Name != "" && p.Begin == nil {
			phases[i].Begin = func() error { return b.saveProfile(r, p.Name, p.Settle, p.For-p.Settle) }
		}
	}
	result, err := b.generator(r, transport).Run(b.ctx, phases...)
	b.tolerateShort(err)
	if !(result.All().Stats().Whole > 0) {
		must(errors.New("no request got a verdict with every provider"))
	}
	calls, err := r.Calls(b.ctx, result.Began)
	must(err)
	result.SetWaits(waitRuleOf(r).waits(calls))
	return measurement{result, calls}
}

// send uses NATS, where the generator takes the least CPU, unless -transport starts with another.
func (b *bench) send(r *rig.Rig, phases ...load.Phase) measurement {
	return b.sendOver(each(b.transports, load.NATS)[0], r, phases...)
}

var notInFileName = regexp.MustCompile(`[^a-z0-9.]+`)

// saveProfile profiles Fuseline during a step, if -profile asks for that.
func (b *bench) saveProfile(r *rig.Rig, step string, after, length time.Duration) error {
	if b.profile == "" || b.run > 0 || r.Service != rig.Fuseline {
		return nil
	}
	select {
	case <-time.After(after):
	case <-b.ctx.Done():
	}
	b.profiling.Lock()
	defer b.profiling.Unlock()
	name := strings.ToLower(strings.ReplaceAll(b.label+" "+step, "×", "x"))
	path := filepath.Join(b.profile, notInFileName.ReplaceAllString(name, "-")+".prof")
	fmt.Println("        profiling into", path)
	return r.Profile(b.ctx, length-time.Second/2, path) // whole seconds, ending before the next step
}

func (b *bench) metric(r *rig.Rig, prefix string) float64 {
	value, err := r.Metric(b.ctx, prefix)
	must(err)
	return value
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

// Package load sends requests on a schedule that no answer can delay, and
// times each from the moment at which it should have been sent.
package load

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// Key is the API key of a tenant's class.
func Key(tenant string, class lanes.Class) string {
	return fmt.Sprintf("bench-key-of-%s-for-%s", tenant, class)
}

// Flow is a stream of like requests.
type Flow struct {
	Name   string // to select it by, if need be
	Tenant string
	Class  lanes.Class
	Rate   float64 // Poisson arrivals a second
	Burst  int     // sent at once, as the phase begins

	Countries Mix
	Feature   string
	// Providers is how many signals make a verdict whole, if not the usual three.
	Providers int
}

const usualProviders = 3

// Phase is a spell of steady load.
type Phase struct {
	Name string // to select it by, if need be
	For  time.Duration
	// Settle is the first part of For, which Result.Step leaves out.
	Settle time.Duration
	Flows  []Flow
	// Begin, if set, is started with the phase and does not hold it up.
	Begin func() error
}

// outcome is what became of a request.
type outcome uint8

const (
	unsent outcome = iota
	unanswered
	failed
	shed
	thin  // a verdict that lacks a provider
	whole // a verdict with every provider
)

// record holds no pointers, so that millions of them cost the collector nothing.
type record struct {
	due, latency time.Duration
	wait         time.Duration // the part of latency spent waiting for providers
	number       Number
	caller       uint8
	outcome      outcome
	late         bool // it was sent late
	outlasted    bool // a provider took longer than a verdict waits for it
}

// caller is what a flow's requests have in common.
type caller struct {
	flow, tenant, feature string
	class                 lanes.Class
	providers             int
}

func (f Flow) caller() caller {
	return caller{f.Name, f.Tenant, f.Feature, f.Class, cmp.Or(f.Providers, usualProviders)}
}

// schedule lays out every request beforehand, the same on every run.
func schedule(phases []Phase, numbers *Numbers) *Result {
	result := &Result{phases: phases, starts: []time.Duration{0}}
	random := rand.New(rand.NewPCG(1, 2))
	index := map[caller]uint8{}
	add := func(due time.Duration, f Flow) {
		who := f.caller()
		if _, known := index[who]; !known {
			index[who] = uint8(len(result.callers))
			result.callers = append(result.callers, who)
		}
		result.records = append(result.records, record{due: due, caller: index[who], number: numbers.draw(f.Countries)})
	}
	for i, phase := range phases {
		start, total := result.starts[i], 0.0
		result.starts = append(result.starts, start+phase.For)
		for _, f := range phase.Flows {
			total += f.Rate
			for range f.Burst {
				add(start, f)
			}
		}
		for at := random.ExpFloat64() / total; at < phase.For.Seconds(); at += random.ExpFloat64() / total {
			pick := random.Float64() * total
			for _, f := range phase.Flows {
				if pick -= f.Rate; pick < 0 {
					add(start+time.Duration(at*float64(time.Second)), f)
					break
				}
			}
		}
	}
	return result
}

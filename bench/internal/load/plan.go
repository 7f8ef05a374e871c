// Package load sends requests on a schedule that no answer can delay, and
// times each from the moment at which it should have been sent.
package load

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// The countries of the numbers that are asked about.
const (
	Major = "GB"
	Minor = "NG" // a fifth of the requests
)

// Key is the API key of a tenant's class.
func Key(tenant string, class lanes.Class) string {
	return fmt.Sprintf("bench-key-of-%s-for-%s", tenant, class)
}

// Flow is a stream of like requests.
type Flow struct {
	Tenant string
	Class  lanes.Class
	Rate   float64 // Poisson arrivals a second
	Burst  int     // sent at once, as the phase begins
}

// Phase is a spell of steady load.
type Phase struct {
	For   time.Duration
	Flows []Flow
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
	providerMS   uint16 // the slowest provider's, by the verdict
	number       uint16
	caller       uint8
	outcome      outcome
	late         bool
}

const numbers = 10_000

func (r *record) country() string {
	if r.number%5 == 0 {
		return Minor
	}
	return Major
}

var phones = func() (phones [numbers]string) {
	for i := range phones {
		if r := (record{number: uint16(i)}); r.country() == Minor {
			phones[i] = fmt.Sprintf("+234803120%04d", i)
		} else {
			phones[i] = fmt.Sprintf("+44740012%04d", i)
		}
	}
	return phones
}()

// Phone is the nth of the numbers that requests ask about.
func Phone(n int) string { return phones[n%numbers] }

type caller struct {
	tenant string
	class  lanes.Class
}

// schedule lays out every request beforehand, the same on every run.
func schedule(phases []Phase) *Result {
	result := &Result{starts: []time.Duration{0}}
	random := rand.New(rand.NewPCG(1, 2))
	index := map[caller]uint8{}
	add := func(due time.Duration, f Flow) {
		who := caller{f.Tenant, f.Class}
		if _, known := index[who]; !known {
			index[who] = uint8(len(result.callers))
			result.callers = append(result.callers, who)
		}
		result.records = append(result.records, record{due: due, caller: index[who], number: uint16(random.IntN(numbers))})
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

package jobs

import (
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// Gate says how many of the jobs that wait for something may run before they
// are due.
type Gate uint8

const (
	// GateShut lets none run early.
	GateShut Gate = iota
	// GateAjar lets one run each time it is the answer: the least recently written.
	GateAjar
	// GateOpen lets all of them run.
	GateOpen
)

const askGatesEvery = 200 * time.Millisecond

// watchGates applies the gates until ctx ends. Its work grows with the number
// of groups, not of jobs, and it never touches NATS.
func (x *index) watchGates(ctx context.Context, ask func(name string) Gate) {
	for bus.Pause(ctx, askGatesEvery) {
		gates := x.awaitedGates()
		for name := range gates {
			gates[name] = ask(name) // without the lock, so that it may call the runner
		}
		x.applyGates(gates)
	}
}

func (x *index) awaitedGates() map[string]Gate {
	x.mu.Lock()
	defer x.mu.Unlock()
	gates := map[string]Gate{}
	for _, q := range x.queues {
		for key := range q.waiting.groups {
			for name := range key.waitsFor.names() {
				gates[name] = GateShut
			}
		}
	}
	return gates
}

// applyGates lets through only the revisions that exist now. A job that runs and
// then waits for the same open gate has a newer revision, so it runs once for each
// round of watchGates, and not in a tight loop.
func (x *index) applyGates(gates map[string]Gate) {
	x.mu.Lock()
	defer x.mu.Unlock()
	passUpTo := map[*group]uint64{}
	oldest := map[string]*entry{} // for each gate that is ajar
	for _, q := range x.queues {
		for _, g := range q.waiting.groups {
			for name := range g.waitsFor.names() {
				switch e := g.byAge.first(); {
				case gates[name] == GateOpen:
					passUpTo[g] = x.newest
				case gates[name] == GateAjar && (oldest[name] == nil || e.revision < oldest[name].revision):
					oldest[name] = e
				}
			}
		}
	}
	for _, e := range oldest {
		passUpTo[e.group] = max(passUpTo[e.group], e.revision)
	}
	for _, q := range x.queues {
		for _, g := range q.waiting.groups {
			q.waiting.pass(g, passUpTo[g])
		}
		x.dispatch(q)
	}
}

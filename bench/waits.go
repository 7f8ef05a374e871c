package main

import (
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

// reserve is the part of the default deadline that Fuseline keeps for storing
// the verdict, and so does not spend waiting for providers.
const reserve = 100 * time.Millisecond

// waitRule is how long a service's manual says that a verdict waits for
// providers. Applied to the simulator's record of the calls, it gives the part of
// a latency that is not the service's own, with no figure from the service.
type waitRule struct {
	deadline time.Duration
	grace    time.Duration // for HLR, which sees no swap, after the others
}

func waitRuleOf(r *rig.Rig) waitRule {
	feature := r.Config.Features[config.DefaultFeature]
	if r.Service != rig.Fuseline {
		return waitRule{feature.Deadline, feature.Deadline}
	}
	return waitRule{feature.Deadline - reserve, feature.Grace}
}

// wait takes how long each provider took, and also reports whether one took longer than the wait.
func (w waitRule) wait(took map[string]time.Duration) (_ time.Duration, outlasted bool) {
	swaps := max(took[sim.Twilio], took[sim.Vonage], took[sim.CAMARA])
	slowest := max(swaps, took[sim.HLR])
	wait := min(slowest, w.deadline)
	if took[sim.Twilio] > 0 && took[sim.Vonage] > 0 { // with only one, HLR's answer is needed
		wait = min(wait, swaps+w.grace)
	}
	return wait, slowest > wait
}

// waits finds a request's calls by their number and time. Only a provider's work
// counts as outlasting the wait, since its queue is of the service's own making.
func (w waitRule) waits(calls rig.Calls) func(load.Number, time.Time, time.Time) (time.Duration, bool) {
	byNumber := map[load.Number]rig.Calls{}
	for _, call := range calls {
		byNumber[call.Number] = append(byNumber[call.Number], call)
	}
	return func(number load.Number, due, answered time.Time) (time.Duration, bool) {
		took, worked := map[string]time.Duration{}, map[string]time.Duration{}
		for _, call := range byNumber[number].Between(due, answered) {
			if !call.Throttled {
				took[call.Provider()], worked[call.Provider()] = call.Took, call.Worked
			}
		}
		wait, _ := w.wait(took)
		_, outlasted := w.wait(worked)
		return wait, outlasted
	}
}

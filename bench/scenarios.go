package main

import (
	"fmt"
	"slices"
	"time"
)

// scenario is a part of the benchmark that can be run alone.
type scenario struct {
	name, about string
	groups      int
	cases       func(*bench) []benchCase
}

// benchCase is a scenario at one setting. It is run several times, each on a new service.
type benchCase struct {
	label string
	takes time.Duration // about, for one run
	run   func()
}

const (
	inTargets = 1 << iota
	inSmoke

	targetsGroup, allGroup = "targets", "all"
)

var scenarios = []scenario{
	{"slow", "slow carriers at half load, 1.3× and 10×", inTargets | inSmoke, (*bench).slowCases},
	{"follow-ups", "a backlog of follow-ups drains at half load", inTargets | inSmoke, (*bench).followUpCases},
	{"hidden-queue", "ample seats, but the providers queue inside", inTargets | inSmoke, (*bench).hiddenQueueCases},
	{"quota", "a quota that the config gives as rate, at 2× and 10×", inTargets | inSmoke, (*bench).quotaCases},
	{"quota-unset", "a quota that the config does not give", inTargets | inSmoke, (*bench).unsetQuotaCases},
	{"country-quota", "one country's own provider is out of quota", inTargets | inSmoke, (*bench).countryQuotaCases},
	{"country-seats", "one country's own provider is out of seats", inTargets | inSmoke, (*bench).countrySeatsCases},
	{"fast", "fast carriers from 1× to 10×, beside Gradient2", inTargets | inSmoke, (*bench).fastCases},
	{"50x", "50× a capacity that is scaled down to fit the machine", inTargets | inSmoke, (*bench).fiftyCases},
	{"cpu", "10× when the CPU is the limit", inTargets, (*bench).cpuCases},
	{"peak", "peak throughput against the bare fan-out, and what an id costs", inTargets | inSmoke, (*bench).peakCases},
	{"peers", "the peers on fast and on slow carriers; draws the curve", inSmoke, (*bench).peerCases},

	{"step", "from 0.5× to 10× and back, and a cold start at 10×", 0, single((*bench).stepAndColdStart, 2.25)},
	{"slow-providers", "140 ms providers, a slow tail, and a jump in latency", 0, single((*bench).slowProviders, 4.5)},
	{"tenants", "one tenant floods its class", 0, single((*bench).tenants, 1.25)},
	{"hang", "a provider hangs, in one country or all", 0, single((*bench).hang, 3.5)},
	{"burst", "100 requests at once on a quiet service", 0, single((*bench).burst, 0.5)},
	{"sync", "the cost of nats.sync: always", 0, single((*bench).syncAlways, 2)},
	{"replicas", "the cost of three replicas", 0, single((*bench).replicas, 3)},
	{"fusers", "capacity against the number of fusers", 0, single((*bench).fusers, 2.5)},
	{"delivery", "webhooks at capacity, and revocations at 10×", 0, single((*bench).delivery, 3.25)},
	{"transitions", "how soon a breaker transition reaches every fuser", 0, single((*bench).transitions, 1.25)},
	{"all-open", "a verdict with every breaker open", 0, single((*bench).allOpen, 0.5)},
	{"swaps", "swaps that only one slow carrier sees, at half load", inSmoke, (*bench).swapCases},
	{"rechecks", "how soon the verdicts that an outage left are rechecked", inSmoke, single((*bench).rechecks, 4)},
	{"stored", "memory, disk, P99 and restart time with millions of verdicts in history", inSmoke, single((*bench).stored, 35)},
	{"backtest", "time and memory of a back-test over the archives of \"stored\"", inSmoke, single((*bench).backtest, 75)},
	{"history-rule", "the P99 that a rule on history adds, with millions of verdicts", inSmoke, single((*bench).historyRule, 8.5)},
	{"stages", "what stages save of the demo's bill, and which swaps they miss", inSmoke, (*bench).stageCases},
	{"memory", "memory over a long flood", 0, func(b *bench) []benchCase { return []benchCase{{"", b.soak, b.memory}} }},
}

// single is a scenario of one case, which takes about so many usual steps.
func single(run func(*bench), steps float64) func(*bench) []benchCase {
	return func(b *bench) []benchCase {
		return []benchCase{{"", time.Duration(steps * float64(b.step)), func() { run(b) }}}
	}
}

func choose(names []string, smoke bool) (chosen []scenario, err error) {
	in := func(group int) []scenario {
		return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return s.groups&group == 0 })
	}
	if len(names) == 0 && smoke {
		return in(inSmoke), nil
	}
	for _, name := range each(names, targetsGroup) {
		switch i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name }); {
		case name == targetsGroup:
			chosen = append(chosen, in(inTargets)...)
		case name == allGroup:
			chosen = append(chosen, scenarios...)
		case i >= 0:
			chosen = append(chosen, scenarios[i])
		default:
			return nil, fmt.Errorf("no scenario is named %q; -h lists them", name)
		}
	}
	return chosen, nil
}

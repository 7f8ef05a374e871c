package verification_test

import (
	"math/rand/v2"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// dice makes every choice in a world.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(1+d.Int64N(int64(limit/ms))) * ms
}

// moment is most often early in a life, when most goes on.
func (d dice) moment() time.Duration {
	return d.upTo(pick(d, 3*time.Second, 6*time.Second, 10*time.Second, 40*time.Second, 5*time.Minute, 80*time.Minute))
}

func generate(seed uint64) *world {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := &world{
		plan: d.plan(), deadline: pick(d, 2*time.Second, 2*time.Second, 400*ms, 8*time.Second),
		storeDelay: pick(d, 0, ms, 20*ms), secondRunAt: never, retentionAt: never,
		holdsFull: d.oneIn(25), followUpsFull: d.oneIn(25),
	}
	// Waiting can put the second out of sight, and the third is no swap.
	w.swapAge = pick(d, time.Hour, time.Hour, w.plan.SwapWindow-8*time.Second, w.plan.SwapWindow+5*time.Hour)

	for _, name := range []string{"a", "b", "c", "d"}[:pick(d, 1, 2, 2, 3, 3, 3, 4)] {
		w.providers = append(w.providers, d.provider(name, w))
	}
	if n := len(w.providers); n > 1 && d.oneIn(3) {
		fallback := w.providers[n-1]
		w.providers[0].fallback, w.providers[d.IntN(n-1)].fallback = fallback, fallback
		if !d.oneIn(3) {
			fallback.weight, fallback.zeroForCarrier = 0, false
		}
	}

	if d.oneIn(5) {
		w.laneDelay = d.upTo(pick(d, w.deadline, 4*time.Second, 10*time.Minute))
	}
	if d.oneIn(8) {
		w.secondRunAt = w.laneDelay + d.upTo(pick(d, w.deadline, callTimeout))
	}
	if d.oneIn(10) {
		w.retentionAt = d.moment()
	}
	for range pick(d, 0, 0, 0, 1, 1, 3) {
		f := fault{at: w.laneDelay + pick(d, 0, d.moment()), skip: d.IntN(12)}
		if d.oneIn(3) {
			f.before, f.skip = pick(d, "hold", "verdict", "announce", "revoke", "follow-up", "report", "done"), d.IntN(2)
			f.stall = pick(d, 0, d.upTo(10*time.Second))
		}
		w.faults = append(w.faults, f)
	}
	for range pick(d, 0, 0, 1, 3) {
		w.settlements = append(w.settlements, settlement{
			at: w.laneDelay + d.moment(), decision: pick(d, fusion.Allow, fusion.Allow, fusion.Deny), seen: pick(d, 0, 0, 1, 2),
		})
	}
	if d.oneIn(5) {
		d.addRules(w)
	}
	if d.oneIn(4) {
		d.addStages(w)
	}
	for range pick(d, 0, 0, 0, 1, 1, 3) {
		w.manualRechecks = append(w.manualRechecks, w.laneDelay+d.moment())
	}
	return w
}

func (d dice) plan() verification.Plan {
	veto := func() fusion.Decision { return pick(d, fusion.Deny, fusion.Deny, fusion.Hold, fusion.StepUp) }
	plan := verification.Plan{
		Policy: fusion.Policy{
			Posture:      pick(d, fusion.PostureOpen, fusion.PostureStepUp, fusion.PostureClosed),
			OnNoCoverage: pick(d, fusion.StepUp, fusion.StepUp, fusion.Allow, fusion.Hold, fusion.Deny),
			Veto:         map[fusion.Facts]fusion.Decision{fusion.SIMSwap: veto(), fusion.InvalidNumber: fusion.Deny},
			Require:      pick(d, 0, 0, 0, fusion.SIMSwap, fusion.SIMSwap, fusion.VoIP),
			RequireAll:   pick(d, 0, 0, 0, 0, 0, fusion.SIMSwap, fusion.SIMSwap, fusion.CallForwarding),
			Penalties:    penalties, MinProviders: pick(d, 1, 2), MinTrust: pick(d, 0.6, 0.6, 0.2),
		},
		SwapWindow: pick(d, day, day, day, 4*time.Hour, 3*day), Grace: pick(d, 500*ms, 100*ms), GraceCutsAll: d.oneIn(4),
		HoldFor: pick(d, 3*time.Second, time.Minute, time.Minute, 10*time.Minute, 10*time.Minute, 150*time.Minute),
		Revoke:  d.oneIn(2),
	}
	if d.oneIn(2) {
		plan.Policy.Veto[fusion.CallForwarding] = veto()
	}
	if d.oneIn(2) {
		plan.FollowUp = new(pick(d, 0, 5*time.Second, time.Minute, 10*time.Minute))
	}
	if d.oneIn(4) {
		plan.ReuseFor, plan.MaxStale = pick(d, 0, 5*time.Minute), pick(d, 0, time.Hour, time.Hour)
	}
	return plan
}

var penalties = map[fusion.Facts]float64{fusion.CallForwarding: 0.6, fusion.VoIP: 0.5}

func (d dice) provider(name string, w *world) *provider {
	const basic = fusion.InvalidNumber | fusion.VoIP
	p := &provider{
		name: name, weight: pick(d, 0.4, 0.35, 0.25), zeroForCarrier: d.oneIn(10), namesCarrier: !d.oneIn(3),
		sees:  pick(d, basic, fusion.SIMSwap, basic|fusion.SIMSwap, basic|fusion.SIMSwap|fusion.CallForwarding, basic|fusion.CallForwarding),
		swaps: pick(d, dated, dated, anyWindow, upToADay, lastDay), reloadAt: never,
	}
	for fact, odds := range [...]int{fusion.SIMSwap: 4, fusion.InvalidNumber: 60, fusion.CallForwarding: 6, fusion.VoIP: 20} {
		if odds > 0 && d.oneIn(odds) {
			p.bad |= fusion.Facts(fact) & p.sees
		}
	}

	var from time.Duration
	for range pick(d, 0, 0, 0, 1, 1, 2, 4) {
		p.spells = append(p.spells, d.spell(from))
		from += d.moment()
	}
	if from == 0 || !d.oneIn(4) {
		p.spells = append(p.spells, spell{from: from, behaviour: answers, latency: d.upTo(pick(d, w.deadline/2, w.deadline/2, 4900*ms))})
	}

	if w.plan.ReuseFor+w.plan.MaxStale > 0 {
		from = -d.upTo(pick(d, 4*time.Minute, 50*time.Minute))
		for range d.IntN(3) {
			p.cached = append(p.cached, spell{from: from, behaviour: pick(d, answers, answers, fails, noData), part: d.part()})
			from /= 2
		}
	}
	if d.oneIn(15) {
		p.reloadAt, p.newName = d.moment(), pick(d, "", name+"2")
	}
	return p
}

func (d dice) spell(from time.Duration) spell {
	s := spell{from: from, latency: d.upTo(pick(d, 200*ms, time.Second, 6*time.Second))}
	s.behaviour = pick(d, answers, answers, noData, fails, fails, fails, unreachable, throttles, refuses, rejects, breakerOpen, breakerOpen, probeFails)
	switch s.behaviour {
	case answers:
		s.seatWait = pick(d, 0, d.upTo(3*time.Second), never)
	case noData, fails, throttles, refuses, rejects:
		s.part = pick(d, 0, d.part())
	default:
	}
	return s
}

func (d dice) part() fusion.Facts {
	return pick(d, fusion.SIMSwap, fusion.SIMSwap, fusion.CallForwarding, fusion.VoIP)
}

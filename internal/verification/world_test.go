package verification_test

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// Times in these tests are durations since the request was received.
var received = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

const (
	ms          = time.Millisecond
	day         = 24 * time.Hour
	never       = 1000 * day
	callTimeout = 5 * time.Second
	carrierCode = "26201"
)

// world is all that happens to one verification from outside. It is fixed before
// the life begins, so the oracle can ask what a provider would have said.
type world struct {
	// plan lacks its Providers, which come from providers.
	plan      verification.Plan
	deadline  time.Duration
	providers []*provider
	// swapAge is how long before the request the SIM changed, for providers that know of it.
	swapAge time.Duration
	request request

	laneDelay time.Duration
	// storeDelay is how long each write takes.
	storeDelay time.Duration
	// secondRunAt is when the order is delivered again although its first run goes on.
	secondRunAt time.Duration
	// retentionAt is when the stream drops the verdict.
	retentionAt              time.Duration
	holdsFull, followUpsFull bool
	faults                   []fault
	settlements              []settlement
	// manualRechecks are when an operator has the providers asked.
	manualRechecks []time.Duration
}

// fault crashes a run, or stalls it, before one of its steps: the one after skip
// others that come at or after the time and, if it is set, have the name.
type fault struct {
	at     time.Duration
	before string
	skip   int
	stall  time.Duration
}

// settlement is an operator's. With seen it names the revision that they saw.
type settlement struct {
	at       time.Duration
	decision fusion.Decision
	seen     int
}

type provider struct {
	name     string
	weight   float64
	fallback *provider
	stage    int
	// zeroForCarrier gives it weight 0 for the number's carrier.
	zeroForCarrier bool
	namesCarrier   bool
	// sees are the facts that it is asked about, and bad those that it finds bad.
	sees, bad fusion.Facts
	swaps     swapStyle
	// spells say how it behaves, each from its time on. The first begins at 0.
	spells []spell
	// cached are its answers to earlier requests, oldest first, each at a time below 0.
	cached []spell
	// At reloadAt it leaves the config, and comes back under newName if that is set.
	reloadAt time.Duration
	newName  string
}

// swapStyle is how a provider speaks of swaps.
type swapStyle string

const (
	dated     swapStyle = "dated"      // the date of the last change
	anyWindow swapStyle = "any-window" // yes or no, for the window that it is asked about
	upToADay  swapStyle = "up-to-24h"  // the same, but it rejects a window of over 24 hours
	lastDay   swapStyle = "last-24h"   // yes or no for 24 hours, whatever it is asked
)

type spell struct {
	from      time.Duration
	behaviour behaviour
	// part are the only facts that the behaviour affects. With none it affects the whole call.
	part              fusion.Facts
	seatWait, latency time.Duration
}

type behaviour string

const (
	answers     behaviour = "answers"
	noData      behaviour = "no-data"
	fails       behaviour = "fails"
	unreachable behaviour = "unreachable"
	throttles   behaviour = "throttles"
	refuses     behaviour = "refuses" // a package that the account lacks
	rejects     behaviour = "rejects" // a bad request
	breakerOpen behaviour = "breaker-open"
	// probeFails is an open breaker that lets a probe through now and then.
	probeFails behaviour = "probe-fails"
)

var reasons = map[behaviour]verification.Reason{
	noData: verification.ReasonNoData, fails: verification.ReasonUnavailable, unreachable: verification.ReasonUnavailable,
	throttles: "throttled", refuses: verification.ReasonAccount, rejects: verification.ReasonBadRequest,
	breakerOpen: "breaker_open", probeFails: verification.ReasonUnavailable,
}

func (w *world) watched() fusion.Facts { return w.plan.Policy.Vetoes() &^ fusion.InvalidNumber }

func (w *world) followUp() time.Duration {
	if w.plan.FollowUp == nil {
		return time.Hour
	}
	return *w.plan.FollowUp
}

// named finds a provider by its old name or its new one.
func (w *world) named(name string) *provider {
	for _, p := range w.providers {
		if name == p.name || name == p.newName {
			return p
		}
	}
	return nil
}

// weighted gives the providers that the config has a request ask at this time.
func (w *world) weighted(at time.Duration) (all []verification.Weighted) {
	for _, p := range w.providers {
		if p.weight == 0 || p.nameAt(at) == "" {
			continue
		}
		weighted := verification.Weighted{Name: p.nameAt(at), Weight: p.weight, Stage: w.stagesBefore(p.stage, at)}
		if p.zeroForCarrier {
			weighted.Carriers = zeroWeight
		}
		if p.fallback != nil {
			weighted.Fallback = p.fallback.nameAt(at)
		}
		all = append(all, weighted)
	}
	return all
}

var zeroWeight = map[string]float64{carrierCode: 0}

// nameAt is empty once the provider has been removed.
func (p *provider) nameAt(at time.Duration) string {
	if at >= p.reloadAt {
		return p.newName
	}
	return p.name
}

func (p *provider) spellAt(at time.Duration) spell {
	i := len(p.spells) - 1
	for i > 0 && p.spells[i].from > at {
		i--
	}
	return p.spells[i]
}

// response is how a call ends, in the machine's terms and in the oracle's.
type response struct {
	event verification.LookupEnded
	takes time.Duration
	// known are the facts that it settles, bad those of them that are bad, and heard
	// those that it settles or truly has no data on.
	known, bad, heard fusion.Facts
	// tooShort is set if it found no swap, but did not look far enough back.
	tooShort bool
	// outage and refused are the facts that it left unknown for that reason. A rejection is a refusal.
	outage, refused fusion.Facts
}

// respond gives what p says in a spell, to a call that begins at a time and asks
// about a window. A swap matters if it came after since.
func (w *world) respond(p *provider, s spell, at, window, since time.Duration) response {
	r := response{takes: s.latency, event: verification.LookupEnded{Reached: s.behaviour != unreachable}}
	if s.latency >= callTimeout {
		r.takes, r.outage, r.event.Reason = callTimeout, p.sees, verification.ReasonTimeout
		return r
	}
	var lost, rejected fusion.Facts
	if s.behaviour != answers {
		if lost = p.sees; s.part != 0 {
			lost &= s.part
		}
	}
	if s.behaviour == rejects {
		rejected = lost
	}
	if (p.sees &^ lost).Has(fusion.SIMSwap) && p.swaps == upToADay && window > day {
		r.event.WindowTooLong = true
		rejected |= fusion.SIMSwap
	}
	said := p.sees &^ lost &^ rejected

	a := &verification.Answer{Asked: p.sees, SwapWindow: window, AskedAt: received.Add(at), Latency: s.latency, Rejected: rejected}
	a.Facts = fusion.Answer{Known: said &^ fusion.SIMSwap, Bad: said & p.bad &^ fusion.SIMSwap}
	r.known, r.bad = a.Facts.Known, a.Facts.Bad
	if said.Has(fusion.SIMSwap) {
		a.Swap = w.swap(p, &r, at, window, since)
	}
	r.heard, r.refused = r.known, rejected
	if r.event.WindowTooLong && window != w.plan.SwapWindow { // a shorter one may do
		r.refused &^= fusion.SIMSwap
	}
	switch s.behaviour {
	case answers, rejects:
	case noData:
		r.heard |= lost
	case refuses:
		a.Missing, r.refused, r.event.Narrow = lost, r.refused|lost, true
	default:
		a.Missing, r.outage = lost, lost
	}

	// From here on it is put as the adapters put it.
	switch {
	case a.Missing != 0:
		r.event.Reason = reasons[s.behaviour]
	case rejected != 0:
		r.event.Reason = verification.ReasonBadRequest
	}
	_, swapKnown := a.Swap.Within(a.AskedAt, window)
	switch {
	case swapKnown || !a.Facts.Empty():
		r.event.Answer, r.event.Narrow = a, false
		if p.namesCarrier {
			a.Carrier = carrierCode
		}
	case r.event.Reason == "":
		a.Facts, r.known = fusion.Answer{}, 0
		r.event.Answer, r.event.Reason = a, verification.ReasonNoData
	default:
		r.known, r.heard = 0, 0
		if r.outage != 0 {
			r.outage = p.sees
		}
		if s.behaviour == throttles {
			r.event.RetryAt = a.AskedAt.Add(s.latency + 3*time.Second)
		}
	}
	return r
}

// swap gives what p says of the SIM, and notes in r what that is worth.
func (w *world) swap(p *provider, r *response, at, window, since time.Duration) (said fusion.Swap) {
	changed := -300 * day
	if p.bad.Has(fusion.SIMSwap) {
		changed = -w.swapAge
	}
	if p.swaps == lastDay {
		window = day
	}
	switch {
	case p.swaps == dated:
		said.At = received.Add(changed)
	case changed >= at-window:
		said = fusion.Swap{Swapped: true, Period: window}
	default:
		said = fusion.Swap{Clean: true, Period: window}
		if r.tooShort = at-window > since; r.tooShort {
			return said
		}
	}
	r.known |= fusion.SIMSwap
	if said.Swapped || p.swaps == dated && changed >= since {
		r.bad |= fusion.SIMSwap
	}
	return said
}

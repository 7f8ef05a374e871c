package verification_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// This file has the oracle's checks of when jobs make calls, and how many.

const (
	firstPause   = 2 * time.Second
	longestPause = 15 * time.Minute
)

// undisturbed is set if no crash or second run could make a call be repeated.
func (o *oracle) undisturbed() bool { return o.crashes == 0 && o.secondRunAt == never }

func (o *oracle) jobsAskOnceBreakersClose() error {
	if !o.undisturbed() || o.stalls+o.followUpsRefused > 0 {
		return nil
	}
	for _, p := range o.providers {
		// The plain case: the breaker was open from the start, and nothing else can speak for the provider.
		if len(p.spells) < 2 || p.spells[0].behaviour != breakerOpen || p.spells[1].behaviour != answers || p.weight == 0 || p.stage > 0 || o.skipped(p) ||
			p.fallback != nil || len(p.cached) > 0 || p.reloadAt != never || !p.sees.Has(o.watched()) {
			continue
		}
		// Another provider's call may hold the job up, twice.
		closes := p.spells[1].from
		by := closes + 3*(verification.SeatWait+callTimeout)
		if closes < o.first.made.at || by > o.first.made.at+o.followUp() || o.last.decision() == fusion.Deny && o.last.made.at < by ||
			len(p.spells) > 2 && p.spells[2].from < by {
			continue
		}
		o.count("breaker that closes on a job", true)
		if !slices.ContainsFunc(o.calls, func(c *call) bool { return c.provider == p && c.asked.at >= closes && c.asked.at <= by }) {
			return fmt.Errorf("%s is back at %v, and is not asked by %v", p.name, closes, by)
		}
	}
	return nil
}

// names has a renamed provider twice. Nothing says that it is the same, so its limits start afresh.
func (o *oracle) names() (names []string) {
	for _, p := range o.providers {
		if names = append(names, p.name); p.newName != "" {
			names = append(names, p.newName)
		}
	}
	return names
}

func (o *oracle) followUpsKeepTheirLimits() error {
	if !o.undisturbed() {
		return nil
	}
	// A settlement drops what the calls that it overtook had learned, bad news apart.
	// It also has a running hold run again, which can store its follow-up a second time.
	settled := slices.ContainsFunc(o.stored, func(r *revision) bool { return r.run == nil })
	for _, name := range o.names() {
		var previous *call
		calls, afterRefusal, refused := 0, 0, false
		for _, c := range o.calls {
			if c.name != name || c.run == nil {
				continue
			}
			if c.run.job == nil || c.run.job.hold {
				// A recheck, or the request itself. Any follow-up starts afresh after it.
				calls, afterRefusal, previous = 0, 0, nil
				refused = c.run.job == nil && c.refused.Has(o.watched()) && !settled
				continue
			}
			if err := o.mayFollowUp(c); err != nil {
				return err
			}
			// The limits start afresh after a hold, and for one that takes over from a removed provider.
			if previous != nil && previous.run.job != c.run.job && (previous.run.after != c.run.after || settled) || slices.ContainsFunc(o.providers, func(p *provider) bool {
				return p.reloadAt <= c.run.started.at && (previous == nil || p.reloadAt > previous.run.started.at)
			}) {
				calls, afterRefusal, previous, refused = 0, 0, nil, false
			}
			if !c.event.Reached || c.event.WindowTooLong && c.window != o.plan.SwapWindow {
				continue
			}
			if calls++; refused {
				afterRefusal++
			}
			o.count("third call of a follow-up", calls == 3)
			o.count("follow-up after a refusal", refused)
			o.count("follow-up that cannot look so far back", c.window == o.plan.SwapWindow && c.provider.swaps == upToADay)
			switch lastTry := c.asked.at >= o.first.made.at+o.followUp(); {
			case calls > 3 || afterRefusal > 1:
				return fmt.Errorf("%s gets %d calls, %d of them after a refusal", name, calls, afterRefusal)
			case previous != nil && !lastTry && c.asked.at-previous.ended.at < firstPause<<(calls-1):
				return fmt.Errorf("%s gets call %d after a pause of %v", name, calls, c.asked.at-previous.ended.at)
			}
			previous, refused = c, refused || c.refused.Has(o.watched())
		}
	}
	return nil
}

// mayFollowUp checks that a follow-up has a reason to make a call.
func (o *oracle) mayFollowUp(c *call) error {
	after := c.run.after
	switch {
	case after.decision() == fusion.Deny:
		return fmt.Errorf("%s is asked after a denial", c.name)
	case c.asked.at > after.made.at+o.followUp()+time.Minute || o.followUp() == 0:
		return fmt.Errorf("%s is asked at %v, after follow_up", c.name, c.asked.at)
	case c.provider.weight == 0 || o.reloadedBy(c.asked):
		return nil // it may stand in for another
	case o.hasHeard(c.run, c.provider, c.asked) || after == o.first && o.hasHeard(o.first.run, c.provider, c.asked):
		return fmt.Errorf("%s is asked at %v, though it was heard", c.name, c.asked.at)
	}
	return nil
}

func (o *oracle) rechecksKeepTheirLimits() error {
	if !o.undisturbed() {
		return nil
	}
	// Each change in the world can call for one more round of calls.
	changes := len(o.stored) + len(o.manualRechecks)
	for _, p := range o.providers {
		changes += len(p.spells) - 1
		if p.reloadAt != never {
			changes++
		}
	}
	outage := slices.ContainsFunc(o.calls, func(c *call) bool { return c.run != nil && c.outage != 0 })
	for _, name := range o.names() {
		calls, refusals, last := 0, 0, time.Duration(0)
		for _, c := range o.calls {
			if c.name == name && c.run != nil && c.run.job != nil && c.run.job.hold && !c.run.manual && c.event.Reached && !c.event.Probe {
				calls, last = calls+1, c.asked.at
				if c.refused != 0 {
					refusals++
				}
			}
		}
		o.count("recheck at the longest pause", calls > 11)
		o.count("recheck after a refusal", refusals > 0)
		if allowed := changes + callsBy(last, firstPause, 2, longestPause); calls > allowed {
			return fmt.Errorf("%s gets %d calls by %v, where doubling pauses allow %d", name, calls, last, allowed)
		}
		// An outage beside it may have it asked with the rest.
		if allowed := changes + callsBy(last, 30*time.Second, 3, time.Hour); refusals > allowed && !outage {
			return fmt.Errorf("%s gets %d calls by %v that it refuses", name, refusals, last)
		}
	}
	return nil
}

// callsBy counts a first call and those that follow it by a time, with pauses that grow by a factor.
func callsBy(last, pause time.Duration, factor int, longest time.Duration) (calls int) {
	for at := time.Duration(0); at <= last; at, pause = at+pause, min(time.Duration(factor)*pause, longest) {
		calls++
	}
	return calls
}

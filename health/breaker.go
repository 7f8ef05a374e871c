package health

import "time"

// breaker is the state of one key.
//
// Invariants: only a half-open breaker has a lease or probes; a transition
// empties the window, the streak and the lease.
type breaker struct {
	Last   Transition `json:"last"`
	Window window     `json:"window,omitempty"`
	// Streak counts the failures in a row, the first of them at StreakSince.
	// Those of background calls are only in Failing.
	Streak      int            `json:"streak,omitempty"`
	StreakSince time.Time      `json:"streak_since,omitzero"`
	Failing     failingNumbers `json:"failing,omitzero"`
	// Cooldown is the length of the last cooldown, which the next may double.
	Cooldown    time.Duration `json:"cooldown,omitempty"`
	Lease       uint64        `json:"lease,omitempty"`
	LeasedUntil time.Time     `json:"leased_until,omitzero"`
	Successes   int           `json:"successes,omitempty"`
	// SlowProbe is set once a half-open breaker has tolerated a slow probe.
	SlowProbe bool `json:"slow_probe,omitempty"`
}

// due is when time alone next changes the breaker, or zero.
func (b *breaker) due() time.Time {
	if b.Lease != 0 {
		return b.LeasedUntil
	}
	return b.Last.RetryAt()
}

func (b *breaker) count(now time.Time, rules Rules, o Outcome) {
	b.Window.add(now, rules, o)
	b.countStreak(now, rules, o)
}

// tripped gives the first rule that opens a closed breaker once o is counted, or "".
func (b *breaker) tripped(now time.Time, rules Rules, version int, o Outcome) Cause {
	all, counted := b.Window.totals()
	slow := tooSlow
	if version == 0 {
		counted, slow = all, sampleTooSlow
	}
	enough := counted.calls >= rules.MinCalls
	switch {
	case enough && float64(counted.failures)/float64(counted.calls) > rules.FailureRate:
		return CauseFailureRate
	case enough && slow(counted.slow, counted.calls):
		return CauseSlow
	case b.streakTripped(now, rules, o):
		return CauseStreak
	default:
		return ""
	}
}

func (b *breaker) nextCooldown(now time.Time, rules Rules) time.Duration {
	if b.Last.To == Closed && now.Sub(b.Last.At) >= rules.MaxCooldown {
		return rules.Cooldown
	}
	return max(rules.Cooldown, min(2*b.Cooldown, rules.MaxCooldown))
}

// Observe takes in the outcome of one call.
func (m *Machine) Observe(o Outcome) {
	rules := m.settings.For(o.Provider)
	if rules.Window <= 0 {
		return // no settings yet
	}
	o.Background = o.Background && m.settings.Version > 0
	country, whole := o, o
	switch {
	case o.Result == AccountFault && !o.OwnCredentials:
		country.Result = Inconclusive
	case o.Result == AccountFault || o.Result == Failed:
		whole.Result = Inconclusive
	}
	if whole.Result == AccountFault || o.Lease != 0 {
		// One slow country says nothing about the account.
		wholeRules := rules
		wholeRules.SlowP95 = 0
		m.judge(m.breaker(o.Whole()), wholeRules, whole, o.WholeGeneration)
	}
	if o.Country != AllCountries {
		m.judge(m.breaker(o.Key), rules, country, o.Generation)
	}
}

func (m *Machine) judge(b *breaker, rules Rules, o Outcome, generation uint64) {
	if o.Lease != 0 && o.Lease == b.Lease {
		m.judgeProbe(b, rules, o)
		return
	}
	if b.Last.To != Closed || generation < b.Last.Generation || o.Result == Inconclusive {
		return
	}
	switch {
	case o.Result == AccountFault:
		b.count(m.now, rules, o)
		m.open(b, rules, CauseAccount, o)
	case b.Last.Country != AllCountries:
		b.count(m.now, rules, o)
		if cause := b.tripped(m.now, rules, m.settings.Version, o); cause != "" {
			m.open(b, rules, cause, o)
		}
	}
}

func (m *Machine) judgeProbe(b *breaker, rules Rules, o Outcome) {
	if o.Result == Inconclusive {
		m.endLease(b, m.now, ProbeInconclusive, o)
		return
	}
	b.count(m.now, rules, o)
	if o.Result == Good && !rules.slow(o.Latency) {
		b.Successes++
		m.endLease(b, m.now, ProbeGood, o)
		if b.Successes >= rules.SuccessThreshold {
			m.move(b, b.continuing(m.now, Closed, CauseRecovered))
		}
		return
	}
	result := ProbeFailed
	if o.Result == Good {
		result, o.Detail = ProbeSlow, "answered in "+o.Latency.Round(time.Millisecond).String()
	}
	b.Successes = 0
	m.endLease(b, m.now, result, o)
	// Up to one in twenty of a healthy provider's answers is slow, so the first
	// proves nothing, unless slowness is what opened the breaker.
	if result == ProbeSlow && m.settings.Version > 0 && b.Last.Origin != CauseSlow && !b.SlowProbe {
		b.SlowProbe = true
		return
	}
	m.open(b, rules, CauseProbeFailed, o)
}

func (m *Machine) endLease(b *breaker, at time.Time, result ProbeResult, o Outcome) {
	m.probes = append(m.probes, Probe{
		Key: b.Last.Key, Lease: b.Lease, At: at, Result: result, Latency: o.Latency,
		Successes: b.Successes, Needed: m.settings.For(b.Last.Provider).SuccessThreshold,
		Drill: b.Last.Drill || o.Drill, Detail: o.Detail,
	})
	b.Lease, b.LeasedUntil = 0, time.Time{}
	m.schedule()
}

func (m *Machine) open(b *breaker, rules Rules, cause Cause, o Outcome) {
	m.move(b, Transition{
		At: m.now, To: Open, Cause: cause, Cooldown: b.nextCooldown(m.now, rules),
		Account: o.Result == AccountFault, Drill: o.Drill, Detail: o.Detail,
	})
}

// continuing starts a transition within the same outage as the last one, so it
// keeps the account flag, the drill flag and the detail.
func (b *breaker) continuing(at time.Time, to State, cause Cause) Transition {
	return Transition{At: at, To: to, Cause: cause, Account: b.Last.Account, Drill: b.Last.Drill, Detail: b.Last.Detail}
}

// move completes t and makes it the breaker's state.
func (m *Machine) move(b *breaker, t Transition) {
	t.Key, t.Generation, t.Seq = b.Last.Key, b.Last.Generation+1, m.seq
	t.From, t.Origin = b.Last.To, b.Last.Origin
	if t.From == Closed {
		t.Origin = t.Cause
	}
	b.Window.expire(m.now, m.settings.For(t.Provider).Window)
	t.Figures, t.Active = b.Window.figures(), m.active()
	m.enter(b, t)
	m.transitions = append(m.transitions, t)
}

func (m *Machine) enter(b *breaker, t Transition) {
	*b = breaker{Last: t, Cooldown: b.Cooldown}
	if t.To == Open {
		b.Cooldown = t.Cooldown
	}
	m.schedule()
}

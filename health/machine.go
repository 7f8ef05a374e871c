package health

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// loadLasts is how long a source's count of active verifications is believed.
const loadLasts = 5 * time.Second

// Machine holds every breaker. The zero value is ready, and judges no call
// until it is configured.
type Machine struct {
	seq      uint64
	now      time.Time
	settings Settings
	breakers map[Key]*breaker
	loads    map[string]load
	due      time.Time // the earliest of the breakers', or zero

	probes      []Probe
	transitions []Transition
}

type load struct {
	Active int       `json:"active"`
	At     time.Time `json:"at"`
}

// Advance begins the entry seq, stored at the given time. The machine's time
// is the running maximum of these. Cooldowns and leases that have run out end
// here, dated when they ran out.
func (m *Machine) Advance(seq uint64, at time.Time) {
	m.seq = seq
	if at.After(m.now) {
		m.now = at.UTC()
	}
	if m.due.IsZero() || m.due.After(m.now) {
		return
	}
	var ended []*breaker
	for _, b := range m.breakers {
		if due := b.due(); !due.IsZero() && !due.After(m.now) {
			ended = append(ended, b)
		}
	}
	slices.SortFunc(ended, func(a, b *breaker) int {
		return cmp.Or(a.due().Compare(b.due()), a.Last.Compare(b.Last.Key))
	})
	for _, b := range ended {
		if b.Lease != 0 {
			// The prober died, which is no fault of the provider's.
			m.endLease(b, b.due(), ProbeExpired, Outcome{})
		} else {
			m.move(b, b.continuing(b.due(), HalfOpen, CauseCooldown))
		}
	}
}

// Due is when an entry is next needed for time to take effect, or zero.
func (m *Machine) Due() time.Time { return m.due }

func (m *Machine) schedule() {
	m.due = time.Time{}
	for _, b := range m.breakers {
		if due := b.due(); !due.IsZero() && (m.due.IsZero() || due.Before(m.due)) {
			m.due = due
		}
	}
}

// Drain hands over what has happened since the last Drain.
func (m *Machine) Drain() ([]Probe, []Transition) {
	probes, transitions := m.probes, m.transitions
	m.probes, m.transitions = nil, nil
	return probes, transitions
}

// Configure replaces the settings. A running cooldown keeps its length. The
// breakers of a provider that has left the settings close, since no probe will
// come, unless an operator holds them open.
func (m *Machine) Configure(s Settings) {
	m.expireWindows() // or a longer window would bring old calls back
	for _, b := range m.sorted() {
		_, was := m.settings.Providers[b.Last.Provider]
		_, is := s.Providers[b.Last.Provider]
		if was && !is && b.Last.To != Closed && b.Last.Cause != CauseForced {
			m.move(b, b.continuing(m.now, Closed, CauseRemoved))
		}
	}
	m.settings = Settings{Default: s.Default, Providers: maps.Clone(s.Providers), Version: s.Version}
}

// Settings gives the settings in force. The caller must not change their map.
func (m *Machine) Settings() Settings { return m.settings }

// Load notes how many verifications one source has in flight.
func (m *Machine) Load(source string, active int) {
	if _, known := m.loads[source]; !known {
		if m.loads == nil {
			m.loads = map[string]load{}
		}
		maps.DeleteFunc(m.loads, func(_ string, l load) bool { return m.now.Sub(l.At) > loadLasts })
	}
	m.loads[source] = load{Active: active, At: m.now}
}

func (m *Machine) active() int {
	sum := 0
	for _, l := range m.loads {
		if m.now.Sub(l.At) <= loadLasts {
			sum += l.Active
		}
	}
	return sum
}

// Claim reports whether the call may be made. If so, it holds the lease of
// whichever of the country's and the provider's breakers are half-open; both
// may have closed since the claimant looked.
func (m *Machine) Claim(c Claim) bool {
	var probed []*breaker
	for _, key := range []Key{c.Key, c.Whole()} {
		b := m.breakers[key]
		switch {
		case b == nil || b.Last.To == Closed:
		case key != c.Key && b.Last.Spares(c.OwnCredentials):
		case b.Last.To == Open || b.Lease != 0 || c.Lease == 0:
			return false
		default:
			probed = append(probed, b)
		}
	}
	for _, b := range probed {
		b.Lease, b.LeasedUntil = c.Lease, m.now.Add(c.For)
	}
	m.schedule()
	return true
}

// Adopt takes on a transition that was published but is unknown to this
// machine, because entries were lost. An older one changes nothing, so a
// generation never goes back.
func (m *Machine) Adopt(t Transition) {
	if t.Supersedes(m.Last(t.Key)) {
		m.enter(m.breaker(t.Key), t)
	}
}

// Supersedes reports whether t, once published, must take the place of other:
// it is later, or it is of the same generation and came about differently.
func (t Transition) Supersedes(other Transition) bool {
	if t.Generation != other.Generation {
		return t.Generation > other.Generation
	}
	return t.Seq != other.Seq || t.To != other.To
}

// Status describes one breaker. An unknown key is closed.
func (m *Machine) Status(key Key) Status {
	b := m.breakers[key]
	if b == nil {
		return Status{Last: m.Last(key)}
	}
	b.Window.expire(m.now, m.settings.For(key.Provider).Window)
	return Status{Last: b.Last, Window: b.Window.figures(), Successes: b.Successes, LeasedUntil: b.LeasedUntil}
}

// Last is the Last of the key's Status, and much cheaper.
func (m *Machine) Last(key Key) Transition {
	if b := m.breakers[key]; b != nil {
		return b.Last
	}
	return Transition{Key: key, To: Closed}
}

// Keys lists, in order, the breakers that have seen a call or a command.
func (m *Machine) Keys() []Key { return slices.SortedFunc(maps.Keys(m.breakers), Key.Compare) }

func (m *Machine) breaker(key Key) *breaker {
	b := m.breakers[key]
	if b == nil {
		if m.breakers == nil {
			m.breakers = map[Key]*breaker{}
		}
		b = &breaker{Last: Transition{Key: key, To: Closed, At: m.now}}
		m.breakers[key] = b
	}
	return b
}

func (m *Machine) sorted() []*breaker {
	all := make([]*breaker, 0, len(m.breakers))
	for _, key := range m.Keys() {
		all = append(all, m.breakers[key])
	}
	return all
}

func (m *Machine) expireWindows() {
	for key, b := range m.breakers {
		b.Window.expire(m.now, m.settings.For(key.Provider).Window)
	}
}

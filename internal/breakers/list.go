package breakers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

// trafficWait is how long a listing waits for the consumer's live figures.
const trafficWait = 500 * time.Millisecond

// Breaker is one breaker as an operator sees it.
type Breaker struct {
	health.Key
	State health.State `json:"state"`
	Since time.Time    `json:"since"`
	// RetryAt is null unless a cooldown is running.
	RetryAt *time.Time `json:"retry_at"`
	// Cause and Why are those of the last transition, if there has been one.
	Cause health.Cause `json:"cause,omitempty"`
	Why   string       `json:"why,omitempty"`
	// Origin is the cause with which a breaker that is not closed first opened.
	Origin health.Cause `json:"origin,omitempty"`
	Drill  bool         `json:"drill,omitempty"`
	// PausedUntil is set while the provider is throttling us.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Traffic is absent from List, and when no consumer answers.
	Traffic *Traffic `json:"traffic,omitempty"`
}

// Traffic is what a breaker's window holds now.
type Traffic struct {
	Calls       int     `json:"calls"`
	Failures    int     `json:"failures"`
	FailureRate float64 `json:"failure_rate"`
	P95MS       int64   `json:"p95_ms"`
	// GoodProbes counts those in a row while half-open.
	GoodProbes int `json:"good_probes,omitempty"`
}

// keyTraffic is one line of the consumer's reply on subjectTraffic.
type keyTraffic struct {
	health.Key
	Since   time.Time `json:"since"`
	Traffic Traffic   `json:"traffic"`
}

// List gives, in order and from memory, each provider's breaker and those of
// the countries that have changed state or that this process has asked about.
func (v *View) List() []Breaker { return v.list(nil) }

// Describe is List with every country that the fleet has called, and its traffic.
func (v *View) Describe(ctx context.Context) []Breaker {
	ctx, cancel := context.WithTimeout(ctx, trafficWait)
	defer cancel()
	var traffic []keyTraffic
	reply, err := v.deps.Bus.Conn.RequestWithContext(ctx, subjectTraffic, nil)
	if err != nil || noticeFormat.Decode(reply.Header, reply.Data, &traffic) != nil {
		return v.List()
	}
	return v.list(traffic)
}

func (v *View) list(traffic []keyTraffic) []Breaker {
	providers := SettingsOf(v.deps.Config.Get()).Providers
	all := map[health.Key]Breaker{}
	for provider := range providers {
		key := health.Key{Provider: provider, Country: health.AllCountries}
		all[key] = Breaker{Key: key, State: health.Closed, Since: v.started}
	}
	v.mu.RLock()
	for key, r := range v.keys {
		all[key] = r.describe()
	}
	v.mu.RUnlock()
	for _, t := range traffic {
		b := all[t.Key]
		if b.Cause == "" { // it has never changed state
			b.Key, b.State, b.Since = t.Key, health.Closed, t.Since
		}
		b.Traffic = &t.Traffic
		all[t.Key] = b
	}
	maps.DeleteFunc(all, func(key health.Key, b Breaker) bool {
		_, configured := providers[key.Provider]
		return !configured && b.State == health.Closed
	})
	return slices.SortedFunc(maps.Values(all), func(a, b Breaker) int { return a.Compare(b.Key) })
}

func (r *replica) describe() Breaker {
	t := r.last
	b := Breaker{Key: t.Key, State: t.To, Since: t.At, Cause: t.Cause, Why: records.TransitionOf(t).Why()}
	if t.To != health.Closed {
		b.Origin, b.Drill = t.Origin, t.Drill
	}
	if at := t.RetryAt(); !at.IsZero() {
		b.RetryAt = &at
	}
	if time.Now().Before(r.pausedUntil) {
		b.PausedUntil = r.pausedUntil.UTC()
	}
	return b
}

func (l *leader) onTraffic(msg *nats.Msg) {
	l.mu.Lock()
	m, idle := l.state.Machine, time.Since(l.state.At)+l.skew
	all := []keyTraffic{}
	for _, key := range m.Keys() {
		s := m.Status(key)
		if idle >= m.Settings().For(key.Provider).Window {
			s.Window = health.Figures{} // the machine's time stands still between entries
		}
		all = append(all, keyTraffic{Key: key, Since: s.Last.At, Traffic: Traffic{
			Calls: s.Window.Calls, Failures: s.Window.Failures, FailureRate: records.FailureRate(s.Window),
			P95MS: s.Window.P95.Milliseconds(), GoodProbes: s.Successes,
		}})
	}
	l.mu.Unlock()
	l.reply(msg.Reply, all)
}

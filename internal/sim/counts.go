package sim

import (
	"cmp"
	"strings"
	"time"
)

type countsKey struct{ provider, phone string }

// callCounts is what is kept of one provider's calls about one number.
type callCounts struct {
	Calls int `json:"calls"`
	// Logins counts CIBA's backchannel requests.
	Logins int `json:"logins,omitempty"`
	// FirstLatency is the delay that the behaviour gave the first call, whether
	// or not its caller waited that long.
	FirstLatency duration `json:"first_latency"`
}

// maxCounted bounds the records of numbers that SetNumber was not told of.
const maxCounted = 100_000

// Calls counts the lookups that have arrived, whatever came of them. Either
// argument may be All or empty.
func (s *Sim) Calls(provider, country string) int {
	provider, country = cmp.Or(provider, All), cmp.Or(strings.ToUpper(country), All)
	s.mu.Lock()
	defer s.mu.Unlock()
	total := 0
	for k, count := range s.lookups {
		if (provider == All || provider == k.provider) && (country == All || country == k.country) {
			total += count
		}
	}
	return total
}

// CallsAbout counts the lookups of one number. The provider may be All or
// empty. Once 100,000 pairs of provider and number are on record, a new number
// is counted only if SetNumber was told of it.
func (s *Sim) CallsAbout(provider, e164 string) int {
	total := 0
	for name, r := range s.countsOf(e164) {
		if cmp.Or(provider, All) == All || provider == name {
			total += r.Calls
		}
	}
	return total
}

func (s *Sim) countsOf(e164 string) map[string]callCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	byProvider := map[string]callCounts{}
	for _, name := range providers {
		byProvider[name] = s.counts[countsKey{name, e164}]
	}
	return byProvider
}

// count notes a call's arrival, and reports whether it starts a number's record.
func (s *Sim) count(k scope, e164 string) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookups[k]++
	r, known := s.counts[countsKey{k.provider, e164}]
	_, set := s.numbers[e164]
	room := len(s.counts) < maxCounted || set && len(s.counts) < maxCounted+maxNumbers*len(providers)
	if k.country == "" || !known && !room {
		return false
	}
	r.Calls++
	s.counts[countsKey{k.provider, e164}] = r
	return r.Calls == 1
}

// Logins counts the backchannel requests about one number, each of which could prompt its subscriber.
func (s *Sim) Logins(e164 string) int { return s.countsOf(e164)[CAMARA].Logins }

func (s *Sim) countLogin(e164 string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	about := countsKey{CAMARA, e164}
	if r, known := s.counts[about]; known || len(s.counts) < maxCounted {
		r.Logins++
		s.counts[about] = r
	}
}

func (s *Sim) noteFirstLatency(about countsKey, latency time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r, kept := s.counts[about]; kept { // unless there was a reset meanwhile
		r.FirstLatency = duration(latency)
		s.counts[about] = r
	}
}

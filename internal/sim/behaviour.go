package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nyaruka/phonenumbers"
)

// Behaviour is how a provider treats calls. The zero value answers at once.
type Behaviour struct {
	// Latency is fixed, or the median of a lognormal distribution when Sigma is set.
	Latency time.Duration `json:"-"`
	Sigma   float64       `json:"sigma,omitempty"`
	// SlowShare of the calls take SlowLatency instead.
	SlowShare   float64       `json:"slow_share,omitempty"`
	SlowLatency time.Duration `json:"-"`

	// ErrorShare of the calls fail with ErrorStatus. Either may be set alone:
	// the defaults are all of them, and 503. With a status of 200, the error
	// is reported in the body of a successful response.
	ErrorStatus int     `json:"error_status,omitempty"`
	ErrorShare  float64 `json:"error_share,omitempty"`
	// Proxy makes those errors a proxy's HTML page, with no code of the
	// vendor's. Set alone, it fails every call.
	Proxy bool `json:"proxy,omitempty"`
	// Hang keeps calls waiting until their callers leave, or until the
	// behaviour is replaced, when they get the new one.
	Hang bool `json:"hang,omitempty"`
	// Echo copies the request, credentials included, into error messages.
	Echo bool `json:"echo,omitempty"`

	// Throttle refuses every call as over the rate limit.
	Throttle bool `json:"throttle,omitempty"`
	// Quota throttles the calls beyond so many in one second of the clock.
	// With Burst it is a token bucket instead, which holds that many calls.
	Quota      int           `json:"quota,omitempty"`
	Burst      int           `json:"burst,omitempty"`
	RetryAfter time.Duration `json:"-"`

	SpentCredit    bool `json:"spent_credit,omitempty"`
	BadCredentials bool `json:"bad_credentials,omitempty"`
	// RefusePackages are those that the account may not use. FailPackages report
	// an error in the body of a 200. Either may hold All.
	RefusePackages []string `json:"refuse_packages,omitempty"`
	FailPackages   []string `json:"fail_packages,omitempty"`
	NoData         bool     `json:"no_data,omitempty"`

	// AuthorizeAfter keeps a CIBA request pending for so long. SlowDown answers its first poll with slow_down.
	AuthorizeAfter time.Duration `json:"-"`
	SlowDown       bool          `json:"slow_down,omitempty"`

	// Seats limits the calls at work. The rest are throttled or, with Queue,
	// wait unseen by their callers.
	Seats int  `json:"seats,omitempty"`
	Queue bool `json:"queue,omitempty"`
}

var packages = []string{
	All, "sim_swap", "line_type_intelligence", "call_forwarding", "line_status", "sms_pumping_risk", "reassigned_number",
	"format", "current_carrier", "original_carrier", "roaming", "reachability", "check", "retrieve_date", "number_recycling",
}

func (b Behaviour) check() error {
	for _, name := range slices.Concat(b.RefusePackages, b.FailPackages) {
		if !slices.Contains(packages, name) {
			return fmt.Errorf("a package is one of %s", strings.Join(packages, ", "))
		}
	}
	switch {
	case min(b.Latency, b.SlowLatency, b.RetryAfter, b.AuthorizeAfter) < 0 || !(b.Sigma >= 0) || min(b.Seats, b.Quota, b.Burst) < 0:
		return errors.New("durations, sigma, seats, quota and burst cannot be negative")
	case min(b.SlowShare, b.ErrorShare) < 0 || max(b.SlowShare, b.ErrorShare) > 1:
		return errors.New("a share is from 0 to 1")
	case b.ErrorStatus != 0 && (b.ErrorStatus < 200 || b.ErrorStatus > 599):
		return errors.New("error_status is from 200 to 599")
	case b.SlowShare > 0 && b.SlowLatency == 0:
		return errors.New("slow_share needs slow_latency")
	case b.Burst > 0 && b.Quota == 0:
		return errors.New("burst needs quota")
	case b.Queue && b.Seats == 0:
		return errors.New("queue needs seats")
	default:
		return nil
	}
}

func (b Behaviour) latency() time.Duration {
	switch {
	case chance(b.SlowShare):
		return b.SlowLatency
	case b.Sigma > 0:
		return time.Duration(min(float64(b.Latency)*math.Exp(b.Sigma*rand.NormFloat64()), float64(time.Hour)))
	default:
		return b.Latency
	}
}

func chance(share float64) bool { return share > 0 && rand.Float64() < share }

// activeBehaviour is a behaviour in force, with the seats and the quota that it has used.
type activeBehaviour struct {
	Behaviour
	free     chan struct{} // a value for each free seat
	replaced chan struct{}
	quota    quota
}

var healthy = &activeBehaviour{}

// Set replaces a provider's behaviour for one country. With All or "" as the
// country, it is for every country that has no behaviour of its own, and those
// share its seats and quota. The provider may be All too. Set panics on
// arguments that make no sense.
func (s *Sim) Set(provider, country string, b Behaviour) { must(s.set(provider, country, &b)) }

// Clear removes what Set set, so that a country follows its provider again.
func (s *Sim) Clear(provider, country string) { must(s.set(provider, country, nil)) }

func (s *Sim) set(provider, country string, b *Behaviour) error {
	names := providers
	if cmp.Or(provider, All) != All {
		if err := checkProvider(provider); err != nil {
			return err
		}
		names = []string{provider}
	}
	country = cmp.Or(strings.ToUpper(country), All)
	if country != All && phonenumbers.GetCountryCodeForRegion(country) == 0 {
		return errors.New("a country is an ISO 3166 alpha-2 code, such as GB")
	}
	if b != nil {
		if err := b.check(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.replace(scope{name, country}, b)
	}
	return nil
}

func checkProvider(name string) error {
	if !slices.Contains(providers, name) {
		return fmt.Errorf("a provider is one of %s", strings.Join(providers, ", "))
	}
	return nil
}

const maxSeats = 1 << 20

func (s *Sim) replace(k scope, b *Behaviour) {
	if old, ok := s.behaviours[k]; ok {
		close(old.replaced)
		delete(s.behaviours, k)
	}
	if b == nil {
		return
	}
	r := &activeBehaviour{Behaviour: *b, free: make(chan struct{}, min(b.Seats, maxSeats)), replaced: make(chan struct{})}
	for range cap(r.free) {
		r.free <- struct{}{}
	}
	if r.ErrorStatus != 0 || r.ErrorShare != 0 || r.Proxy {
		r.ErrorStatus, r.ErrorShare = cmp.Or(r.ErrorStatus, http.StatusServiceUnavailable), cmp.Or(r.ErrorShare, 1)
	}
	s.behaviours[k] = r
}

func (s *Sim) behaviourFor(k scope) *activeBehaviour {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.behaviours[k], s.behaviours[scope{k.provider, All}], healthy)
}

// behave applies the behaviour in force: it waits as long as that says, and
// returns why the lookup fails, if it does.
func (s *Sim) behave(ctx context.Context, k scope, l *lookup) failure {
	r := s.behaviourFor(k)
	for ; r.Hang; r = s.behaviourFor(k) {
		await(ctx, s, r.replaced)
	}
	l.behaviour = r.Behaviour
	switch {
	case r.BadCredentials:
		return badCredentials
	case r.SpentCredit:
		return spentCredit
	case r.Throttle, r.Quota > 0 && !r.quota.take(r.Quota, r.Burst):
		return throttled
	case r.Seats > 0:
		if !s.takeSeat(ctx, r) {
			return throttled
		}
		defer func() { r.free <- struct{}{} }()
	}
	l.ended.Started = time.Now()
	if latency := r.latency(); latency > 0 {
		if l.first {
			s.noteFirstLatency(countsKey{k.provider, l.phone}, latency)
		}
		await(ctx, s, time.After(latency))
	}
	switch {
	case !chance(r.ErrorShare):
		return noFailure
	case r.ErrorStatus == http.StatusOK && !r.Proxy:
		l.behaviour.FailPackages = []string{All}
		return noFailure
	default:
		return serverError
	}
}

func (s *Sim) takeSeat(ctx context.Context, r *activeBehaviour) bool {
	if r.Queue {
		await(ctx, s, r.free)
		return true
	}
	select {
	case <-r.free:
		return true
	default:
		return false
	}
}

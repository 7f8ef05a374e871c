package sim

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// failure is a reason to refuse a call, which each vendor words in its own way.
type failure int

const (
	noFailure failure = iota
	badCredentials
	badRequest
	throttled
	spentCredit
	serverError // with the behaviour's ErrorStatus
)

// vendor reads and writes one vendor's wire format.
type vendor interface {
	// read fills in what the call asks, and checks its credentials.
	read(l *lookup, a *auth) failure
	refuse(l *lookup, why failure) (status int, body any)
	answer(l *lookup) (status int, body any)
}

// lookup is one request to a provider, and what the simulator has decided about it.
type lookup struct {
	request *http.Request
	body    []byte

	phone    string // E.164
	packages []string
	period   time.Duration // how far back to look for a swap
	code     string        // the vendor's code for a bad request, if it has several
	// outOfScope is set if the call's token is for other APIs.
	outOfScope bool

	first     bool // it is this provider's first lookup of this number
	country   string
	number    Number
	behaviour Behaviour
	ended     Ended
}

// message is an error's text. With Echo it includes the request, as some vendors' errors do.
func (l *lookup) message(text string) string {
	if !l.behaviour.Echo {
		return text
	}
	user, password, _ := l.request.BasicAuth()
	return fmt.Sprintf("%s: %s %s %s %v %s:%s", text, l.phone, l.request.URL, l.body, l.request.Header, user, password)
}

func (l *lookup) refuses(name string) bool { return lists(l.behaviour.RefusePackages, name) }
func (l *lookup) fails(name string) bool   { return lists(l.behaviour.FailPackages, name) }
func (l *lookup) noData() bool             { return l.behaviour.NoData || l.number.NoData }

func lists(names []string, name string) bool {
	return slices.Contains(names, name) || slices.Contains(names, All)
}

// route serves one of a vendor's endpoints.
func (s *Sim) route(pattern, provider string, v vendor) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		l := &lookup{request: r}
		if r.Method == http.MethodPost {
			// A body cut short fails as a bad request below.
			l.body, _ = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes))
		}
		why := v.read(l, s.auth)
		l.country = s.country(l.phone)
		if why == noFailure && (l.country == "" || l.country == virtualCountry && provider != Vonage && provider != CAMARA) {
			why = badRequest
		}
		k := scope{provider, l.country}
		l.first = s.count(k, l.phone)
		if s.watch != nil {
			report := s.watch(provider, l.phone)
			defer func() { report(l.ended) }() // deferred, so that a dropped call is reported too
		}

		if why == noFailure {
			why = s.behave(r.Context(), k, l)
			l.ended.Throttled = why == throttled
		} else {
			l.behaviour.Echo = s.behaviourFor(k).Echo
		}
		if why == noFailure {
			l.number = s.numberFor(provider, l.phone)
			status, body := v.answer(l)
			s.bill(provider, l, status, body)
			writeJSON(w, status, body)
			return
		}
		if why == serverError && l.behaviour.Proxy {
			writeProxyPage(w, l.behaviour.ErrorStatus)
			return
		}
		if wait := l.behaviour.RetryAfter; why == throttled && wait > 0 {
			w.Header().Set("Retry-After", fmt.Sprint(int64((wait+time.Second-1)/time.Second)))
		}
		status, body := v.refuse(l, why)
		writeJSON(w, status, body)
	})
}

// await returns when ready does. If the caller leaves or the simulator closes
// first, it aborts the handler, which drops the connection.
func await[T any](ctx context.Context, s *Sim, ready <-chan T) {
	select {
	case <-ready:
		return
	case <-ctx.Done():
	case <-s.closed:
	}
	panic(http.ErrAbortHandler)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	_, isProblem := body.(vonageProblem)
	w.Header().Set("Content-Type", pick(isProblem, "application/problem+json", "application/json"))
	w.WriteHeader(status)
	// A caller that has left cannot be told anything.
	_ = json.NewEncoder(w).Encode(body)
}

func writeProxyPage(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status))
}

// httpStatus is the usual status for a failure.
func (l *lookup) httpStatus(why failure) int {
	return [...]int{
		badCredentials: http.StatusUnauthorized,
		badRequest:     http.StatusBadRequest,
		throttled:      http.StatusTooManyRequests,
		spentCredit:    http.StatusPaymentRequired,
		serverError:    l.behaviour.ErrorStatus,
	}[why]
}

// swapHours reads the period that Vonage and CAMARA take: 240 hours unless
// given, and 2400 at most.
func swapHours(hours *int) (time.Duration, bool) {
	if hours == nil {
		return 240 * time.Hour, true
	}
	return time.Duration(*hours) * time.Hour, *hours >= 1 && *hours <= 2400
}

func withPlus(number string) string { return "+" + strings.TrimPrefix(number, "+") }

func requestID() string { return strings.ToLower(rand.Text()) }

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

package ingest

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

func (s *Service) httpHandler(op *operation) http.HandlerFunc {
	return func(w http.ResponseWriter, hr *http.Request) {
		r := &request{
			secret:  wire.Bearer(hr.Header.Get("Authorization")),
			address: sourceAddress(hr, s.Config.Get().TrustedProxies),
			pathID:  hr.PathValue("id"),
			async:   prefersAsync(hr.Header["Prefer"]),
		}
		var (
			do      work
			a       answer
			problem *streams.Problem
		)
		if r.body, problem = wire.ReadBody(w, hr); problem == nil {
			// The clock starts here, so that a slow upload does not count against the SLO.
			r.received = time.Now()
			problem = s.authenticate(r)
		}
		if problem == nil {
			do, problem = s.begin(op, r)
		}
		if problem == nil {
			defer s.end()
			a, problem = s.execute(hr.Context(), op, do)
		}
		s.metrics.count(op, r, a, problem)
		if problem != nil {
			wire.WriteProblem(w, problem)
			return
		}
		wire.Write(w, a.status, a.body)
	}
}

func prefersAsync(headers []string) bool {
	for _, header := range headers {
		for preference := range strings.SplitSeq(header, ",") {
			name, _, _ := strings.Cut(preference, ";")
			if strings.EqualFold(strings.TrimSpace(name), "respond-async") {
				return true
			}
		}
	}
	return false
}

// sourceAddress walks X-Forwarded-For from the right, believing each hop only
// while the one after it is a trusted proxy. A caller can forge the rest.
func sourceAddress(r *http.Request, trusted []netip.Prefix) netip.Addr {
	source, _ := parseAddress(r.RemoteAddr)
	if len(trusted) == 0 {
		return source
	}
	hops := strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")
	for _, hop := range slices.Backward(hops) {
		forwarded, ok := parseAddress(hop)
		if !ok || !slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return p.Contains(source) }) {
			break
		}
		source = forwarded
	}
	return source
}

// parseAddress reads an IP address, with or without a port.
func parseAddress(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone(""), true
	}
	address, err := netip.ParseAddr(text)
	return address.Unmap().WithZone(""), err == nil
}

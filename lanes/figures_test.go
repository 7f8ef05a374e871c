package lanes

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// measure gives one figure about the requests or calls that s selects.
func (w *world) measure(figure string, s settings, end time.Duration) float64 {
	defer s.done()
	from, to := s.duration("from", "0"), s.duration("to", end.String())
	switch figure {
	case "seats":
		return float64(w.fewestSeats)
	case "outage":
		return oneIf(w.fusers[0].bulkheads[0].Quota(w.now(), "").Outage)
	case "drained":
		return w.drained(s.work(), s.text("country", ""))
	case "starts", "spare-used", "quota-used", "throttled":
		return w.measureCalls(figure, s, from, to)
	}
	return w.measureRequests(figure, s, from, to)
}

func (w *world) measureCalls(figure string, s settings, from, to time.Duration) float64 {
	p, work := &w.providers[0], s.work()
	if s.text("provider", "") == "operator" {
		p = &w.providers[operator]
	}
	var all, throttled, ofWork float64
	for _, call := range p.dialled {
		if from <= call.at && call.at < to {
			all, throttled, ofWork = all+1, throttled+oneIf(call.throttled), ofWork+oneIf(call.work == work)
		}
	}
	span := (to - from).Seconds()
	return map[string]float64{
		"starts":     ofWork / all,
		"spare-used": ofWork / (cmp.Or(p.quota, w.capacity())*span - (all - ofWork)),
		"quota-used": (all - throttled) / (p.quota * span),
		"throttled":  throttled / all,
	}[figure]
}

func (w *world) measureRequests(figure string, s settings, from, to time.Duration) float64 {
	anyClass, class := !s.has("class"), s.class("p0")
	tenant, ingest := s.text("tenant", ""), int(s.number("ingest", "0"))
	country, but := strings.CutPrefix(s.text("country", ""), "not-")

	var sent, inside, whole, lost, turnedAway, answered float64
	var latencies, own []time.Duration
	for _, r := range w.requests {
		if !anyClass && r.class != class || r.tenant != cmp.Or(tenant, r.tenant) ||
			(r.country == cmp.Or(country, r.country)) == but || r.ingest != cmp.Or(ingest, r.ingest) {
			continue
		}
		at := r.arrived + r.latency
		answered += oneIf(r.latency > 0 && from <= at && at < to)
		if r.arrived < from || r.arrived >= to {
			continue
		}
		if sent++; r.ticket == 0 {
			continue
		}
		latency := cmp.Or(r.latency, time.Hour)
		latencies, own = append(latencies, latency), append(own, latency-r.providerWait)
		inside += oneIf(latency-r.providerWait <= budget(tunedSLO, r.providerWait))
		lost += oneIf(!r.whole && !r.outlasted)
		whole, turnedAway = whole+oneIf(r.whole), turnedAway+oneIf(r.turnedAway)
	}
	admitted := float64(len(latencies))
	got, known := map[string]float64{
		"p99":         p99(latencies),
		"own-p99":     p99(own),
		"inside":      inside / admitted,
		"whole":       whole / admitted,
		"lost":        lost / admitted,
		"turned-away": turnedAway / admitted,
		"shed":        1 - admitted/sent,
		"admitted":    admitted,
		"goodput":     answered / (to - from).Seconds() / w.capacity(),
	}[figure]
	if !known {
		s.t.Fatalf("no figure is named %s", figure)
	}
	return got
}

// p99 is in seconds. Of nothing it is NaN, which meets no expectation.
func p99(latencies []time.Duration) float64 {
	if len(latencies) == 0 {
		return math.NaN()
	}
	slices.Sort(latencies)
	return latencies[(len(latencies)*99+99)/100-1].Seconds()
}

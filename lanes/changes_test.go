package lanes

import (
	"fmt"
	"time"
)

// change applies a scenario's "at" line.
func (w *world) change(s settings) {
	defer s.done()
	w.changeFleet(s)
	w.changeProviders(s)
	w.changeTraffic(s)
}

func (w *world) changeFleet(s settings) {
	if s.has("bucket") {
		w.limits[s.text("tenant", "acme")] = s.number("bucket", "")
	}
	if s.has("deaf") {
		deaf := int(s.number("deaf", ""))
		for i, in := range w.ingests {
			in.deaf = i+1 == deaf
		}
	}
	for key, field := range map[string]*time.Duration{"transit": &w.transit, "intake": &w.intake.cost} {
		*field = s.duration(key, field.String())
	}
	for key, field := range map[string]*time.Duration{"cpu": &w.cpu.cost, "disk": &w.disk.cost} {
		if s.has(key) {
			*field = seconds(1 / (s.number(key, "") * w.capacity()))
		}
	}
	w.cpu.freeAt = max(w.cpu.freeAt, w.elapsed) + s.duration("pause", "0")
	for key, field := range map[string]*float64{"lost-reports": &w.lostReports, "async": &w.async, "sigma": &w.sigma} {
		*field = s.number(key, fmt.Sprint(*field))
	}
}

func (w *world) changeProviders(s settings) {
	// Hangs and quotas concern one provider, and the rest all that are changed.
	from, to := 0, operator
	if s.text("provider", "") == "operator" {
		from, to, w.operator = operator, providerCount, true
	}
	one := &w.providers[from]
	one.hang = s.text("hang", one.hang)
	one.quota, one.tokens = s.number("quota", fmt.Sprint(one.quota)), s.number("tokens", fmt.Sprint(one.tokens))
	one.strays, one.throttles = s.number("strays", fmt.Sprint(one.strays)), s.text("throttle", one.throttles)
	one.refusesIn = s.duration("refuses-in", one.refusesIn.String())
	one.retryAfter = s.duration("retry-after", one.retryAfter.String())
	if s.has("configured") {
		rate := s.number("configured", "")
		for _, f := range w.fusers {
			f.bulkheads[from].SetRate("", rate)
		}
	}
	seats, slower := int(s.number("seats", "0")), s.number("slower", "0")
	slowShare, workers := s.number("slow", fmt.Sprint(one.slowShare)), int(s.number("workers", fmt.Sprint(one.workers)))
	for i := from; i < to; i++ {
		p := &w.providers[i]
		p.slowShare, p.workers = slowShare, workers
		if slower > 0 {
			p.latency = time.Duration(slower * float64(w.carriers.medians[i]))
		}
		if seats > 0 {
			w.setSeats(i, seats)
		}
	}
}

func (w *world) changeTraffic(s settings) {
	if s.has("load") && !s.has("class") {
		load := s.number("load", "")
		for class, share := range defaultMix {
			w.setRate(flow{class: Class(class), tenant: "acme"}, load*w.capacity()*share)
		}
	}
	if s.has("mixed") {
		rate := s.number("mixed", "")
		for class, share := range defaultMix {
			w.setRate(flow{class: Class(class), tenant: "acme"}, rate*share)
		}
	}
	if s.has("load") || s.has("rate") || s.has("burst") {
		f := flow{s.class("p1"), s.text("tenant", "acme"), int(s.number("ingest", "0"))}
		for range int(s.number("burst", "0")) {
			w.arrive(f)
		}
		if s.has("load") || s.has("rate") {
			w.setRate(f, s.number("rate", "0")+s.number("load", "0")*w.capacity())
		}
	}
	if s.has("backlog") {
		if work, country, calls := s.work(), s.text("country", ""), int(s.number("backlog", "")); !w.liveOnly {
			w.addBacklog(work, country, calls)
		}
	}
}

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

const (
	quota       = 50 // Vonage's, in calls a second
	learnWithin = 15 * time.Second
)

// vendors are the ways in which the simulator can keep a quota: in a fixed
// window or a token bucket, and with or without Retry-After.
var vendors = []string{"window", "window-retry", "bucket", "bucket-retry"}

// limit gives a provider a quota. A bucket holds a fifth of a second's calls, so
// it refuses bursts that a window would take.
func limit(p *rig.Behaviour, vendor string, perSecond int) {
	p.Quota = perSecond
	if strings.HasPrefix(vendor, "bucket") {
		p.Burst = max(1, perSecond/5)
	}
	if strings.HasSuffix(vendor, "-retry") {
		p.RetryAfter = time.Second // the least that the header can say
	}
}

func (b *bench) eachVendor() []string { return few(b.options, b.vendors, "bucket", "window-retry") }

// quotaSetting is a world whose capacity is Vonage's quota.
type quotaSetting struct {
	world
	vendor string
	fusers int
}

func (b *bench) quotaSettings(fuserCounts ...int) (settings []quotaSetting) {
	for _, w := range b.eachWorld(slowCarriers) {
		w.capacity = float64(b.seats(quota))
		for _, fusers := range few(b.options, b.fuserCounts, fuserCounts...) {
			for _, vendor := range b.eachVendor() {
				settings = append(settings, quotaSetting{w, vendor, fusers})
			}
		}
	}
	return settings
}

func (q quotaSetting) String() string {
	return fmt.Sprintf("%s, vendor %s, fusers %d", q.world, q.vendor, q.fusers)
}

func (b *bench) startWithQuota(q quotaSetting, setup rig.Setup) *rig.Rig {
	if q.fusers > 1 {
		setup.Fusers = q.fusers
	}
	return b.startIn(q.world, setup, func(provider string, p *rig.Behaviour) {
		if provider == sim.Vonage {
			limit(p, q.vendor, int(q.capacity))
		}
	})
}

// judgeQuota returns the share of Vonage's calls that were throttled.
func (b *bench) judgeQuota(q quotaSetting, m measurement, step string, used, whole float64) (throttled percent) {
	s := m.Step(step)
	stats, calls := s.Stats(), m.callsIn(s, sim.Vonage)
	from, to := s.Span()
	taken := float64(len(calls)-calls.Throttled()) / to.Sub(from).Seconds()
	b.judge(step+", quota used", percent(taken/q.capacity), atLeast(percent(used))).
		beside("%.1f calls of %.0f and %.1f verdicts a second", taken, q.capacity, stats.Goodput)
	b.judgeWhole(step, stats, whole)
	b.note("%s: %v shed, and %v of P0; %d failed; P99 of our own time %v",
		step, percent(stats.Shed), percent(m.Named(step).Class(lanes.P0).Stats().Shed), stats.Failed, ms(stats.OwnP99))
	return percent(float64(calls.Throttled()) / float64(len(calls)))
}

func (b *bench) quotaCases() (cases []benchCase) {
	for _, q := range b.quotaSettings(1, 3) {
		phases := []load.Phase{b.warmUp(q.world)}
		for _, times := range few(b.options, b.loads, 2, 10) {
			phases = append(phases, b.stepAt(q.world, times, 2*time.Second, 6*time.Second))
		}
		cases = append(cases, benchCase{q.String(), q.lengthOf(phases...), func() {
			setup := q.setup()
			setup.VonageYAML = fmt.Sprintf("rate: %g", q.capacity)
			m := b.send(b.startWithQuota(q, setup), phases...)
			for _, step := range phases[1:] {
				b.judge(step.Name+", calls throttled", b.judgeQuota(q, m, step.Name, 0.95, 0.99), under(percent(0.01)))
			}
		}})
	}
	return cases
}

// unsetQuotaCases has a case for each load, since a service learns only once.
func (b *bench) unsetQuotaCases() (cases []benchCase) {
	for _, q := range b.quotaSettings(1) {
		for _, times := range few(b.options, b.loads, 2, 10) {
			warmUp, flood := b.warmUp(q.world), b.stepAt(q.world, times, learnWithin, 8*time.Second)
			cases = append(cases, benchCase{q.String() + ", " + flood.Name, q.lengthOf(warmUp, flood), func() { b.learnQuota(q, warmUp, flood) }})
		}
	}
	return cases
}

func (b *bench) learnQuota(q quotaSetting, warmUp, flood load.Phase) {
	alerted := make(chan time.Time, 1)
	channel := httptest.NewServer(quotaAlerts(alerted))
	defer channel.Close()
	setup := q.setup()
	setup.YAML += fmt.Sprintf("alerts: [{type: webhook, url: %q}]\n", channel.URL)
	m := b.send(b.startWithQuota(q, setup), warmUp, flood)
	b.stop()

	b.note("%s: %v of calls throttled", flood.Name, b.judgeQuota(q, m, flood.Name, 0.85, 0.95))
	took := load.Never
	if began, _ := m.Named(flood.Name).Span(); len(alerted) > 0 {
		took = max(0, (<-alerted).Sub(began)) // a small bucket can throttle the warm-up too
	}
	b.judge("from the flood's start to an alert about the quota", seconds(took), atMost(seconds(learnWithin)))
}

var aboutAQuota = regexp.MustCompile(`(?i)quota|throttl|rate.limit`)

// quotaAlerts is an alert channel that passes on when it was first told of Vonage's quota.
func quotaAlerts(alerted chan<- time.Time) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		var alert struct {
			Type string
			Data struct{ Key, Summary string }
		}
		if json.NewDecoder(r.Body).Decode(&alert) != nil || alert.Type != "alert.firing" {
			return
		}
		text := alert.Data.Key + ": " + alert.Data.Summary
		fmt.Println("        alert", text)
		if strings.Contains(text, sim.Vonage) && aboutAQuota.MatchString(text) {
			select {
			case alerted <- time.Now():
			default:
			}
		}
	}
}

//go:build linux && fleet

package fleettest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

// No steady traffic is about this country, so a fault can give it a behaviour of its own.
const (
	plantedPrefix  = "+324701234"
	plantedCountry = "BE"
)

// plant makes requests about numbers whose swap only one provider knows of.
func (tr *trial) plant(seenBy string) []streams.Request {
	tr.plantings++
	requests := make([]streams.Request, 8)
	for i := range requests {
		requests[i] = streams.Request{ID: fmt.Sprintf("planted-%d-%d", tr.plantings, i), Phone: fmt.Sprintf("%s%02d", plantedPrefix, i)}
		tr.sim.SetNumber(requests[i].Phone, sim.Number{Findings: fusion.SIMSwap, SeenBy: []string{seenBy}})
	}
	return requests
}

// submit has an ingest accept each request.
func (tr *trial) submit(url, key string, requests []streams.Request) {
	tr.t.Helper()
	for _, r := range requests {
		await(tr.t, r.ID+" to be accepted", func() error {
			if e := tr.load.sendOnce(entry{way: onceAsync, request: r}, key, url); e.promise != stored {
				return fmt.Errorf("it got status %d (%v)", e.status, e.err) //nolint:errorlint // there may be no error
			}
			return nil
		})
	}
}

// awaitDenials gives the denial of each request, once it has been announced.
func (tr *trial) awaitDenials(key string, requests []streams.Request) (denials []streams.Verdict) {
	tr.t.Helper()
	for _, r := range requests {
		await(tr.t, "the denial of "+r.ID, func() error {
			v, err := lookUp(tr.load.urls[0], key, r.ID)
			if err == nil && !denies(v) {
				return fmt.Errorf("it has %+v", v)
			} else if err == nil {
				denials = append(denials, v)
			}
			return err
		})
	}
	tr.awaitDeliveries(tr.t, denials...)
	return denials
}

// reloadFirst adds a tenant and a provider, which at first only some roles know of. The
// first of those is an ingest. It takes that tenant's requests, about swaps that only that provider sees.
func (tr *trial) reloadFirst(early ...*process) fault {
	var names []string
	for _, p := range early {
		names = append(names, p.name)
	}
	var key string
	var requests []streams.Request
	strike := func() func() {
		tr.newcomer++
		tr.writeConfig()
		tr.reload(early...)
		key, requests = fmt.Sprint(newcomerKey, "-", tr.newcomer), tr.plant(sim.CAMARA)
		tr.submit("http://"+early[0].host+publicPort, key, requests)
		time.Sleep(pauseFor) // so that a fuser which puts them off gets them again
		return func() {
			tr.reload(slices.DeleteFunc(tr.roles(), func(p *process) bool { return slices.Contains(early, p) })...)
		}
	}
	verify := func() {
		tr.awaitDenials(key, requests)
		await(tr.t, "the new tenant's history", func() error {
			var page struct{ Verdicts []streams.Verdict }
			body, err := send(http.MethodPost, tr.load.urls[0]+"/v1/history/search", key, `{}`)
			if err == nil && (json.Unmarshal([]byte(body), &page) != nil || len(page.Verdicts) != len(requests)) {
				return fmt.Errorf("it has %d of %d verdicts", len(page.Verdicts), len(requests))
			}
			return err
		})
	}
	return fault{name: "reload only " + strings.Join(names, " and "), aim: roleAim, strike: strike, verify: verify}
}

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// transitions times each from when the entry that causes it is stored until the
// last fuser's metrics show it. That includes a scrape, so it is an upper bound.
func (b *bench) transitions() {
	setup := b.setup(ampleSeats, fast)
	setup.Fusers = 3
	r := b.start(setup)
	b.send(r, b.fastWarmUp())
	loaded := make(chan error, 1)
	go func() {
		_, err := b.generator(r, load.NATS).Run(b.ctx, b.at(0.5, b.step))
		loaded <- err
	}()

	var took []time.Duration
	for len(loaded) == 0 || len(took) == 0 {
		for _, action := range []health.Action{health.Drill, health.Reset} {
			breaker, err := r.Order(b.ctx, action, health.Key{Provider: "vonage", Country: "IS"})
			must(err)
			must(r.AwaitInFusers(b.ctx, breaker))
			took = append(took, time.Since(breaker.Since))
			time.Sleep(b.step / 100)
		}
	}
	must(<-loaded)
	slices.Sort(took)
	slowest := took[len(took)-1]
	b.judge("the slowest transition to reach three fusers, at 0.5×", ms(slowest), atMost(ms(100*time.Millisecond))).
		beside("median %v, of %d", ms(took[len(took)/2]), len(took))
}

// allOpen sends one request at a time, since the open-loop generator's own
// timers are too coarse for the target.
func (b *bench) allOpen() {
	r := b.start(rig.Setup{})
	for provider := range r.Config.Providers {
		_, err := r.Order(b.ctx, health.Force, health.Key{Provider: provider, Country: health.AllCountries})
		must(err)
	}
	conn, err := nats.Connect(r.NATS, nats.UserInfo(rig.Tenant, load.NATSPassword))
	must(err)
	defer conn.Close()

	var took []time.Duration
	for end := time.Now().Add(b.step / 2); time.Now().Before(end) && b.ctx.Err() == nil || len(took) == 0; {
		request := &nats.Msg{
			Subject: streams.SubjectVerify, Data: fmt.Appendf(nil, `{"phone": "+4474001%05d"}`, len(took)%90_000),
			Header: nats.Header{"Authorization": {"Bearer " + load.Key(rig.Tenant, lanes.P1)}},
		}
		began := time.Now()
		reply, err := conn.RequestMsg(request, 10*time.Second)
		took = append(took, time.Since(began))
		must(err)
		var verdict streams.Verdict
		err = json.Unmarshal(reply.Data, &verdict)
		called := slices.ContainsFunc(verdict.Signals, func(s streams.Signal) bool { return s.Reason != "breaker_open" })
		if err != nil || called || verdict.Status != "insufficient_signal" {
			must(fmt.Errorf("not the verdict of an outage: %s", reply.Data))
		}
	}
	middle := load.Percentile(took, 50)
	b.judge("the median verdict over NATS", ms(middle), under(ms(time.Millisecond))).
		beside("%d µs, P99 %v, over %d requests", int(middle.Microseconds()), ms(load.Percentile(took, 99)), len(took))
}

package fuser

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/lanes"
)

const (
	witnessSubject = "fl.witness"
	knockTimeout   = time.Second
	// recheckReach is how long either finding stands.
	recheckReach = time.Second
	maxSuspects  = 10_000
)

// reach tells "the providers are down" from "this fuser cannot get out".
//
// A call that gets no reply, while no other call does either, is suspect, and
// its outcome is held back. The fuser then knocks at the providers itself,
// which is free, and failing that asks the other fusers to. If only they get
// through, it is cut off: its failures are not the providers', and it takes no
// work until it gets through again. If nobody does, it is an outage like any other.
type reach struct {
	conn    *nats.Conn
	config  *config.Live
	log     *slog.Logger
	lanes   []lanes.Class
	publish func([]breakers.Attempt)
	client  *http.Client

	lastHeard atomic.Int64 // Unix nanoseconds
	cutOff    atomic.Bool
	suspects  chan *call

	// These are run's own.
	witness   *nats.Subscription
	recovered time.Time
}

// question is what a fuser asks the others: can you reach any of these, and
// do you serve all my lanes?
type question struct {
	Lanes     []lanes.Class `json:"lanes"`
	Providers []string      `json:"providers"`
	Country   string        `json:"country"`
}

func newReach(deps Deps, publish func([]breakers.Attempt)) *reach {
	return &reach{
		conn: deps.Bus.Conn, config: deps.Config, log: deps.Log, lanes: deps.Lanes,
		publish: publish, suspects: make(chan *call, maxSuspects),
		client: &http.Client{
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: network.Dialer(0), DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func (r *reach) heard() { r.lastHeard.Store(time.Now().UnixNano()) }

func (r *reach) check() error {
	if r.cutOff.Load() {
		return errors.New("this fuser alone can reach none of them")
	}
	return nil
}

// report sends the outcomes of calls that have ended, in one message, less the suspect ones.
func (r *reach) report(calls ...*call) {
	outcomes := make([]breakers.Attempt, 0, len(calls))
	for _, c := range calls {
		if c.outcome == nil {
			continue
		}
		if c.silent && r.lastHeard.Load() < c.began.Add(c.outcome.Latency/2).UnixNano() {
			select {
			case r.suspects <- c:
				continue
			default:
			}
		}
		outcomes = append(outcomes, *c.outcome)
	}
	if len(outcomes) > 0 {
		r.publish(outcomes)
	}
}

func (r *reach) run(ctx context.Context) {
	r.offerWitness(ctx)
	defer r.withdrawWitness()
	var (
		ask     question
		settled time.Time
	)
	for {
		var again <-chan time.Time
		if r.cutOff.Load() {
			again = time.After(time.Until(settled.Add(recheckReach)))
		}
		var held []*call
		select {
		case <-ctx.Done():
			return
		case c := <-r.suspects:
			held = append(held, c)
		case <-again:
		}
		for len(r.suspects) > 0 && len(held) < maxSuspects {
			held = append(held, <-r.suspects)
		}
		if len(held) > 0 && !r.cutOff.Load() {
			ask = r.questionAbout(held[0].country)
		}
		// A finding covers the failures that came before it, and if it was
		// "cut off", those of the next moment too.
		if len(held) == 0 || !r.cutOff.Load() && held[len(held)-1].ended().After(settled) {
			wasCutOff := r.cutOff.Load()
			r.conclude(!r.knock(ctx, ask) && r.othersReach(ctx, ask))
			if settled = time.Now(); wasCutOff && !r.cutOff.Load() {
				r.recovered = settled
			}
		}
		r.release(held)
	}
}

func (c *call) ended() time.Time { return c.began.Add(c.outcome.Latency) }

func (r *reach) release(held []*call) {
	for batch := range slices.Chunk(held, 64) {
		outcomes := make([]breakers.Attempt, len(batch))
		for i, c := range batch {
			outcomes[i] = *c.outcome
			outcomes[i].Ignored = r.cutOff.Load() || c.began.Before(r.recovered)
		}
		r.publish(outcomes)
	}
}

func (r *reach) conclude(cutOff bool) {
	switch was := r.cutOff.Swap(cutOff); {
	case cutOff && !was:
		r.log.Error("this fuser alone can reach no provider, and takes no work until it can")
	case was && !cutOff:
		r.log.Info("this fuser takes work again")
	}
}

// questionAbout names the providers that are asked first about a country's numbers.
func (r *reach) questionAbout(country string) question {
	ask := question{Lanes: r.lanes, Country: country}
	for name, p := range r.config.Get().Providers {
		if weight, _ := p.WeightsFor(country); weight > 0 {
			ask.Providers = append(ask.Providers, name)
		}
	}
	return ask
}

// knock reports whether any of the providers' hosts answers HTTP at all.
func (r *reach) knock(ctx context.Context, ask question) bool {
	ctx, cancel := context.WithTimeout(ctx, knockTimeout)
	defer cancel()
	var knocks sync.WaitGroup
	var answered atomic.Bool
	for _, name := range ask.Providers {
		p := r.config.Get().Providers[name]
		if p == nil {
			continue
		}
		knocks.Go(func() {
			req, err := http.NewRequestWithContext(ctx, http.MethodHead, p.SiteFor(ask.Country).BaseURL+"/", nil)
			if err != nil {
				return
			}
			if resp, err := r.client.Do(req); err == nil {
				resp.Body.Close()
				answered.Store(true)
				cancel()
			}
		})
	}
	knocks.Wait()
	return answered.Load()
}

func (r *reach) othersReach(ctx context.Context, ask question) bool {
	// Without our own subscription, a fleet of one gets "no responders" at once.
	r.withdrawWitness()
	defer r.offerWitness(ctx)
	data, err := json.Marshal(ask)
	if err != nil {
		return false
	}
	wait, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err = r.conn.RequestWithContext(wait, witnessSubject, data)
	// The providers may have come back between our knock and theirs.
	return err == nil && !r.knock(ctx, ask)
}

func (r *reach) offerWitness(ctx context.Context) {
	var err error
	r.witness, err = r.conn.Subscribe(witnessSubject, func(msg *nats.Msg) {
		var ask question
		if json.Unmarshal(msg.Data, &ask) != nil || slices.ContainsFunc(ask.Lanes, func(c lanes.Class) bool { return !slices.Contains(r.lanes, c) }) {
			return
		}
		if r.knock(ctx, ask) {
			_ = msg.Respond(nil) // it asks again
		}
	})
	if err != nil {
		r.log.Debug("cannot listen for other fusers", "err", err)
	}
}

func (r *reach) withdrawWitness() {
	if r.witness != nil {
		_ = r.witness.Unsubscribe() // it only fails when the connection is gone
	}
}

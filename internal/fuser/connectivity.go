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
	peerCheckSubject = "fl.witness"
	pingTimeout      = time.Second
	// checkInterval is how often a fuser that is cut off tries again.
	checkInterval = time.Second
	maxSuspects   = 10_000
)

// connectivity tells "the providers are down" from "this fuser cannot get out".
//
// When a call gets no reply while no other call does either, its report to the
// breakers is held back. The fuser sends each provider's host a HEAD request, which
// is not billed, and if none answers it asks the other fusers to try. If only they
// get through, this fuser is cut off: the breakers ignore its failures, and it takes
// no work until it gets through again. If nobody does, it is an outage like any other.
type connectivity struct {
	conn    *nats.Conn
	config  *config.Live
	log     *slog.Logger
	lanes   []lanes.Class
	publish func([]breakers.Attempt)
	client  *http.Client

	lastHeard atomic.Int64 // Unix nanoseconds
	cutOff    atomic.Bool
	suspects  chan *lookup

	// Only run uses these.
	peerChecks *nats.Subscription
	recovered  time.Time
}

// peerCheck is what a fuser asks the others: can you reach any of these, and
// do you serve all my lanes?
type peerCheck struct {
	Lanes     []lanes.Class `json:"lanes"`
	Providers []string      `json:"providers"`
	Country   string        `json:"country"`
}

func newConnectivity(deps Deps, publish func([]breakers.Attempt)) *connectivity {
	return &connectivity{
		conn: deps.Bus.Conn, config: deps.Config, log: deps.Log, lanes: deps.Lanes,
		publish: publish, suspects: make(chan *lookup, maxSuspects),
		client: &http.Client{
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: network.Dialer(0), DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func (r *connectivity) heard() { r.lastHeard.Store(time.Now().UnixNano()) }

func (r *connectivity) check() error {
	if r.cutOff.Load() {
		return errors.New("this fuser alone can reach none of them")
	}
	return nil
}

// report tells the breakers of calls that have ended. It
// holds back those that may have failed through our own network.
func (r *connectivity) report(lookups ...*lookup) {
	attempts := make([]breakers.Attempt, 0, len(lookups))
	for _, c := range lookups {
		if c.attempt == nil {
			continue
		}
		if c.silent && r.lastHeard.Load() < c.began.Add(c.attempt.Latency/2).UnixNano() {
			select {
			case r.suspects <- c:
				continue
			default:
			}
		}
		attempts = append(attempts, *c.attempt)
	}
	if len(attempts) > 0 {
		r.publish(attempts)
	}
}

func (r *connectivity) run(ctx context.Context) {
	r.answerPeers(ctx)
	defer r.stopAnsweringPeers()
	var (
		ask     peerCheck
		settled time.Time
	)
	for {
		var again <-chan time.Time
		if r.cutOff.Load() {
			again = time.After(time.Until(settled.Add(checkInterval)))
		}
		var held []*lookup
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
			ask = r.peerCheckFor(held[0].country)
		}
		// Failures from before the last check need no new one. While this fuser is
		// cut off, only the timer starts one.
		if len(held) == 0 || !r.cutOff.Load() && held[len(held)-1].ended().After(settled) {
			wasCutOff := r.cutOff.Load()
			r.conclude(!r.ping(ctx, ask) && r.peersGetThrough(ctx, ask))
			if settled = time.Now(); wasCutOff && !r.cutOff.Load() {
				r.recovered = settled
			}
		}
		r.release(held)
	}
}

func (c *lookup) ended() time.Time { return c.began.Add(c.attempt.Latency) }

func (r *connectivity) release(held []*lookup) {
	for batch := range slices.Chunk(held, 64) {
		attempts := make([]breakers.Attempt, len(batch))
		for i, c := range batch {
			attempts[i] = *c.attempt
			attempts[i].Ignored = r.cutOff.Load() || c.began.Before(r.recovered)
		}
		r.publish(attempts)
	}
}

func (r *connectivity) conclude(cutOff bool) {
	switch was := r.cutOff.Swap(cutOff); {
	case cutOff && !was:
		r.log.Error("this fuser alone can reach no provider, and takes no work until it can")
	case was && !cutOff:
		r.log.Info("this fuser takes work again")
	}
}

// peerCheckFor names the providers that are asked first about a country's numbers.
func (r *connectivity) peerCheckFor(country string) peerCheck {
	ask := peerCheck{Lanes: r.lanes, Country: country}
	for name, p := range r.config.Get().Providers {
		if weight, _ := p.WeightsFor(country); weight > 0 {
			ask.Providers = append(ask.Providers, name)
		}
	}
	return ask
}

// ping reports whether any of the providers' hosts answers HTTP at all.
func (r *connectivity) ping(ctx context.Context, ask peerCheck) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var pings sync.WaitGroup
	var answered atomic.Bool
	for _, name := range ask.Providers {
		p := r.config.Get().Providers[name]
		if p == nil {
			continue
		}
		pings.Go(func() {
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
	pings.Wait()
	return answered.Load()
}

func (r *connectivity) peersGetThrough(ctx context.Context, ask peerCheck) bool {
	// Without our own subscription, a fleet of one gets "no responders" at once.
	r.stopAnsweringPeers()
	defer r.answerPeers(ctx)
	data, err := json.Marshal(ask)
	if err != nil {
		return false
	}
	wait, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err = r.conn.RequestWithContext(wait, peerCheckSubject, data)
	// The providers may have come back between our ping and theirs.
	return err == nil && !r.ping(ctx, ask)
}

func (r *connectivity) answerPeers(ctx context.Context) {
	var err error
	r.peerChecks, err = r.conn.Subscribe(peerCheckSubject, func(msg *nats.Msg) {
		var ask peerCheck
		if json.Unmarshal(msg.Data, &ask) != nil || slices.ContainsFunc(ask.Lanes, func(c lanes.Class) bool { return !slices.Contains(r.lanes, c) }) {
			return
		}
		if r.ping(ctx, ask) {
			_ = msg.Respond(nil) // if this is lost, the other fuser asks again
		}
	})
	if err != nil {
		r.log.Debug("cannot listen for other fusers", "err", err)
	}
}

func (r *connectivity) stopAnsweringPeers() {
	if r.peerChecks != nil {
		_ = r.peerChecks.Unsubscribe() // it only fails when the connection is gone
	}
}

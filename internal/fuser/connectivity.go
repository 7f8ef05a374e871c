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
	peerCheckSubject = "fl.witness" // as the first release named it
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

	lastReply atomic.Int64 // Unix nanoseconds
	cutOff    atomic.Bool
	suspects  chan *lookup

	// Only run uses these. recovered is when this fuser last stopped being cut off.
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

func (n *connectivity) gotReply() { n.lastReply.Store(time.Now().UnixNano()) }

func (n *connectivity) check() error {
	if n.cutOff.Load() {
		return errors.New("this fuser alone can reach none of them")
	}
	return nil
}

// report tells the breakers of calls that have ended. It
// holds back those that may have failed through our own network.
func (n *connectivity) report(lookups ...*lookup) {
	attempts := make([]breakers.Attempt, 0, len(lookups))
	for _, c := range lookups {
		if c.attempt == nil {
			continue
		}
		if c.silent && n.lastReply.Load() < c.began.Add(c.attempt.Latency/2).UnixNano() {
			select {
			case n.suspects <- c:
				continue
			default:
			}
		}
		attempts = append(attempts, *c.attempt)
	}
	if len(attempts) > 0 {
		n.publish(attempts)
	}
}

func (n *connectivity) run(ctx context.Context) {
	n.answerPeers(ctx)
	defer n.stopAnsweringPeers()
	var (
		ask     peerCheck
		checked time.Time
	)
	for {
		var again <-chan time.Time
		if n.cutOff.Load() {
			again = time.After(time.Until(checked.Add(checkInterval)))
		}
		var held []*lookup
		select {
		case <-ctx.Done():
			return
		case c := <-n.suspects:
			held = append(held, c)
		case <-again:
		}
		for len(n.suspects) > 0 && len(held) < maxSuspects {
			held = append(held, <-n.suspects)
		}
		if len(held) > 0 && !n.cutOff.Load() {
			ask = n.peerCheckFor(held[0].country)
		}
		// Failures from before the last check need no new one. While this fuser is
		// cut off, only the timer starts one.
		if len(held) == 0 || !n.cutOff.Load() && held[len(held)-1].ended().After(checked) {
			wasCutOff := n.cutOff.Load()
			n.conclude(!n.ping(ctx, ask) && n.peersGetThrough(ctx, ask))
			checked = time.Now()
			if wasCutOff && !n.cutOff.Load() {
				n.recovered = checked
			}
		}
		n.release(held)
	}
}

func (c *lookup) ended() time.Time { return c.began.Add(c.attempt.Latency) }

// release reports the calls that were held back. The breakers ignore those that were made while cut off.
func (n *connectivity) release(held []*lookup) {
	for batch := range slices.Chunk(held, 64) {
		attempts := make([]breakers.Attempt, len(batch))
		for i, c := range batch {
			attempts[i] = *c.attempt
			attempts[i].Ignored = n.cutOff.Load() || c.began.Before(n.recovered)
		}
		n.publish(attempts)
	}
}

func (n *connectivity) conclude(cutOff bool) {
	switch was := n.cutOff.Swap(cutOff); {
	case cutOff && !was:
		n.log.Error("this fuser alone can reach no provider, and takes no work until it can")
	case was && !cutOff:
		n.log.Info("this fuser takes work again")
	}
}

// peerCheckFor names the providers that are asked first about a country's numbers.
func (n *connectivity) peerCheckFor(country string) peerCheck {
	ask := peerCheck{Lanes: n.lanes, Country: country}
	for name, p := range n.config.Get().Providers {
		if weight, _ := p.WeightsFor(country); weight > 0 {
			ask.Providers = append(ask.Providers, name)
		}
	}
	return ask
}

// ping reports whether any of the providers' hosts answers HTTP at all.
func (n *connectivity) ping(ctx context.Context, ask peerCheck) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var pings sync.WaitGroup
	var answered atomic.Bool
	for _, name := range ask.Providers {
		p := n.config.Get().Providers[name]
		if p == nil {
			continue
		}
		pings.Go(func() {
			req, err := http.NewRequestWithContext(ctx, http.MethodHead, p.SiteFor(ask.Country).BaseURL+"/", nil)
			if err != nil {
				return
			}
			if resp, err := n.client.Do(req); err == nil {
				resp.Body.Close()
				answered.Store(true)
				cancel()
			}
		})
	}
	pings.Wait()
	return answered.Load()
}

func (n *connectivity) peersGetThrough(ctx context.Context, ask peerCheck) bool {
	// Without our own subscription, a fleet of one gets "no responders" at once.
	n.stopAnsweringPeers()
	defer n.answerPeers(ctx)
	data, err := json.Marshal(ask)
	if err != nil {
		return false
	}
	wait, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err = n.conn.RequestWithContext(wait, peerCheckSubject, data)
	// The providers may have come back between our ping and theirs.
	return err == nil && !n.ping(ctx, ask)
}

func (n *connectivity) answerPeers(ctx context.Context) {
	var err error
	n.peerChecks, err = n.conn.Subscribe(peerCheckSubject, func(msg *nats.Msg) {
		var ask peerCheck
		if json.Unmarshal(msg.Data, &ask) != nil || slices.ContainsFunc(ask.Lanes, func(c lanes.Class) bool { return !slices.Contains(n.lanes, c) }) {
			return
		}
		if n.ping(ctx, ask) {
			_ = msg.Respond(nil) // if this is lost, the other fuser asks again
		}
	})
	if err != nil {
		n.log.Debug("cannot listen for other fusers", "err", err)
	}
}

func (n *connectivity) stopAnsweringPeers() {
	if n.peerChecks != nil {
		_ = n.peerChecks.Unsubscribe() // it only fails when the connection is gone
	}
}

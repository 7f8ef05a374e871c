package fuser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

// run carries out the commands of one verification.Machine. It decides nothing.
// One goroutine owns it; each call runs on its own.
type run struct {
	f       *Fuser
	order   *verification.Order
	store   *verdicts.Writer
	machine verification.Machine
	work    lanes.Work
	// withheld are the providers that it leaves to a fuser with another config.
	withheld []string
	// arrived is its place in the queues for seats.
	arrived time.Time
	start   start

	// calling ends the calls, and waiting only their wait for a seat.
	calling, waiting context.Context
	stopWaiting      context.CancelFunc
	// polling ends the lookups that are between two calls.
	polling context.Context
	running []*lookup
	ended   chan *lookup
	timer   *time.Timer
	// known is what the machine was told of the providers.
	known []verification.Provider
	// hedges are the second calls that it makes beside shared ones.
	hedges sync.WaitGroup
	// unreported are the calls that ended while the first verdict waited. Health
	// hears of them together.
	unreported []*lookup
	// deciding is set while the first verdict waits, and providerWait is how much of that was for answers.
	deciding     bool
	providerWait time.Duration

	// expected is by provider, and does not change once the run has begun.
	expected map[string]*bulkhead.Expectation
}

// providers gives what the machine needs to know of those that the config has.
func (r *run) providers(names []string) []verification.Provider {
	o := r.order
	query := carrier.Query{Phone: o.Phone, SwapWindow: o.Plan.SwapWindow, LastVerified: o.LastVerified}
	r.f.cache.use(o)
	providers := make([]verification.Provider, 0, len(names))
	for _, name := range names {
		if target, err := r.target(name); err == nil {
			providers = append(providers, verification.Provider{
				Name: name, Sees: target.Sees(query), Packages: target.settings.Packages, Cached: r.f.cache.get(o, name),
			})
		}
	}
	r.known = providers
	return providers
}

// drive runs the machine from its first event until it is Done, and gives the job that
// it leaves, if any. No more than maxLookups lookups can be under way at once.
func (r *run) drive(ctx context.Context, event verification.Event, maxLookups int) (*verification.Job, error) {
	r.waiting, r.stopWaiting = context.WithCancel(r.calling)
	r.ended = make(chan *lookup, maxLookups)
	r.start.begin()
	defer r.finish()
	var stopPolling context.CancelFunc
	r.polling, stopPolling = context.WithCancel(ctx)
	defer stopPolling() // before finish, which would wait for them
	for {
		commands := r.machine.Step(time.Now(), event)
		event = nil
		for _, command := range commands {
			if _, asks := command.(verification.Ask); !asks {
				r.start.opened()
			}
			if done, ok := command.(verification.Done); ok {
				return done.Job, nil
			}
			var err error
			if event, err = r.execute(ctx, command); err != nil {
				return nil, err
			}
		}
		r.start.opened()
		if event == nil {
			if event = r.await(ctx); event == nil {
				return nil, ctx.Err()
			}
		}
	}
}

// execute carries out a command, and gives the event that answers it, if it has one.
func (r *run) execute(ctx context.Context, command verification.Command) (verification.Event, error) {
	o, f := r.order, r.f
	if f.Verdicts.Erased(o) {
		return nil, verdicts.ErrErased
	}
	switch c := command.(type) {
	case verification.Ask:
		r.ask(c)
	case verification.WaitUntil:
		r.waitUntil(c.At)
	case verification.StopWaiting:
		r.decided()
	case verification.Revise:
		return r.revise(ctx, c)
	case verification.Reply:
		r.reply(verdicts.Found{BodyHash: o.BodyHash, Revision: c.Revision})
	case verification.CountSwapCheck:
		f.Unheard.SwapCheck(o.Country, c.Checked, c.Allowed)
	case verification.Announce:
		if c.Own {
			f.metrics.countVerdict(&c.Revision.Verdict)
		}
		return nil, f.Announcer.Announce(ctx, r.store, c)
	case verification.Revoke:
		return nil, r.store.Persist(ctx, func(ctx context.Context) error { return f.Announcer.RevokeFor(ctx, c.Revision) })
	case verification.UpdateHold:
		return nil, r.store.UpdateHold(ctx, c.Job)
	case verification.FollowUp:
		err := r.store.FollowUp(ctx, c.Job)
		if errors.Is(err, verdicts.ErrFull) {
			f.metrics.followUpsRefused.Inc()
			err = f.Unheard.Ended(ctx, o.Tenant, o.Country, c.Unheard)
		}
		return nil, err
	case verification.ReportUnheard:
		return nil, f.Unheard.Ended(ctx, o.Tenant, o.Country, c.Providers)
	default:
		return nil, fmt.Errorf("no way to carry out a %T", c)
	}
	return nil, nil
}

func (r *run) revise(ctx context.Context, c verification.Revise) (verification.Event, error) {
	revisions, err := r.store.Revise(ctx, c)
	if reused, ok := errors.AsType[*verdicts.IDReusedError](err); ok {
		if c.Previous == nil {
			r.reply(reused.By)
		}
		return verification.IDReused{}, nil
	}
	if errors.Is(err, verdicts.ErrFull) {
		r.f.metrics.holdsRefused.Inc()
		return verification.HoldsFull{}, nil
	}
	return verification.Stored{Revisions: revisions}, err
}

// reply tells the ingest of the verdict under the order's id, which may be another request's.
func (r *run) reply(found verdicts.Found) {
	if r.order.Waiting {
		reply := verdicts.Reply{Key: r.store.Key, BodyHash: found.BodyHash, ProviderWait: r.providerWait, JSON: found.JSON}
		_ = reply.Send(r.f.Bus.Conn, r.order.Ingest) // without NATS the caller times out, and asks again
	}
}

// await gives the next event, or nil if ctx ends first.
func (r *run) await(ctx context.Context) verification.Event {
	var timer <-chan time.Time
	if r.deciding {
		timer = r.timer.C
	}
	var event verification.Event
	select {
	case c := <-r.ended:
		event = r.receive(c)
	case <-timer:
		event = verification.Timer{}
		if len(r.ended) > 0 { // an answer in hand beats the clock, and sets the timer again
			event = r.receive(<-r.ended)
		}
	case <-ctx.Done():
		return nil
	}
	for _, c := range r.running {
		if r.deciding && c.seated.Swap(false) {
			r.machine.Step(time.Now(), verification.Seated{Provider: c.provider})
		}
	}
	return event
}

func (r *run) receive(c *lookup) verification.LookupEnded {
	r.running = slices.DeleteFunc(r.running, func(other *lookup) bool { return other == c })
	if r.deciding {
		r.unreported = append(r.unreported, c)
	} else {
		r.f.connectivity.report(c)
	}
	return c.result
}

func (r *run) waitUntil(at time.Time) {
	if r.timer != nil {
		r.timer.Reset(time.Until(at))
		return
	}
	r.timer, r.deciding = time.NewTimer(time.Until(at)), true
	r.f.active.Add(1)
}

// decided ends the first verdict's wait.
func (r *run) decided() {
	r.stopWaiting()
	for _, e := range r.expected {
		e.End()
	}
	if !r.deciding {
		return
	}
	r.deciding = false
	r.timer.Stop()
	r.providerWait = r.start.sinceSeated()
	r.f.connectivity.report(r.unreported...)
	r.f.active.Add(-1)
}

// finish waits for every call to end, so that health hears what really happened. The
// providers' timeouts bound that.
func (r *run) finish() {
	r.decided()
	for len(r.running) > 0 {
		r.receive(<-r.ended)
	}
	r.hedges.Wait()
	r.storeLateCost()
}

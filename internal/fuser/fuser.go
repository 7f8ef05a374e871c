// Package fuser takes orders from the lanes, asks the providers, and stores
// the verdicts.
//
// What to do is decided by package verification, for orders, holds and follow-ups
// alike. An order is acked, or a job rewritten, only once its run has ended. So a
// crash anywhere leaves it to be run again, and that run finds what was stored.
package fuser

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/node"
	"github.com/fuseline/fuseline/internal/unheard"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/lanes"
)

// Parts are what a fuser works with. The caller runs those that need running.
type Parts struct {
	Breakers  *breakers.View
	Bulkheads *bulkhead.Set
	Verdicts  *verdicts.Store
	Unheard   *unheard.Reporter
	Announcer *verdicts.Announcer
	// Lanes are the classes that it serves.
	Lanes []lanes.Class
	// Alone is set when no other fuser can take over, so that stopping first
	// empties the lanes.
	Alone bool
}

// Fuser is one process's fuser.
type Fuser struct {
	Parts
	env      *node.Env
	metrics  *metrics
	reporter *admission.Reporter
	adapters adapters
	cache    *cache
	reach    *reach
	intake   *intake
	orders   verdicts.OrderDecoder
	forgets  *nats.Subscription

	// active counts the verifications that wait for providers.
	active atomic.Int64
	// refreshing has a value for each call of a recheck that waits for a seat, after
	// its missing provider has answered. New rechecks queue behind those, or they
	// would start faster than the other providers can follow.
	refreshing chan struct{}
}

// stopTimeout is how long a stopping fuser works on. What is left then stays in its lane.
const stopTimeout = 20 * time.Second

// New makes a fuser and its lanes' consumers.
func New(ctx context.Context, env *node.Env, parts Parts) (f *Fuser, err error) {
	f = &Fuser{Parts: parts, env: env, metrics: newMetrics(env), cache: newCache(env.Config), refreshing: make(chan struct{}, maxJobsUnseated)}
	f.reach = newReach(env, parts.Lanes, func(calls []breakers.Attempt) { f.Breakers.Report(int(f.active.Load()), calls...) })
	if f.intake, err = newIntake(ctx, f); err != nil {
		return nil, err
	}
	f.reporter = admission.NewReporter(env.ID, env.Bus.Conn, env.Log, parts.Lanes, f.freeSeats)
	f.forgets, err = env.Bus.Conn.Subscribe(bus.SubjectForget, func(msg *nats.Msg) { f.cache.revoke(string(msg.Data)) })
	if err != nil {
		return nil, fmt.Errorf("subscribe to revocations: %w", err)
	}
	env.Ready.Check("providers", f.reach.check)
	return f, nil
}

func (f *Fuser) freeSeats() int {
	if f.reach.cutOff.Load() {
		return 0
	}
	return f.Bulkheads.Free()
}

// Run works until ctx ends, and then finishes what it has taken.
func (f *Fuser) Run(ctx context.Context) error {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, stop) })()

	var helpers sync.WaitGroup
	var reporterErr error
	helpers.Go(func() { reporterErr = f.reporter.Run(working) })
	helpers.Go(func() { f.reach.run(working) })
	helpers.Go(func() { f.forgetAfterOutages(working) })

	f.intake.run(ctx, working)
	stop()
	helpers.Wait()
	_ = f.forgets.Unsubscribe() // it only fails when the connection is gone
	f.adapters.close()
	f.cache.close()
	return reporterErr
}

// forgetAfterOutages treats every cached number as revoked, since a revocation may have been missed.
func (f *Fuser) forgetAfterOutages(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.env.Bus.Reconnected():
			f.cache.revokeAll()
		}
	}
}

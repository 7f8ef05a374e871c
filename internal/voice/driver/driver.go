// Package driver carries out the voice calls that package voice has stored. It
// runs each call's job: it asks package call for the next action, stores the call,
// and performs the action against the carrier, the breakers or the webhooks.
package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// seats is how many of one tenant's calls a fuser takes steps in at once.
	// A call holds a seat only during a command, not while it rings or speaks.
	seats = 256
	// A step is tried for this long before the job's own backoff takes over.
	saveTries, savePause = 60, 500 * time.Millisecond
	// While the fleet's configs differ, a fuser that lacks a call's route leaves the call to
	// another, and looks again every routePause. It stops waiting once the call is routeWait old.
	routeWait, routePause = 10 * time.Minute, 500 * time.Millisecond
	// saveUpdateTimeout is how long saveUpdate tries.
	saveUpdateTimeout = 2 * bus.AttemptTimeout
)

// Deps is what a Driver uses.
type Deps struct {
	Config   *config.Live
	Log      *slog.Logger
	Metrics  prometheus.Registerer
	Store    *jobs.Store
	Runner   *jobs.Runner
	Erasures *history.Ledger
	Peers    *peers.View
	Breakers *breakers.View
	Webhooks *deliver.Engine
}

// Driver carries out calls. It is safe for concurrent use.
type Driver struct {
	config   *config.Live
	log      *slog.Logger
	store    *jobs.Store
	erasures *history.Ledger
	peers    *peers.View
	breakers *breakers.View
	webhooks *deliver.Engine
	http     *http.Client

	completed, attempts *prometheus.CounterVec
}

// New has the runner carry out the stored calls. Call it before the runner runs.
func New(deps Deps) *Driver {
	metrics := promauto.With(deps.Metrics)
	d := &Driver{
		config: deps.Config, log: deps.Log, store: deps.Store, erasures: deps.Erasures,
		peers: deps.Peers, breakers: deps.Breakers, webhooks: deps.Webhooks, http: newHTTPClient(),
		completed: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_calls_total",
			Help: "Completed voice calls, by result. Every choice counts as choice.",
		}, []string{"result"}),
		attempts: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_call_attempts_total",
			Help: "Attempts of completed voice calls, by route and outcome.",
		}, []string{"route", "outcome"}),
	}
	for _, result := range []string{"choice", call.NoInput, call.Unreached, call.Failed} {
		d.completed.WithLabelValues(result)
	}
	deps.Runner.Handle(voice.JobKind, jobs.Options{Seats: seats}, d.handle)
	return d
}

// Run closes the driver's idle connections when ctx ends.
func (d *Driver) Run(ctx context.Context) error {
	<-ctx.Done()
	d.http.CloseIdleConnections()
	return nil
}

// update records what came of an action. It is a function so that it can be applied
// again if an event has changed the stored call in the meantime.
type update func(*call.Call)

// handle takes a call's steps until it has to wait. Each action is stored
// before it is performed, together with the update from the one before.
func (d *Driver) handle(ctx context.Context, job *jobs.Job) (done bool, err error) {
	if d.lacksRoute(job) {
		job.Due = time.Now().Add(routePause)
		return false, nil
	}
	// Once an action is stored, shutdown waits for it and for its update. Otherwise
	// the next driver could not tell whether the command had been sent.
	uncancelled := context.WithoutCancel(ctx)
	var unsaved update
	for failures := 0; ctx.Err() == nil; {
		before, cfg := job.State, d.config.Get()
		c, action, err := d.step(job, unsaved, rulesOf(cfg))
		if err != nil {
			return false, err
		}
		idle := action.Kind == call.Wait || action.Kind == call.Forget
		if idle && unsaved == nil && failures == 0 {
			return action.Kind == call.Forget, nil // the runner stores the job
		}
		if err := job.Save(uncancelled); err != nil {
			if failures++; errors.Is(err, jobs.ErrChanged) || failures == saveTries {
				return false, errors.Join(err, d.saveUpdate(uncancelled, job, unsaved))
			}
			// The write may have been stored, and another driver would then assume that
			// the command was sent, and count a try or skip the receipt. We know that
			// it was not, so we take the same step again from the earlier state.
			job.State = before
			bus.Pause(ctx, savePause)
			continue
		}
		if idle {
			return false, nil
		}
		failures = 0
		if unsaved, err = d.perform(uncancelled, cfg, c, action); err != nil {
			return false, err
		}
	}
	return false, errors.Join(ctx.Err(), d.saveUpdate(uncancelled, job, unsaved))
}

// lacksRoute reports whether a call needs a route that only a newer config than this fuser's may have.
func (d *Driver) lacksRoute(job *jobs.Job) bool {
	cfg := d.config.Get()
	if len(cfg.Voice.Routes) > 0 && d.peers.Agreed(peers.Whole) {
		return false
	}
	c, err := voice.Load(job)
	if err != nil || c.Erased || time.Since(c.Created) > routeWait || d.peers.Confirmed(peers.Whole, c.Created) {
		return false
	}
	return len(cfg.Voice.Routes) == 0 || slices.ContainsFunc(c.Legs, func(l *call.Leg) bool { return voice.RouteOf(cfg, l.Name, l.Account) == nil })
}

// step moves the job's call on to its next action, in memory.
func (d *Driver) step(job *jobs.Job, unsaved update, rules call.Rules) (*call.Call, call.Action, error) {
	c, err := voice.Load(job)
	if err != nil {
		return nil, call.Action{}, err
	}
	if unsaved != nil {
		unsaved(c)
	}
	if d.erasures.Covers(voice.RequestOf(c)) {
		c.Erase()
	}
	due := time.Now()
	action := c.Step(due, rules)
	if action.Kind == call.Wait {
		due = action.Until
	}
	return c, action, voice.Put(job, c, due)
}

// saveUpdate applies an update to the call as it is stored now. It is for when the
// handler cannot save, most often because an event came in during the command.
func (d *Driver) saveUpdate(ctx context.Context, job *jobs.Job, unsaved update) error {
	if unsaved == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, saveUpdateTimeout)
	defer cancel()
	return d.store.Modify(ctx, job.Kind, job.Queue, job.Key, func(stored *jobs.Job) error {
		c, err := voice.Load(stored)
		if err != nil {
			return err
		}
		unsaved(c)
		return voice.Put(stored, c, time.Now())
	})
}

func (d *Driver) perform(ctx context.Context, cfg *config.Config, c *call.Call, a call.Action) (update, error) {
	var reply call.Reply
	switch a.Kind {
	case call.Pick:
		return d.pick(ctx, cfg, c, a)
	case call.Report:
		return nil, d.report(c, c.Legs[a.Leg])
	case call.Publish:
		if err := d.publish(ctx, c); err != nil {
			return nil, fmt.Errorf("publish a completed call: %w", err)
		}
	default:
		sent := time.Now()
		reply = d.command(ctx, cfg, c, a)
		reply.Latency = time.Since(sent)
	}
	now := time.Now()
	return func(c *call.Call) { c.Done(now, a, reply) }, nil
}

func (d *Driver) publish(ctx context.Context, c *call.Call) error {
	shown := voice.View(c)
	data, err := wire.Marshal(shown)
	if err != nil {
		return err
	}
	event := deliver.Event{Tenant: c.Tenant, ID: c.ID, Type: deliver.TypeCall, Time: c.Completed, Received: c.Created, Phone: c.Phone, Data: data}
	if err := d.webhooks.Publish(ctx, event); err != nil {
		return err
	}
	result := c.Result
	if c.Chose() {
		result = "choice"
	}
	d.completed.WithLabelValues(result).Inc()
	for _, l := range c.Legs {
		d.attempts.WithLabelValues(l.Name, string(l.Disposition)).Inc()
	}
	if shown.Receipt == voice.ReceiptFailed {
		d.log.Warn("a call's receipt could not be sent", "tenant", c.Tenant, "case_number", c.CaseNumber(), "cause", c.Text.Detail)
	}
	return nil
}

func rulesOf(cfg *config.Config) call.Rules {
	v := &cfg.Voice
	rules := call.Rules{
		CountAsFailure: v.CountAsFailure, Retention: cfg.Retention.Calls,
		RingTimeout: v.RingTimeout, InputTimeout: v.InputTimeout, EventTimeout: v.EventTimeout,
		BackupNotice: v.BackupNotice, Confirmation: v.Confirmation, Goodbye: v.Goodbye, Receipt: v.Receipt,
	}
	for _, route := range v.Routes {
		rules.Routes = append(rules.Routes, route.Name)
		rules.CommandTimeout = max(rules.CommandTimeout, route.Timeout)
	}
	return rules
}

// Package app makes a process out of roles. Every binary is a thin main over it.
package app

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/node"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/lanes"
)

// Roles are the jobs that a process does.
type Roles struct{ Ingest, Fuser, Auditor bool }

// AllRoles is what `fuseline serve` does.
var AllRoles = Roles{Ingest: true, Fuser: true, Auditor: true}

func (r Roles) String() string {
	switch {
	case r == AllRoles:
		return "serve"
	case r.Ingest:
		return "ingest"
	case r.Fuser:
		return "fuser"
	}
	return "auditor"
}

// Options are fixed for the life of a process.
type Options struct {
	Roles Roles
	// Lanes are the classes that the fuser serves; empty means all.
	Lanes []lanes.Class
	// Config is what ConfigPath held at the start.
	Config     *config.Config
	ConfigPath string
	DataDir    string

	// Port 0 picks a free one.
	Listen, AdminListen, NATSListen string
	// CertFile and KeyFile, if set, put every listener under TLS.
	CertFile, KeyFile string
	// NATSURL is an external server; without one, a server is embedded.
	NATSURL     string
	NATSOptions []nats.Option
	// DrainDelay is how long a stopping process stays unready before it stops
	// taking requests, for load balancers to notice.
	DrainDelay time.Duration
	// DemoRoutes, set only by the demo, adds its own to the operator API.
	DemoRoutes func(*admin.Mux)

	Log *slog.Logger
}

// Process is a running set of roles.
type Process struct {
	options       Options
	env           *node.Env
	registry      *prometheus.Registry
	broker        *broker.Broker
	public, admin *listener
	certificate   *certificate
	reloads       *reloadMetrics
	reloading     sync.Mutex

	// phase is why the process is not ready, or nil.
	phase   atomic.Pointer[error]
	started chan struct{}
	closers []func()
}

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("stopping")
)

// Open binds the listeners, and starts or dials NATS. Run must follow.
func Open(o Options) (_ *Process, err error) {
	tune.PadHeap()
	if len(o.Lanes) == 0 {
		o.Lanes = []lanes.Class{lanes.P0, lanes.P1, lanes.P2, lanes.P3}
	}
	o.Lanes = slices.Compact(slices.Sorted(slices.Values(o.Lanes)))
	p := &Process{options: o, registry: newRegistry(), started: make(chan struct{})}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	p.env = &node.Env{
		ID: o.Roles.String() + "-" + strings.ToLower(rand.Text()[:10]), Config: config.NewLive(o.Config),
		Log: o.Log, Metrics: replacingRegistry{p.registry}, Ready: &node.Readiness{}, DataDir: o.DataDir,
	}
	p.reloads = newReloadMetrics(p.registry)
	p.phase.Store(&errStarting)
	p.env.Ready.Check("process", func() error { return *p.phase.Load() })

	if err := p.listen(); err != nil {
		return nil, err
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	p.env.Ready.Check("nats", p.env.Bus.Connected)
	return p, nil
}

func (p *Process) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

// Started is closed once the roles are running.
func (p *Process) Started() <-chan struct{} { return p.started }

// URL is the public listener's, if there is one.
func (p *Process) URL() string { return p.public.url() }

// AdminURL is the admin listener's.
func (p *Process) AdminURL() string { return p.admin.url() }

// NATSURL is where other processes reach this one's NATS server.
func (p *Process) NATSURL() string {
	if p.broker == nil {
		return p.options.NATSURL
	}
	return p.broker.URL()
}

// Run serves until ctx ends. It then goes unready, stops taking requests,
// finishes those it has accepted, and closes the stores.
func (p *Process) Run(ctx context.Context) error {
	defer p.close()
	parts := []part{{stageDoor, "process", func(stop context.Context) error {
		select {
		case <-ctx.Done():
		case <-stop.Done():
		}
		p.phase.Store(&errStopping)
		p.env.Log.Info("stopping")
		bus.Pause(stop, p.options.DrainDelay)
		return nil
	}}}
	if p.public != nil {
		parts = append(parts, part{stageDoor, "public listener", p.public.run})
	}
	return runParts(append(parts, part{stageWork, "", p.runRoles}, part{stageLast, "admin listener", p.admin.run}))
}

func (p *Process) runRoles(ctx context.Context) error {
	w := &wiring{Process: p}
	if err := w.wire(ctx); err != nil {
		w.release()
		if ctx.Err() != nil {
			err = nil // it was stopped while waiting for NATS
		}
		return err
	}
	return runParts(append(w.parts, part{stageFirst, "", func(stop context.Context) error {
		var ready error
		p.phase.CompareAndSwap(&errStarting, &ready)
		p.env.Log.Info("ready", "version", version.Number, "process", p.env.ID, "api", p.URL(), "admin", p.AdminURL(), "nats", p.embeddedURL())
		close(p.started)
		select {
		case <-ctx.Done():
		case <-stop.Done():
		}
		return nil
	}}))
}

// release frees the parts made so far, by running each with its context already ended.
func (w *wiring) release() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, made := range w.parts {
		_ = made.run(ended) // the fault that led here is the one to report
	}
}

// embeddedURL can be logged; an external one may hold a password.
func (p *Process) embeddedURL() string {
	if p.broker == nil {
		return "external"
	}
	return p.broker.URL()
}

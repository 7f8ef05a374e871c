// Package app is the core of a process: its listeners, its NATS connection,
// config reloads, the parts that every role has, and the order in which parts
// stop. It imports no role. Each role is wired in a package below this one, so
// that a binary links only the roles that it runs.
package app

import (
	"context"
	"crypto/rand"
	"crypto/tls"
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
	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/policy"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/internal/version"
)

// Options are fixed for the life of a process.
type Options struct {
	// Name begins the process's ID.
	Name  string
	Roles []Role
	// Config is what ConfigPath held at the start.
	Config     *config.Config
	ConfigPath string
	DataDir    string

	// Port 0 picks a free one.
	Listen, AdminListen, NATSListen string
	// CertFile and KeyFile, if set, put every listener under TLS.
	CertFile, KeyFile string
	// NATSURL is an external server; without one, Embed starts a server.
	NATSURL     string
	NATSOptions []nats.Option
	Embed       func(Options, *tls.Config) (Broker, error)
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
	id            string
	bus           *bus.Bus
	config        *config.Live
	log           *slog.Logger
	ready         Readiness
	alarm         *alerts.Alarm
	quorum        *bus.Quorum
	registry      *prometheus.Registry
	broker        Broker
	public, admin *listener
	certificate   *certificate
	reloads       *reloadMetrics
	policies      *policy.Log
	reloading     sync.Mutex

	// phase points to errStarting, then to nil, and last to errStopping.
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
	tune.PaceCollector()
	p := &Process{
		options: o, id: o.Name + "-" + strings.ToLower(rand.Text()[:10]), config: config.NewLive(o.Config), log: o.Log,
		registry: newRegistry(), started: make(chan struct{}),
	}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	p.reloads = newReloadMetrics(p.registry)
	p.phase.Store(&errStarting)
	p.ready.Check("process", func() error { return *p.phase.Load() })

	if err := p.listen(); err != nil {
		return nil, err
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	p.ready.Check("nats", p.bus.Connected)
	p.watchStorage()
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
	// Within a stage, parts stop in the order of this list. So the process is
	// unready for the whole drain delay before its public listener closes.
	parts := []part{{stageIntake, "process", func(stop context.Context) error {
		select {
		case <-ctx.Done():
		case <-stop.Done():
		}
		p.phase.Store(&errStopping)
		p.log.Info("stopping")
		bus.Pause(stop, p.options.DrainDelay)
		return nil
	}}}
	if p.public != nil {
		parts = append(parts, part{stageIntake, "public listener", p.public.run})
	}
	parts = append(parts, part{StageSupport, "alarm", p.alarm.Run})
	return runParts(append(parts, part{StageWork, "", p.runRoles}, part{StageLast, "admin listener", p.admin.run}))
}

// runRoles wires the roles and runs their parts. It is itself a part, so that the
// listeners answer probes while the wiring waits for NATS.
func (p *Process) runRoles(ctx context.Context) error {
	w := &Wiring{
		ID: p.id, Bus: p.bus, Config: p.config, Log: p.log, Metrics: p.registry, Ready: &p.ready, Room: p.room,
		DataDir: p.options.DataDir, Embedded: p.broker != nil, process: p,
	}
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
		p.log.Info("ready", "version", version.Number, "process", p.id, "api", p.URL(), "admin", p.AdminURL(), "nats", p.embeddedURL())
		close(p.started)
		select {
		case <-ctx.Done():
		case <-stop.Done():
		}
		return nil
	}}))
}

// release frees the parts made so far, by running each with its context already ended.
func (w *Wiring) release() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, made := range w.parts {
		_ = made.run(ended) // the error that stopped the wiring is reported instead
	}
}

// embeddedURL is the NATS URL for the log. An external server's is left out,
// because it may hold a password.
func (p *Process) embeddedURL() string {
	if p.broker == nil {
		return "external"
	}
	return p.broker.URL()
}

// Package peers is what each process knows of the others: which config they run, and
// how far their clocks are off.
//
// Processes do not reload at the same moment, and a config does not say which of two
// is newer. So what one config lacks may have been removed, or may not have arrived.
// Before a process drops work for that reason, it asks its [View].
package peers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	subject = "fl.peers"
	// beatEvery is how often a process announces itself, and reads the clocks of NATS.
	beatEvery = time.Second
	// A process counts as running for runningFor after it was heard.
	runningFor = 3*beatEvery + bus.AttemptTimeout
	// An ingest that has gone may be restarting, so its config counts for rememberFor.
	rememberFor = time.Minute
)

var beatFormat = bus.Format{Name: "process's announcement", Newest: 1}

// Process is one running process, as it describes itself.
type Process struct {
	ID         string `json:"id"`
	ConfigHash string `json:"config_hash"`
	// ConfigAgeMS is how long that config has been in force there.
	ConfigAgeMS int64 `json:"config_age_ms"`
	// ClockSkewMS is how far its clock is ahead of that of NATS.
	ClockSkewMS int64 `json:"clock_skew_ms"`
}

// beat is a process's announcement. It holds no time of day, so it needs no common clock.
type beat struct {
	Process
	// Endpoints is the digest of that part. Groups has one for each group of tenants.
	Endpoints string            `json:"endpoints"`
	Groups    map[uint32]string `json:"groups,omitempty"`
	Ingest    bool              `json:"ingest,omitempty"`
	Fuser     bool              `json:"fuser,omitempty"`
	Stopped   bool              `json:"stopped,omitempty"`
}

// peer is the latest that is known of a process, with times by our clock.
type peer struct {
	beat
	loaded, heard time.Time
	// fromOrders is set for an ingest that is known only from its orders, as those of the first release are.
	fromOrders bool
}

func (p *peer) running(now time.Time) bool { return !p.Stopped && now.Sub(p.heard) < runningFor }

// Deps is what a View uses.
type Deps struct {
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// View is one process's knowledge of the fleet. It is safe for concurrent use.
type View struct {
	deps     Deps
	clocks   map[string]*bus.Clock // by lane stream
	sub      *nats.Subscription
	newcomer chan struct{}

	mu     sync.Mutex
	self   peer
	others map[string]*peer
	// left says when this process replaced each of its earlier configs.
	left map[string]time.Time
	// listening is when it last began to hear the others, after so many outages of NATS.
	listening time.Time
	outages   uint64
}

// NewView does no I/O.
func NewView(d Deps) *View {
	v := &View{
		deps: d, newcomer: make(chan struct{}, 1), others: map[string]*peer{}, left: map[string]time.Time{},
		clocks: map[string]*bus.Clock{},
	}
	for _, stream := range []string{bus.StreamLanes, bus.StreamLanesP0} {
		v.clocks[stream] = bus.NewClock(d.Bus, stream)
	}
	v.self.ID = d.ID
	v.update()
	v.register(d.Metrics)
	return v
}

// JoinAsIngest says that this process accepts work under its config.
func (v *View) JoinAsIngest() { v.join(&v.self.Ingest) }

// JoinAsFuser says that this process carries out work under its config.
func (v *View) JoinAsFuser() { v.join(&v.self.Fuser) }

func (v *View) join(role *bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	*role = true
}

// Clock is that of a lane stream.
func (v *View) Clock(stream string) *bus.Clock { return v.clocks[stream] }

// Prepare reads the clocks and starts listening. It may be repeated until it succeeds.
func (v *View) Prepare(ctx context.Context) (err error) {
	for _, clock := range v.clocks {
		if err := clock.Read(ctx); err != nil {
			return err
		}
	}
	if v.sub, err = v.deps.Bus.Conn.Subscribe(subject, v.hear); err != nil {
		return fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return nil
}

// Run announces this process until ctx ends.
func (v *View) Run(ctx context.Context) error {
	var clocks sync.WaitGroup
	defer clocks.Wait()
	for _, clock := range v.clocks {
		// After a failure the last reading stands.
		clocks.Go(func() { bus.Every(ctx, beatEvery, nil, func() { _ = clock.Read(ctx) }) })
	}
	tick := time.Tick(beatEvery)
	var logged warnings
	for {
		reloaded := v.deps.Config.Changed()
		v.announce(false)
		v.logChanges(&logged)
		select {
		case <-ctx.Done():
			v.announce(true)
			_ = v.sub.Unsubscribe() // it only fails when the connection is gone
			return nil
		case <-tick:
		case <-reloaded:
		case <-v.newcomer:
		}
	}
}

func (v *View) announce(stopped bool) {
	connected, outages := v.deps.Bus.Connected() == nil, v.deps.Bus.Outages()
	v.mu.Lock()
	now := v.update()
	if !connected {
		v.listening = time.Time{}
	} else if v.listening.IsZero() || v.outages != outages {
		v.listening, v.outages = now, outages
	}
	maps.DeleteFunc(v.others, func(_ string, p *peer) bool { return v.hasListened(now) && now.Sub(p.heard) > rememberFor })
	b := v.self.beat
	v.mu.Unlock()

	b.ClockSkewMS, b.Stopped = v.skew().Milliseconds(), stopped
	if msg, err := beatFormat.Encode(subject, b); err == nil {
		_ = v.deps.Bus.Conn.PublishMsg(msg) // the next one takes its place
	}
}

// update brings self up to date, and gives the time. It needs the lock.
func (v *View) update() (now time.Time) {
	now = time.Now()
	if cfg := v.deps.Config.Get(); cfg.Hash != v.self.ConfigHash || v.self.loaded.IsZero() {
		v.left[v.self.ConfigHash] = now
		v.self.ConfigHash, v.self.loaded = cfg.Hash, now
		v.self.Endpoints, v.self.Groups = endpointDigests(cfg)
	}
	v.self.heard, v.self.ConfigAgeMS = now, now.Sub(v.self.loaded).Milliseconds()
	return now
}

// hasListened reports whether every running process has had time to be heard. It needs the lock.
func (v *View) hasListened(now time.Time) bool {
	return !v.listening.IsZero() && v.outages == v.deps.Bus.Outages() && now.Sub(v.listening) > beatEvery+beatEvery/2
}

func (v *View) hear(msg *nats.Msg) {
	var b beat
	if err := beatFormat.Decode(msg.Header, msg.Data, &b); err != nil || b.ID == v.deps.ID {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.others[b.ID] == nil { // it need not wait a whole beat to learn of us
		bus.Notify(v.newcomer)
	}
	now := time.Now()
	v.others[b.ID] = &peer{beat: b, heard: now, loaded: now.Add(-time.Duration(b.ConfigAgeMS) * time.Millisecond)}
}

// SawOrder notes the config under which an ingest accepted a request. An order can
// overtake the announcement of its config, and the first release announces none.
func (v *View) SawOrder(ingest, configHash string, accepted time.Time) {
	if ingest == v.deps.ID {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch p := v.others[ingest]; {
	case p != nil && accepted.Before(p.heard):
	case p == nil || p.ConfigHash != configHash:
		b := beat{Process: Process{ID: ingest, ConfigHash: configHash}, Ingest: true}
		v.others[ingest] = &peer{beat: b, loaded: accepted, heard: accepted, fromOrders: true}
	case p.fromOrders:
		p.heard = accepted
	}
}

// Processes lists the running processes by id, this one included. Those of the first release are left out.
func (v *View) Processes() []Process {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.update()
	all := []Process{v.self.Process}
	all[0].ClockSkewMS = v.skew().Milliseconds()
	for _, p := range v.others {
		if p.running(now) && !p.fromOrders {
			all = append(all, p.Process)
		}
	}
	slices.SortFunc(all, func(a, b Process) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// skew is the largest against any lane's leader.
func (v *View) skew() (worst time.Duration) {
	for _, clock := range v.clocks {
		if skew := clock.Skew(); skew.Abs() > worst.Abs() {
			worst = skew
		}
	}
	return worst
}

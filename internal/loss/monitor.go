package loss

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
)

const (
	// lookEvery is under bus.TombstoneTTL, so a job that ends between two looks leaves a trace.
	lookEvery = 2 * time.Second
	// lookTimeout outlasts the 4 s for which a cluster waits for a stream that has no leader.
	lookTimeout = 8 * time.Second
)

// Deps are what a Monitor works with.
type Deps struct {
	Bus     *bus.Bus
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// File is where the marks are kept across restarts. Without it they are only in memory.
	File string
}

// Monitor watches every stream. It is safe for concurrent use.
type Monitor struct {
	Deps
	losses *prometheus.CounterVec
	// clock dates losses, since they are compared with the times that NATS gives messages and marks.
	clock *bus.Clock

	// turn is the lock on the fields below it. It is a channel, so that a context can end the wait.
	turn      chan struct{}
	marks     map[string]*mark
	erasedAt  time.Time // of the latest erasure
	saveFails bool

	// looks counts those that have begun. vouched is the latest that found how things stand
	// with the verdict stream, and vouchedOutages the bus's count at its start.
	looks, vouched, vouchedOutages atomic.Uint64

	mu       sync.Mutex
	register register
	// doubtUntil is in Unix milliseconds, and zero if no verdict was ever lost.
	doubtUntil atomic.Int64
}

// NewMonitor makes a Monitor. Prepare and Run must follow.
func NewMonitor(deps Deps) *Monitor {
	m := &Monitor{Deps: deps, turn: make(chan struct{}, 1), marks: map[string]*mark{}, register: register{}}
	m.clock = bus.NewClock(deps.Bus, bus.StreamState)
	m.losses = promauto.With(deps.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "fuseline_storage_losses_total", Help: "Losses of stored data in the whole fleet that this process has learned of.",
	}, []string{"stream"})
	return m
}

// Prepare compares the streams with the marks of the last run. It comes before any role
// writes, since new messages would hide that a stream has become shorter.
func (m *Monitor) Prepare(ctx context.Context) error {
	if err := m.clock.Read(ctx); err != nil {
		return err
	}
	m.load()
	// Roles cannot start while a key of the state bucket is unreadable.
	if err := m.readThrough(ctx, bus.StreamState); err != nil {
		return err
	}
	return m.look(ctx)
}

// Run watches until ctx ends.
func (m *Monitor) Run(ctx context.Context) error {
	var marking sync.WaitGroup
	defer marking.Wait()
	revised := make(chan struct{}, 1)
	sub, err := m.Bus.Conn.Subscribe(bus.SubjectRevised, func(*nats.Msg) { bus.Notify(revised) })
	if err != nil {
		return fmt.Errorf("subscribe to revisions: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only when the connection is gone
	marking.Go(func() { m.markRevisions(ctx, revised) })

	// An election fails a look or two, which is no news.
	lastChecked, warning := time.Now(), rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		reconnected := m.Bus.Reconnected()
		if err := m.look(ctx); err == nil {
			lastChecked = time.Now()
		} else if time.Since(lastChecked) > 2*bus.LongestElection && ctx.Err() == nil {
			warning.Do(func() { m.Log.Warn("the streams cannot be checked for losses", "since", lastChecked, "err", err) })
		}
		select {
		case <-ctx.Done():
		case <-reconnected:
		case <-time.After(lookEvery):
		}
	}
	if m.File != "" && m.Bus.Connected() == nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = m.look(last) // the marks of a moment ago will do
	}
	return nil
}

func (m *Monitor) takeTurn(ctx context.Context) (done func(), _ error) {
	select {
	case m.turn <- struct{}{}:
		return func() { <-m.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// look compares every stream with its mark.
func (m *Monitor) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	began := m.begin()
	streams, err := m.Bus.Streams(ctx)
	if err != nil {
		return err
	}
	done, err := m.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	defer m.save()
	if err := m.refresh(ctx); err != nil {
		return err
	}
	if erasures := streams[history.LedgerStream]; erasures != nil {
		m.erasedAt = erasures.State.LastTime
	}
	var faults []error
	for name := range m.marks {
		if streams[name] == nil {
			faults = append(faults, m.lookForMissing(ctx, name))
		}
	}
	// In this order the state bucket, which says how far verdicts were trimmed, comes before them.
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		if err := m.lookAt(ctx, streams[name], began); err != nil {
			faults = append(faults, fmt.Errorf("check %s for losses: %w", name, err))
		}
	}
	return errors.Join(faults...)
}

// start has the time and the counters from just before a look asked the streams for their state.
type start struct {
	at      time.Time
	outages uint64
	look    uint64
}

func (m *Monitor) begin() start {
	return start{time.Now(), m.Bus.Outages(), m.looks.Add(1)}
}

// lookAt reports what a stream has lost since its mark, and then moves the mark. It needs the turn.
func (m *Monitor) lookAt(ctx context.Context, info *jetstream.StreamInfo, began start) error {
	name := info.Config.Name
	was := m.marks[name]
	m.losses.WithLabelValues(name)
	if !m.Bus.FromLeader(info.Cluster) || was != nil && was.lastLook >= began.look { // either way the state may be older than the mark
		return nil
	}
	c := &comparison{Monitor: m, was: was, now: newMark(info, began), info: info}
	found, err := c.run(ctx)
	if errors.Is(err, errUnsettled) {
		if name == bus.StreamVerdicts {
			m.vouched.Store(0)
		}
		return nil
	}
	if err == nil && found != nil {
		err = m.report(ctx, *found)
	}
	if err != nil {
		return err
	}
	c.now.lastLook = m.looks.Load()
	m.marks[name] = c.now
	if name == bus.StreamVerdicts {
		m.vouchedOutages.Store(began.outages)
		m.vouched.Store(began.look)
	}
	return nil
}

// lookForMissing reports a stream that has a mark and is gone. It needs the turn.
func (m *Monitor) lookForMissing(ctx context.Context, name string) error {
	was := m.marks[name]
	if m.clustered() { // its list leaves out a stream that has no leader
		attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout/4)
		defer cancel()
		if _, err := m.Bus.JS.Stream(attempt, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
			was.suspectSince = time.Time{}
			return nil
		}
	}
	if !m.lasts(was, term{}) {
		return nil
	}
	if err := m.report(ctx, *was.lost(name, causeDeleted, was.Msgs, m.now(ctx))); err != nil {
		return err
	}
	delete(m.marks, name)
	return nil
}

// now is the time by the clock of NATS.
func (m *Monitor) now(ctx context.Context) time.Time {
	_ = m.clock.Read(ctx) // the last reading will do
	return m.clock.At(time.Now())
}

// recent reports whether a loss still has its alert.
func (m *Monitor) recent(e entry) bool { return m.clock.At(time.Now()).Sub(e.FoundAt) < alertFor }

func (m *Monitor) clustered() bool { return m.Bus.Conn.ConnectedClusterName() != "" }

// lasts reports whether a stream has looked short or gone for longer than an election
// explains. A node that has just started, or has just been cut off, can answer from old state.
// The time starts again with each leader and each connection, since two such answers may be an outage apart.
func (m *Monitor) lasts(was *mark, now term) bool {
	if by := (source{now, m.Bus.Outages()}); was.suspectSince.IsZero() || was.suspectedBy != by {
		was.suspectSince, was.suspectedBy = time.Now(), by
	}
	return !m.clustered() || time.Since(was.suspectSince) > bus.LongestElection
}

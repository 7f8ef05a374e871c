package breakers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
)

// outboxSize is about a second of reports at the highest rates.
const outboxSize = 16384

// View is one process's copy of the breakers, and its way to report attempts.
// It is safe for concurrent use.
type View struct {
	deps        Deps
	transitions transitionLog
	metrics     *viewMetrics
	started     time.Time
	// outbox keeps reports and claims in order, and spares callers from waiting
	// on the connection.
	outbox   chan *nats.Msg
	unsent   unsentReport
	tagKey   atomic.Pointer[tagKey]
	prepared atomic.Bool
	// consumerLags is set from a late answer until one comes in time. One late answer is awaited at a time.
	consumerLags, awaitingLate atomic.Bool

	mu   sync.RWMutex
	keys map[health.Key]*replica // at most providers times countries
}

// replica is this process's copy of one breaker.
type replica struct {
	last health.Transition
	// counted is the last generation that the metrics have seen.
	counted     uint64
	pausedUntil time.Time
	// claiming is set while this process waits for the answer to a claim, and
	// no other is made before nextClaim.
	claiming  bool
	nextClaim time.Time
	probe     ownProbe
	// backgroundWaitsUntil keeps a half-open breaker's probes for live traffic.
	backgroundWaitsUntil time.Time
}

// NewView returns a view that can be used once Prepare has succeeded.
func NewView(deps Deps) *View {
	v := &View{
		deps: deps, transitions: transitionLog{deps.Bus}, started: time.Now().UTC(),
		outbox: make(chan *nats.Msg, outboxSize), keys: map[health.Key]*replica{},
	}
	v.tagKey.Store(newTagKey())
	v.metrics = newViewMetrics(v)
	deps.Metrics.MustRegister(v.metrics)
	return v
}

// Prepare reads every breaker's state. It can be repeated if it fails.
func (v *View) Prepare(ctx context.Context) error {
	published, err := v.transitions.reconcile(ctx, nil)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range published {
		r := v.replicaOf(t.Key)
		r.last, r.counted = t, t.Generation
		r.keepForLiveTraffic()
	}
	for provider := range SettingsOf(v.deps.Config.Get()).Providers {
		v.replicaOf(health.Key{Provider: provider, Country: health.AllCountries})
	}
	v.prepared.Store(true)
	return nil
}

// Run keeps the view current and sends its reports, until ctx ends.
func (v *View) Run(ctx context.Context) error {
	for subject, handle := range map[string]nats.MsgHandler{
		subjectPauses: v.onPause, subjectLiveProbes: v.onLiveProbe, subjectTagKey: v.onTagKey,
	} {
		sub, err := v.deps.Bus.Conn.Subscribe(subject, handle)
		if err != nil {
			return err
		}
		defer sub.Unsubscribe() //nolint:errcheck // it fails only once the connection is closed
	}

	replaced := make(chan struct{}, 1)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { v.send(ctx); return nil })
	g.Go(func() error { bus.Every(ctx, reconcileEvery, replaced, func() { v.reconcile(ctx) }); return nil })
	g.Go(func() error {
		return v.deps.Bus.Follow(ctx, bus.Following{
			Stream: bus.StreamRecords, Subjects: []string{bus.SubjectTransitions}, LastPerSubject: true,
			Handle:   v.onRecord,
			Replaced: func(*jetstream.StreamInfo) error { bus.Notify(replaced); return nil },
		})
	})
	return g.Wait()
}

func (v *View) onRecord(msg bus.Message) error {
	t, err := decodeTransition(msg.Header, msg.Data)
	if err != nil {
		v.deps.Log.Warn("a breaker transition cannot be read", "seq", msg.Seq, "err", err)
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.replicaOf(t.Key)
	if t.Generation > r.counted {
		r.counted = t.Generation
		v.metrics.count(t)
	}
	v.learn(t)
	return nil
}

// learn takes t as its breaker's state, unless a later one is known. It needs the write lock.
func (v *View) learn(t health.Transition) {
	if t.Generation == 0 {
		return
	}
	if r := v.replicaOf(t.Key); t.Supersedes(r.last) {
		r.last, r.nextClaim = t, time.Time{}
		r.keepForLiveTraffic()
	}
}

func (v *View) learnAll(transitions ...health.Transition) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range transitions {
		v.learn(t)
	}
}

// replicaOf adds a closed breaker for an unknown key. It needs the write lock.
func (v *View) replicaOf(key health.Key) *replica {
	r := v.keys[key]
	if r == nil {
		r = &replica{last: health.Transition{Key: key, To: health.Closed, At: time.Now().UTC()}}
		v.keys[key] = r
		v.metrics.start(key)
	}
	return r
}

func (v *View) reconcile(ctx context.Context) {
	known := map[health.Key]health.Transition{}
	v.mu.RLock()
	for key, r := range v.keys {
		known[key] = r.last
	}
	v.mu.RUnlock()
	newer, err := v.transitions.reconcile(ctx, known)
	if err != nil {
		v.deps.Log.Debug("the breakers could not be compared with their records", "err", err)
	}
	v.learnAll(newer...)
}

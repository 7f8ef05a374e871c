package breakers

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	snapshotEvery   = 5 * time.Second
	checkpointEvery = time.Hour
	// choreEvery is the longest wait between looks at what is due.
	choreEvery = time.Second
	// farewell bounds each of a stopping consumer's last writes.
	farewell = 500 * time.Millisecond
)

// term is a Consumer's work while it holds the lease.
type term struct {
	*Consumer
	ledger ledger
	// reschedule wakes the ticker, and caughtUp the mender.
	reschedule, caughtUp chan struct{}

	// mu is held from applying an entry until its effects are stored, so a
	// snapshot never runs ahead of what has been published.
	mu    sync.Mutex
	state *state
	// torn is set when effects could not be stored. The state is then not saved.
	torn bool
	live bool // the backlog has been read
	// unsaved is set by any entry, and urgent by one with effects, which the
	// next consumer would otherwise publish again.
	unsaved, urgent bool
	// skew is the server's clock less ours, and tickSent dates a tick on its way.
	skew     time.Duration
	tickSent time.Time
}

// work consumes the stream until ctx ends.
func (c *Consumer) work(ctx context.Context) error {
	state, err := c.loadState(ctx)
	if err != nil {
		return err
	}
	t := &term{
		Consumer: c, ledger: ledger{c.deps.Bus}, state: state,
		reschedule: make(chan struct{}, 1), caughtUp: make(chan struct{}, 1),
	}
	traffic, err := c.deps.Bus.Conn.Subscribe(subjectTraffic, t.onTraffic)
	if err != nil {
		return err
	}
	defer traffic.Unsubscribe() //nolint:errcheck // it fails only once the connection is closed
	c.active.Set(1)
	defer c.active.Set(0)
	defer c.lag.Set(0)

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return t.follow(ctx) })
	g.Go(func() error { t.keepTicking(ctx); return nil })
	g.Go(func() error { t.keepSaved(ctx); return nil })
	g.Go(func() error { t.keepMended(ctx); return nil })
	g.Go(func() error { t.shareTagKey(ctx); return nil })
	return g.Wait()
}

var errReplaced = errors.New("the outcome stream was replaced")

func (t *term) follow(ctx context.Context) error {
	for {
		err := t.deps.Bus.Follow(ctx, bus.Following{
			Stream: bus.StreamOutcomes, After: t.state.Position, // only this goroutine moves it
			Handle:   func(msg bus.Message) error { return t.handle(ctx, msg) },
			Replaced: func(now *jetstream.StreamInfo) error { return t.carryOver(ctx, now) },
			CaughtUp: func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				t.live = true
				signal(t.reschedule)
				signal(t.caughtUp)
			},
		})
		if !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// carryOver keeps the breakers as they are across a recreated or rolled-back
// stream, and leaves a checkpoint so that a replay does the same.
func (t *term) carryOver(ctx context.Context, now *jetstream.StreamInfo) error {
	t.deps.Log.Warn("the outcome stream was recreated or rolled back; the breakers carry on from their last state")
	position := bus.Position{Epoch: bus.Epoch(now)}
	t.mu.Lock()
	if position.Epoch == t.state.Position.Epoch {
		position.Seq = now.State.LastSeq // what is left was applied before
	}
	t.state.Position, t.unsaved, t.urgent = position, true, true
	t.mu.Unlock()
	if err := t.save(ctx, true); err != nil {
		t.deps.Log.Warn("the breakers' state could not be saved", "err", err)
	}
	return errReplaced
}

func (t *term) handle(ctx context.Context, msg bus.Message) error {
	e, err := DecodeEntry(msg)
	if err != nil {
		t.deps.Log.Warn("an entry of the outcome stream is skipped", "seq", msg.Seq, "err", err)
	}
	t.lag.Set(float64(msg.Pending))

	t.mu.Lock()
	defer t.mu.Unlock()
	due := t.state.Machine.Due()
	out := t.state.apply(msg, e)
	if err := t.publish(ctx, msg, out); err != nil {
		t.torn = true
		return err
	}
	t.unsaved, t.urgent = true, t.urgent || out.any()
	if key, keyed := e.key(); keyed && e.ReplyTo != "" {
		m := t.state.Machine
		t.reply(e.ReplyTo, answer{Refusal: out.refusal, Last: m.Last(key), Whole: m.Last(key.Whole())})
	}

	// A tick that we just sent shows the server's clock, and any entry a time that it has passed.
	ticked := e == Entry{} && !t.tickSent.IsZero()
	if skew := time.Until(msg.Time); ticked || skew > t.skew {
		t.skew = skew
	}
	if ticked {
		t.tickSent = time.Time{}
	}
	if ticked || !due.Equal(t.state.Machine.Due()) {
		signal(t.reschedule)
	}
	return nil
}

func (t *term) publish(ctx context.Context, cause bus.Message, out effects) error {
	for _, p := range out.probes {
		if err := t.ledger.recordProbe(ctx, p); err != nil {
			return err
		}
	}
	for _, transition := range out.transitions {
		stored, err := t.ledger.publish(ctx, transition)
		if err != nil {
			return err
		}
		if stored {
			t.deps.Log.Info("a breaker changed state", "provider", transition.Provider, "country", transition.Country,
				"to", transition.To, "why", records.TransitionOf(transition).Why())
		}
	}
	for _, c := range out.conditions {
		if err := t.deps.Bus.RaiseFor(ctx, cause, c); err != nil {
			return err
		}
	}
	return nil
}

// reply does its best: whoever asked gives up after a while.
func (t *term) reply(subject string, v any) {
	if msg, err := noticeFormat.Encode(subject, v); err == nil {
		_ = t.deps.Bus.Conn.PublishMsg(msg)
	}
}

// keepTicking writes an entry when a cooldown or a lease runs out and no other
// entry has said so. An idle fleet with closed breakers writes none.
func (t *term) keepTicking(ctx context.Context) {
	for ctx.Err() == nil {
		wait := choreEvery
		t.mu.Lock()
		if due := t.state.Machine.Due(); t.live && !due.IsZero() && time.Since(t.tickSent) >= choreEvery {
			wait = min(wait, time.Until(due)-t.skew)
		}
		if wait <= 0 {
			t.tickSent = time.Now()
		}
		t.mu.Unlock()
		if wait <= 0 {
			_ = appendEntry(ctx, t.deps.Bus, Entry{}) // sent again unless it is seen
			continue
		}
		select {
		case <-ctx.Done():
		case <-t.reschedule:
		case <-time.After(wait):
		}
	}
}

func (t *term) keepSaved(ctx context.Context) {
	var saved time.Time
	for bus.Pause(ctx, choreEvery) {
		// Replays can reach back over at least three quarters of what is retained.
		interval := checkpointEvery
		if kept := t.deps.Config.Get().Retention.Outcomes; kept > 0 {
			interval = max(min(interval, kept/4), snapshotEvery)
		}
		t.mu.Lock()
		checkpoint := t.live && time.Since(t.state.Checkpointed)+t.skew >= interval
		due := checkpoint || t.urgent || t.unsaved && time.Since(saved) >= snapshotEvery
		t.mu.Unlock()
		if !due || t.deps.Bus.Connected() != nil {
			continue
		}
		if err := t.save(ctx, checkpoint); err != nil && ctx.Err() == nil {
			t.deps.Log.Warn("the breakers' state could not be saved", "err", err)
		}
		saved = time.Now()
	}
	if t.deps.Bus.Connected() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		_ = t.save(ctx, false) // the next consumer only has more to read
	}
}

// save may overwrite a rival's later snapshot, which is harmless: any snapshot
// leads to the same transitions.
func (t *term) save(ctx context.Context, checkpoint bool) error {
	t.mu.Lock()
	if t.torn {
		t.mu.Unlock()
		return nil
	}
	data, err := json.Marshal(t.state)
	t.unsaved, t.urgent = false, false
	if checkpoint {
		t.state.Checkpointed = time.Now().Add(t.skew).UTC()
	}
	t.mu.Unlock()
	if err != nil {
		return err
	}
	data = compress(data)
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if checkpoint {
		_, err = t.deps.Bus.Append(ctx, stateFormat.NewMsg(SubjectCheckpoints, data))
	}
	_, putErr := t.deps.Bus.State.Put(ctx, snapshotKey, data)
	return errors.Join(err, putErr)
}

// keepMended repairs what a lost stream or snapshot leaves at odds. The
// machine learns through entries, so a replay still agrees with it.
func (t *term) keepMended(ctx context.Context) {
	ticker := time.NewTicker(mendEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-t.caughtUp:
		}
		if err := t.mend(ctx); err != nil {
			t.deps.Log.Debug("the breakers could not be compared with their records", "err", err)
		}
	}
}

func (t *term) mend(ctx context.Context) error {
	known := map[health.Key]health.Transition{}
	t.mu.Lock()
	m := t.state.Machine
	for _, key := range m.Keys() {
		known[key] = m.Last(key)
	}
	ready, settings := t.live && !t.torn, m.Settings()
	t.mu.Unlock()
	if !ready {
		return nil
	}
	if err := t.mendSettings(ctx, settings); err != nil {
		return err
	}
	news, err := t.ledger.mend(ctx, known)
	for _, published := range news {
		err = errors.Join(err, appendEntry(ctx, t.deps.Bus, Entry{Adopt: &published}))
	}
	return err
}

func (t *term) mendSettings(ctx context.Context, inForce health.Settings) error {
	switch {
	case inForce.Default.Window <= 0:
		return t.appendSettings(ctx)
	case inForce.Version < health.RulesVersion:
		// An older fuser loaded its config last, or dropped the version from its snapshot.
		return appendEntry(ctx, t.deps.Bus, Entry{RulesVersion: health.RulesVersion})
	default:
		return nil
	}
}

func (t *term) onTraffic(msg *nats.Msg) {
	t.mu.Lock()
	m, idle := t.state.Machine, time.Since(t.state.At)+t.skew
	all := []keyTraffic{}
	for _, key := range m.Keys() {
		s := m.Status(key)
		if idle >= m.Settings().For(key.Provider).Window {
			s.Window = health.Figures{} // the machine's time stands still between entries
		}
		all = append(all, keyTraffic{Key: key, Since: s.Last.At, Traffic: Traffic{
			Calls: s.Window.Calls, Failures: s.Window.Failures, FailureRate: records.FailureRate(s.Window),
			P95MS: s.Window.P95.Milliseconds(), GoodProbes: s.Successes,
		}})
	}
	t.mu.Unlock()
	t.reply(msg.Reply, all)
}

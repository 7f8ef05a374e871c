package breakers

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	snapshotEvery   = 5 * time.Second
	checkpointEvery = time.Hour
	// pollEvery is the longest that the leader waits before it looks for work that is due.
	pollEvery = time.Second
	// shutdownTimeout bounds the saving of the last snapshot.
	shutdownTimeout = 500 * time.Millisecond
)

// leader is a Consumer while it holds the lease and so does the work.
type leader struct {
	*Consumer
	transitions transitionLog
	// reschedule wakes keepTicking, and caughtUp wakes keepReconciled.
	reschedule, caughtUp chan struct{}

	// mu is held from applying an entry until its effects are stored, so a
	// snapshot never runs ahead of what has been published.
	mu    sync.Mutex
	state *state
	// unpublished is set when effects could not be stored. The state is then
	// not saved, or the next leader would skip them.
	unpublished bool
	live        bool // the backlog has been read
	// unsaved is set by any entry, and urgent by one with effects, which the
	// next consumer would otherwise publish again.
	unsaved, urgent bool
	// skew is the server's clock less ours. tickSent is when the tick that has
	// not yet come back was sent, or zero.
	skew     time.Duration
	tickSent time.Time
}

// work consumes the stream until ctx ends.
func (c *Consumer) work(ctx context.Context) error {
	state, err := c.loadState(ctx)
	if err != nil {
		return err
	}
	l := &leader{
		Consumer: c, transitions: transitionLog{c.deps.Bus}, state: state,
		reschedule: make(chan struct{}, 1), caughtUp: make(chan struct{}, 1),
	}
	traffic, err := c.deps.Bus.Conn.Subscribe(subjectTraffic, l.onTraffic)
	if err != nil {
		return err
	}
	defer traffic.Unsubscribe() //nolint:errcheck // it fails only once the connection is closed
	c.active.Set(1)
	defer c.active.Set(0)
	defer c.lag.Set(0)

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return l.follow(ctx) })
	g.Go(func() error { l.keepTicking(ctx); return nil })
	g.Go(func() error { l.keepSaved(ctx); return nil })
	g.Go(func() error { l.keepReconciled(ctx); return nil })
	g.Go(func() error { l.shareTagKey(ctx); return nil })
	return g.Wait()
}

var errReplaced = errors.New("the outcome stream was replaced")

func (l *leader) follow(ctx context.Context) error {
	for {
		err := l.deps.Bus.Follow(ctx, bus.Following{
			Stream: bus.StreamOutcomes, After: l.state.Position, // only this goroutine moves it
			Handle:   func(msg bus.Message) error { return l.handle(ctx, msg) },
			Replaced: func(now *jetstream.StreamInfo) error { return l.carryOver(ctx, now) },
			CaughtUp: func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.live = true
				bus.Notify(l.reschedule)
				bus.Notify(l.caughtUp)
			},
		})
		if !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// carryOver keeps the breakers as they are across a recreated or rolled-back
// stream, and leaves a checkpoint so that a replay does the same.
func (l *leader) carryOver(ctx context.Context, now *jetstream.StreamInfo) error {
	l.deps.Log.Warn("the outcome stream was recreated or rolled back; the breakers carry on from their last state")
	position := bus.Position{Epoch: bus.Epoch(now)}
	l.mu.Lock()
	if position.Epoch == l.state.Position.Epoch {
		position.Seq = now.State.LastSeq // what is left was applied before
	}
	l.state.Position, l.unsaved, l.urgent = position, true, true
	l.mu.Unlock()
	if err := l.save(ctx, true); err != nil {
		l.deps.Log.Warn("the breakers' state could not be saved", "err", err)
	}
	return errReplaced
}

func (l *leader) handle(ctx context.Context, msg bus.Message) error {
	e, err := DecodeEntry(msg)
	if err != nil {
		l.deps.Log.Warn("an entry of the outcome stream is skipped", "seq", msg.Seq, "err", err)
	}
	l.lag.Set(float64(msg.Pending))

	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.state.Machine.Due()
	out := l.state.apply(msg, e)
	if err := l.publish(ctx, msg, out); err != nil {
		l.unpublished = true
		return err
	}
	l.unsaved, l.urgent = true, l.urgent || out.any()
	if key, keyed := e.key(); keyed && e.ReplyTo != "" {
		m := l.state.Machine
		l.reply(e.ReplyTo, answer{Refusal: out.refusal, Last: m.Last(key), Whole: m.Last(key.Whole())})
	}

	// The timestamp of a tick that we just sent is the server's clock, near enough.
	// Any other entry may be old, so its timestamp can only raise the estimate.
	ticked := e == Entry{} && !l.tickSent.IsZero()
	if skew := time.Until(msg.Time); ticked || skew > l.skew {
		l.skew = skew
	}
	if ticked {
		l.tickSent = time.Time{}
	}
	if ticked || !due.Equal(l.state.Machine.Due()) {
		bus.Notify(l.reschedule)
	}
	return nil
}

func (l *leader) publish(ctx context.Context, cause bus.Message, out effects) error {
	for _, p := range out.probes {
		if err := l.transitions.recordProbe(ctx, p); err != nil {
			return err
		}
	}
	for _, transition := range out.transitions {
		stored, err := l.transitions.publish(ctx, transition)
		if err != nil {
			return err
		}
		if stored {
			l.deps.Log.Info("a breaker changed state", "provider", transition.Provider, "country", transition.Country,
				"to", transition.To, "why", records.TransitionOf(transition).Why())
		}
	}
	for _, c := range out.conditions {
		if err := l.deps.Bus.RaiseFor(ctx, cause, c); err != nil {
			return err
		}
	}
	return nil
}

// reply ignores errors, since whoever asked has a timeout.
func (l *leader) reply(subject string, v any) {
	if msg, err := noticeFormat.Encode(subject, v); err == nil {
		_ = l.deps.Bus.Conn.PublishMsg(msg)
	}
}

// keepTicking writes an entry when a cooldown or a lease runs out and no other
// entry has said so. An idle fleet with closed breakers writes none.
func (l *leader) keepTicking(ctx context.Context) {
	for ctx.Err() == nil {
		wait := pollEvery
		l.mu.Lock()
		if due := l.state.Machine.Due(); l.live && !due.IsZero() && time.Since(l.tickSent) >= pollEvery {
			wait = min(wait, time.Until(due)-l.skew)
		}
		if wait <= 0 {
			l.tickSent = time.Now()
		}
		l.mu.Unlock()
		if wait <= 0 {
			_ = appendEntry(ctx, l.deps.Bus, Entry{}) // a tick that does not come back is sent again
			continue
		}
		select {
		case <-ctx.Done():
		case <-l.reschedule:
		case <-time.After(wait):
		}
	}
}

func (l *leader) keepSaved(ctx context.Context) {
	var saved time.Time
	for bus.Pause(ctx, pollEvery) {
		// Replays can reach back over at least three quarters of what is retained.
		interval := checkpointEvery
		if kept := l.deps.Config.Get().Retention.Outcomes; kept > 0 {
			interval = max(min(interval, kept/4), snapshotEvery)
		}
		l.mu.Lock()
		checkpoint := l.live && time.Since(l.state.Checkpointed)+l.skew >= interval
		due := checkpoint || l.urgent || l.unsaved && time.Since(saved) >= snapshotEvery
		l.mu.Unlock()
		if !due || l.deps.Bus.Connected() != nil {
			continue
		}
		if err := l.save(ctx, checkpoint); err != nil && ctx.Err() == nil {
			l.deps.Log.Warn("the breakers' state could not be saved", "err", err)
		}
		saved = time.Now()
	}
	if l.deps.Bus.Connected() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		_ = l.save(ctx, false) // the next consumer only has more to read
	}
}

// save may overwrite another consumer's later snapshot, which is harmless: any snapshot
// leads to the same transitions.
func (l *leader) save(ctx context.Context, checkpoint bool) error {
	l.mu.Lock()
	if l.unpublished {
		l.mu.Unlock()
		return nil
	}
	data, err := json.Marshal(l.state)
	l.unsaved, l.urgent = false, false
	if checkpoint {
		l.state.Checkpointed = time.Now().Add(l.skew).UTC()
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	data = compress(data)
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if checkpoint {
		_, err = l.deps.Bus.Append(ctx, stateFormat.NewMsg(SubjectCheckpoints, data))
	}
	_, putErr := l.deps.Bus.State.Put(ctx, snapshotKey, data)
	return errors.Join(err, putErr)
}

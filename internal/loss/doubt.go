package loss

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

var errUnchecked = wire.Unavailable("the store is being checked for lost verdicts")

// answered are the reasons in a signal whose provider can send no late answer.
var answered = []verification.Reason{"", verification.ReasonNoData, verification.ReasonBadRequest, verification.ReasonNotNeeded}

// revisable reports whether a later revision can follow v: by a recheck, a settlement,
// or the late answer of a provider that had not given its own.
func revisable(v *streams.Verdict) bool {
	return v.Decision != string(fusion.Deny) && (!v.Final || v.Degraded || len(v.Unheard) > 0 || slices.ContainsFunc(v.Signals, func(s streams.Signal) bool {
		return !slices.Contains(answered, verification.Reason(s.Reason))
	}))
}

// Review gives a stored verdict's JSON as its readers may have it. If a later revision may
// have been lost, it is in doubt, and an allow is a step_up. It costs one atomic load in a
// fleet that has never lost a verdict.
//
// stored is when NATS stored it, or zero if that is unknown. The verdict's own time is by its
// fuser's clock, which may be so fast that it seems to have come after the loss.
func (m *Monitor) Review(verdict []byte, stored time.Time) []byte {
	until := m.doubtUntil.Load()
	if until == 0 || (stored.IsZero() || stored.UnixMilli() > until) && decidedAt(verdict).UnixMilli() > until {
		return verdict
	}
	var v streams.Verdict
	if json.Unmarshal(verdict, &v) != nil || !revisable(&v) {
		return verdict
	}
	v.InDoubt = true
	if v.Decision == string(fusion.Allow) {
		v.Decision, v.Status = string(fusion.StepUp), string(fusion.InsufficientSignal)
	}
	reviewed, _ := wire.Marshal(&v) // it has just been decoded
	return reviewed
}

// decidedAt spares new verdicts a decoding. It searches from the end, since metadata
// comes earlier and can have the same key. It is zero if it finds none.
func decidedAt(verdict []byte) time.Time {
	const key = `"decided_at":"`
	i := bytes.LastIndex(verdict, []byte(key))
	if i < 0 {
		return time.Time{}
	}
	text, _, _ := bytes.Cut(verdict[i+len(key):], []byte{'"'})
	at, _ := time.Parse(time.RFC3339Nano, string(text))
	return at
}

// Vouch makes sure that Review knows of any loss that matters to v, which has just been read.
// For an allow that could be revised, it looks at the stream again.
func (m *Monitor) Vouch(ctx context.Context, v *streams.Verdict) error {
	if v.Decision != string(fusion.Allow) || !revisable(v) {
		return nil
	}
	return m.lookAtVerdicts(ctx)
}

// VouchForPage is Vouch for what an archivist gave, having first read the stream to its end.
// That leaves only an end that was cut off, while NATS was away.
func (m *Monitor) VouchForPage(ctx context.Context) error {
	if m.vouched.Load() != 0 && m.vouchedOutages.Load() == m.Bus.Outages() {
		return nil
	}
	return m.lookAtVerdicts(ctx)
}

// markEvery bounds what a flood of revisions costs each process.
const markEvery = 100 * time.Millisecond

// markRevisions moves the mark past a revision at once. If NATS lost it before the next
// regular look, this process would otherwise vouch for the allow that it replaced.
func (m *Monitor) markRevisions(ctx context.Context, revised <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-revised:
		}
		_ = m.lookAtVerdicts(ctx) // the regular look is soon
		if done, err := m.takeTurn(ctx); err == nil {
			m.save()
			done()
		}
		bus.Pause(ctx, markEvery)
	}
}

// lookAtVerdicts returns once a look that began after the call has ended. Callers who come together share one.
func (m *Monitor) lookAtVerdicts(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	called := m.looks.Load()
	done, err := m.takeTurn(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnchecked, err)
	}
	defer done()
	if m.vouched.Load() > called {
		return nil
	}
	began := m.begin()
	stream, err := m.Bus.JS.Stream(ctx, bus.StreamVerdicts)
	if err == nil {
		err = m.refresh(ctx)
	}
	if err == nil {
		err = m.lookAt(ctx, stream.CachedInfo(), began)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUnchecked, err)
	}
	if m.vouched.Load() <= called {
		return fmt.Errorf("%w", errUnchecked)
	}
	return nil
}

package archivist

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// tallyTimeout is about as long as a verification waits for the answer.
const tallyTimeout = 500 * time.Millisecond

// Tally waits for what the stream has about the number, since fraud comes in bursts: the
// checks that matter most are those that were answered a moment ago.
func (a answerer) Tally(ctx context.Context, q history.Tally) (verification.History, error) {
	ctx, cancel := context.WithTimeout(ctx, tallyTimeout)
	defer cancel()
	end, err := a.looks.share(ctx, func() (bus.Position, error) { return a.Bus.End(ctx, bus.StreamVerdicts) })
	if err != nil {
		return verification.History{}, err
	}
	if !a.follower.AwaitThose(ctx, end, q.MayChangeWith) {
		return verification.History{}, errLagging
	}
	return a.archive.Load().Tally(q)
}

// looks lets questions that come together share one look at the end of the stream.
// One for each verification would swamp JetStream's API.
type looks struct {
	turn  chan struct{}
	begun atomic.Uint64
	// succeeded is the number of the last that did, and end is what it saw. They need the turn.
	succeeded uint64
	end       bus.Position
}

// share gives the result of a call of look that began after this call.
func (l *looks) share(ctx context.Context, look func() (bus.Position, error)) (bus.Position, error) {
	before := l.begun.Load()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return bus.Position{}, errLagging
	}
	if l.succeeded <= before {
		number := l.begun.Add(1)
		end, err := look()
		if err != nil {
			return bus.Position{}, err
		}
		l.succeeded, l.end = number, end
	}
	return l.end, nil
}

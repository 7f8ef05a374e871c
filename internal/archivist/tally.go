package archivist

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// tallyTimeout is about as long as a verification waits for the answer.
const tallyTimeout = 500 * time.Millisecond

// Tally waits for the stream, since fraud comes in bursts: the checks that matter most
// are those that were answered a moment ago.
func (a answerer) Tally(ctx context.Context, q history.Tally) (verification.History, error) {
	ctx, cancel := context.WithTimeout(ctx, tallyTimeout)
	defer cancel()
	err := a.catchUps.share(ctx, func() error {
		_, err := a.current(ctx)
		return err
	})
	if err != nil {
		return verification.History{}, err
	}
	return a.archive.Load().Tally(q)
}

// catchUps lets questions that come together share one look at the end of the stream.
// One for each verification would swamp JetStream's API.
type catchUps struct {
	turn  chan struct{}
	begun atomic.Uint64
	// succeeded is the number of the last that did. It needs the turn.
	succeeded uint64
}

// share returns nil once a call of catchUp that began after this call has succeeded.
func (c *catchUps) share(ctx context.Context, catchUp func() error) error {
	before := c.begun.Load()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return errLagging
	}
	if c.succeeded > before {
		return nil
	}
	number := c.begun.Add(1)
	if err := catchUp(); err != nil {
		return err
	}
	c.succeeded = number
	return nil
}

package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// timeouts say how long a question waits for one archivist before all are asked,
// and how long it waits in all.
type timeouts struct{ one, total time.Duration }

var (
	// A question about a key holds up a verification, so its timeouts are short.
	aboutKeys = timeouts{50 * time.Millisecond, 500 * time.Millisecond}
	aboutMany = timeouts{time.Second, 5 * time.Second}
)

// askAllFor is how long every question goes to all archivists, after one of them
// has left a question unanswered. NATS takes minutes to drop a frozen subscriber.
const askAllFor = 10 * time.Second

// whyUnanswered tells a fleet whose archivists are away from one that has none.
func (c *Client) whyUnanswered(ctx context.Context, err error) error {
	if !errors.Is(err, ErrUnavailable) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if roster, _, err := c.bus.Roster(ctx); err == nil && !c.bus.Archived(roster) {
		return ErrNoArchivist
	}
	return ErrUnavailable
}

func (c *Client) askAboutKeys(ctx context.Context, op string, question, answer any) error {
	if c.silent.Load() {
		return ErrSilent
	}
	err := c.ask(ctx, op, aboutKeys, question, answer)
	if errors.Is(err, ErrSilent) && ctx.Err() == nil {
		c.probe(op == opHas) // a Get may only have waited for an archivist that lags
	}
	return err
}

// probe asks in the background until an archivist answers, or none listens any more.
func (c *Client) probe(knownSilent bool) {
	if !c.probing.CompareAndSwap(false, true) {
		return
	}
	c.silent.Store(knownSilent)
	go func() {
		defer c.probing.Store(false)
		for errors.Is(c.ask(context.Background(), opHas, timeouts{0, aboutKeys.total}, []string{}, new(bool)), ErrSilent) {
			c.silent.Store(true)
		}
		c.silent.Store(false)
	}()
}

// ask sends a question to one archivist, and to all if that one is slow. The first answer counts.
func (c *Client) ask(ctx context.Context, op string, wait timeouts, question, answer any) error {
	began := time.Now()
	err := c.askOnce(ctx, op, wait, question, answer)
	if errors.Is(err, ErrSilent) && ctx.Err() == nil && time.Since(began) > 2*wait.total {
		// The timeout came so late that this process was frozen, which says nothing about the archivists.
		return c.askOnce(ctx, op, wait, question, answer)
	}
	return err
}

func (c *Client) askOnce(ctx context.Context, op string, wait timeouts, question, answer any) error {
	data, err := wire.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wait.total)
	defer cancel()
	var reply *nats.Msg
	if err = context.DeadlineExceeded; wait.one > 0 && time.Now().UnixNano() > c.askAllUntil.Load() {
		one, cancel := context.WithTimeout(ctx, wait.one)
		reply, err = c.bus.Conn.RequestWithContext(one, subjectOne+op, data)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			c.askAllUntil.Store(time.Now().Add(askAllFor).UnixNano())
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		reply, err = c.bus.Conn.RequestWithContext(ctx, subjectAll+op, data)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return ErrSilent
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return decodeAnswer(reply, answer)
}

func decodeAnswer(reply *nats.Msg, answer any) error {
	if reply.Header.Get(problemHeader) == "" {
		return jsonv2.Unmarshal(reply.Data, answer, wire.Lenient) // it is quick to skip a page's verdicts
	}
	problem := &streams.Problem{}
	if err := unmarshal(reply.Data, problem); err != nil {
		return err
	}
	return problem
}

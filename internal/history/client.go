package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Why no archivist answered. [wire.AsProblem] gives the caller's answer for each.
var (
	ErrNoArchivist = fmt.Errorf("%w", wire.Unavailable("history needs an archivist, and this fleet runs none"))
	ErrUnavailable = fmt.Errorf("%w", wire.Unavailable("no archivist answers"))
	// ErrSilent is an ErrUnavailable whose cause may lie with the process that asked.
	ErrSilent = fmt.Errorf("%w in time", ErrUnavailable)
)

// patience is how long a question waits for one archivist before all are asked,
// and how long it waits in all.
type patience struct{ one, total time.Duration }

var (
	// A verification waits for a question about its key.
	aboutKeys = patience{50 * time.Millisecond, 500 * time.Millisecond}
	aboutMany = patience{time.Second, 5 * time.Second}
)

// askAllFor is how long every question goes to all archivists, after one of them
// has left a question unanswered. NATS takes minutes to drop a frozen subscriber.
const askAllFor = 10 * time.Second

// Client asks the archivists. It is safe for concurrent use.
type Client struct {
	// Ledger hides what an archivist that lags has yet to erase. The caller prepares and runs it.
	Ledger *Ledger
	// Losses marks the verdicts that a lost revision may have replaced. The caller sets it before any use.
	Losses Losses

	bus *bus.Bus
	// askAllUntil is in Unix nanoseconds.
	askAllUntil atomic.Int64
	// silent is set while none answers in time. Questions about keys then fail at
	// once, so that verifications go on, and one probe at a time listens for an answer.
	silent, probing atomic.Bool
}

// Losses is a loss.Monitor.
type Losses interface {
	Vouch(context.Context, *streams.Verdict) error
	VouchForPage(context.Context) error
	Review(verdict []byte, stored time.Time) []byte
}

// noLosses is for a Client that only writers use.
type noLosses struct{}

func (noLosses) Vouch(context.Context, *streams.Verdict) error { return nil }
func (noLosses) VouchForPage(context.Context) error            { return nil }
func (noLosses) Review(verdict []byte, _ time.Time) []byte     { return verdict }

// NewClient makes a Client.
func NewClient(b *bus.Bus) *Client { return &Client{bus: b, Ledger: newLedger(b), Losses: noLosses{}} }

// Place is where [bus.Bus.Any] finds a key in the archive.
func (c *Client) Place(key string) bus.Place {
	return bus.Place{Stream: "the archive", Subject: key, Finder: c}
}

// HasAny implements [bus.Finder]. It finds none if no archivist listens, and returns
// ErrSilent if one does and gives no answer.
func (c *Client) HasAny(ctx context.Context, keys []string) (has bool, _ error) {
	if err := c.askAboutKeys(ctx, opHas, keys, &has); errors.Is(err, ErrSilent) {
		return false, err
	}
	return has, nil
}

// Get reads what is kept under a key.
func (c *Client) Get(ctx context.Context, q Get) (kept Kept, _ error) {
	if err := c.askAboutKeys(ctx, opGet, q, &kept); err != nil {
		return Kept{}, c.explain(ctx, err)
	}
	if slices.ContainsFunc(kept.Revisions, c.Ledger.hides) {
		kept.Verification = Verification{}
	}
	return kept, nil
}

// Search gives a page, which lacks no revision that was stored before the call.
func (c *Client) Search(ctx context.Context, q Search) (page Page, _ error) {
	err := c.ask(ctx, opSearch, aboutMany, q, &page)
	return c.forReaders(ctx, page, err)
}

// Feed gives a page, which lacks no revision that was stored before the call.
func (c *Client) Feed(ctx context.Context, q Feed) (page Page, _ error) {
	err := c.ask(ctx, opFeed, patience{aboutMany.one + q.Wait, aboutMany.total + 2*q.Wait}, q, &page)
	return c.forReaders(ctx, page, err)
}

// forReaders takes what is erased out of an archivist's page, and marks what is in doubt.
func (c *Client) forReaders(ctx context.Context, page Page, err error) (Page, error) {
	if err != nil {
		return Page{}, c.explain(ctx, err)
	}
	if err := c.Losses.VouchForPage(ctx); err != nil {
		return Page{}, err
	}
	page.Revisions = slices.DeleteFunc(page.Revisions, c.Ledger.hides)
	for i := range page.Revisions {
		page.Revisions[i].JSON = c.Losses.Review(page.Revisions[i].JSON, page.Revisions[i].Stored)
	}
	return page, nil
}

// Erase stores an erasure for every archivist, and gives the number of verifications
// that one of them removed. After an error it may still have been stored.
func (c *Client) Erase(ctx context.Context, e Erasure) (erased int, _ error) {
	if err := c.AddErasure(ctx, e); err != nil {
		return 0, err
	}
	err := c.ask(ctx, opErased, aboutMany, e, &erased)
	return erased, c.explain(ctx, err)
}

// AddErasure is Erase without the wait for an archivist.
func (c *Client) AddErasure(ctx context.Context, e Erasure) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	msg, err := e.Msg()
	if err == nil {
		_, err = c.bus.Append(ctx, msg)
	}
	return err
}

// AddFeedback stores feedback for every archivist.
func (c *Client) AddFeedback(ctx context.Context, f Feedback) error {
	msg, err := f.Msg()
	if err == nil {
		_, err = c.bus.Append(ctx, msg)
	}
	return err
}

// Ping is nil if an archivist answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.explain(ctx, c.ask(ctx, opHas, patience{0, bus.AttemptTimeout}, []string{}, new(bool)))
}

// explain tells a fleet whose archivists are away from one that has none.
func (c *Client) explain(ctx context.Context, err error) error {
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
		for errors.Is(c.ask(context.Background(), opHas, patience{0, aboutKeys.total}, []string{}, new(bool)), ErrSilent) {
			c.silent.Store(true)
		}
		c.silent.Store(false)
	}()
}

// ask sends a question to one archivist, and to all if that one is slow. The first answer counts.
func (c *Client) ask(ctx context.Context, op string, p patience, question, answer any) error {
	began := time.Now()
	err := c.askOnce(ctx, op, p, question, answer)
	if errors.Is(err, ErrSilent) && ctx.Err() == nil && time.Since(began) > 2*p.total {
		// The timeout came so late that this process was frozen, which says nothing about the archivists.
		return c.askOnce(ctx, op, p, question, answer)
	}
	return err
}

func (c *Client) askOnce(ctx context.Context, op string, p patience, question, answer any) error {
	data, err := wire.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, p.total)
	defer cancel()
	var reply *nats.Msg
	if err = context.DeadlineExceeded; p.one > 0 && time.Now().UnixNano() > c.askAllUntil.Load() {
		one, cancel := context.WithTimeout(ctx, p.one)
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
		// A page is mostly verdicts that are only passed on, and this package skips over those
		// several times as fast. Their metadata may hold anything that encoding/json accepts.
		return jsonv2.Unmarshal(reply.Data, answer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	problem := &streams.Problem{}
	if err := unmarshal(reply.Data, problem); err != nil {
		return err
	}
	return problem
}

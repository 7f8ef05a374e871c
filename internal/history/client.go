package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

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

// Losses is what a Client needs of a loss.Monitor, whose package imports this one.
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
		return Kept{}, c.whyUnanswered(ctx, err)
	}
	if slices.ContainsFunc(kept.Revisions, c.Ledger.hides) {
		kept.Verification = Verification{}
	}
	return kept, nil
}

// Whole gives what is kept under a key, notes included. It lacks nothing that was stored before the call.
func (c *Client) Whole(ctx context.Context, key string) (v Verification, _ error) {
	if err := c.ask(ctx, opWhole, aboutMany, key, &v); err != nil {
		return Verification{}, c.whyUnanswered(ctx, err)
	}
	if slices.ContainsFunc(v.Revisions, c.Ledger.hides) {
		return Verification{}, nil
	}
	return v, nil
}

// Search gives a page, which lacks no revision that was stored before the call.
func (c *Client) Search(ctx context.Context, q Search) (page Page, _ error) {
	err := c.ask(ctx, opSearch, aboutMany, q, &page)
	return c.forReaders(ctx, page, err)
}

// Feed gives a page, which lacks no revision that was stored before the call.
func (c *Client) Feed(ctx context.Context, q Feed) (page Page, _ error) {
	err := c.ask(ctx, opFeed, timeouts{aboutMany.one + q.Wait, aboutMany.total + 2*q.Wait}, q, &page)
	return c.forReaders(ctx, page, err)
}

// forReaders takes what is erased out of an archivist's page, and marks what is in doubt.
func (c *Client) forReaders(ctx context.Context, page Page, err error) (Page, error) {
	if err != nil {
		return Page{}, c.whyUnanswered(ctx, err)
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
	return erased, c.whyUnanswered(ctx, err)
}

// AddErasure is Erase without the wait for an archivist.
func (c *Client) AddErasure(ctx context.Context, e Erasure) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	return c.add(ctx, e.Msg)
}

// AddFeedback stores feedback for every archivist.
func (c *Client) AddFeedback(ctx context.Context, f Feedback) error { return c.add(ctx, f.Msg) }

// add appends an event to the verdict stream.
func (c *Client) add(ctx context.Context, encode func() (*nats.Msg, error)) error {
	msg, err := encode()
	if err == nil {
		_, err = c.bus.Append(ctx, msg)
	}
	return err
}

// Ping is nil if an archivist answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.whyUnanswered(ctx, c.ask(ctx, opHas, timeouts{0, bus.AttemptTimeout}, []string{}, new(bool)))
}

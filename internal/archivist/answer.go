package archivist

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/history"
)

// catchUpTimeout is how long a question waits for the newest revisions.
const catchUpTimeout = 3 * time.Second

var (
	errLapsed    = errors.New("this archivist has not been heard for so long that the trim may have passed it")
	errLagging   = errors.New("this archivist lags behind the stream")
	errUnchecked = errors.New("this archivist cannot tell yet whether the stream has lost its end")
)

// answerer is the archivist as its clients see it. It stays silent when it may be
// out of date, so that another archivist answers.
type answerer struct{ *Archivist }

// trusted gives the archive, unless the trim may have passed it.
func (a answerer) trusted() (*archive.Archive, error) {
	if time.Now().UnixNano() > a.member.answersUntil.Load() {
		return nil, errLapsed
	}
	return a.archive.Load(), nil
}

// current gives the archive once it has all that the stream holds now.
func (a answerer) current(ctx context.Context) (*archive.Archive, error) {
	if !a.follower.CatchUp(ctx, catchUpTimeout) {
		return nil, errLagging
	}
	a.caughtUp.Store(true)
	return a.archive.Load(), nil
}

func (a answerer) HasAny(keys []string) (bool, error) {
	kept, err := a.trusted()
	if err != nil {
		return false, err
	}
	found, err := kept.Has(keys)
	return slices.Contains(found, true), err
}

// Get waits for the stream only if the archive has the key already. If it has not, nothing
// of that key has been trimmed, and the asker can read the stream.
func (a answerer) Get(ctx context.Context, q history.Get) (history.Kept, error) {
	kept, err := a.trusted()
	if err != nil {
		return history.Kept{}, err
	}
	reached := func(at follower.Position) bool { return at.Seq >= q.Seq && !at.Time.Before(q.Time) }
	at, _ := a.follower.Shown()
	v, err := kept.Get(q.Key)
	if len(v.Revisions) > 0 && q.Seq == 0 && !a.caughtUp.Load() {
		// The stream may have lost a revision while this archivist was away, which only reading it shows.
		if _, err := a.current(ctx); err != nil {
			return history.Kept{}, err
		}
		v, err = kept.Get(q.Key)
	}
	if err != nil || reached(at) || len(v.Revisions) == 0 {
		return history.Kept{Verification: v, Current: reached(at)}, err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if !a.follower.Await(ctx, q.Seq, reached) {
		return history.Kept{}, errLagging
	}
	v, err = kept.Get(q.Key)
	return history.Kept{Verification: v, Current: true}, err
}

func (a answerer) Whole(ctx context.Context, key string) (history.Verification, error) {
	kept, err := a.current(ctx)
	if err != nil {
		return history.Verification{}, err
	}
	return kept.Whole(key)
}

func (a answerer) Search(ctx context.Context, q history.Search) (history.Page, error) {
	kept, err := a.current(ctx)
	if err != nil {
		return history.Page{}, err
	}
	return kept.Search(q)
}

func (a answerer) Feed(ctx context.Context, q history.Feed) (history.Page, error) {
	waited := time.After(q.Wait)
	kept, err := a.current(ctx)
	if err != nil {
		return history.Page{}, err
	}
	for {
		_, changed := a.follower.Shown()
		// A cursor that got past a lost end before that was recorded would never expire.
		if a.Losses.VouchForPage(ctx) != nil || a.recordLostEnd() != nil {
			return history.Page{}, errUnchecked
		}
		page, err := kept.Feed(q)
		if err != nil || len(page.Revisions) > 0 {
			return page, err
		}
		if page.Next != q.After && q.After != "" { // it passed over other features' revisions, and there may be more
			changed = closed
		}
		q.After = page.Next
		select {
		case <-changed:
		case <-waited:
			return page, nil
		case <-ctx.Done(): // an empty page is true, and the caller's next question goes to another archivist
			return page, nil
		}
	}
}

var closed = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (a answerer) Erased(ctx context.Context, e history.Erasure) (int, error) {
	kept, err := a.current(ctx)
	if err != nil {
		return 0, err
	}
	return kept.Erased(e)
}

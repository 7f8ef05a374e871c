package client

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/streams"
)

const (
	// feedWaitMS is under the time after which proxies commonly drop a silent request.
	feedWaitMS = 20_000
	// eraseTime is how long the service may work on an erasure.
	eraseTime = 30 * time.Second
)

// Search returns one page of the verifications that match, newest first. While the
// page has a Next, search again with that as After. An empty field matches any, so
// a search with no Phone and no Account lists everyone's. The key needs history: true.
func (c *Client) Search(ctx context.Context, search streams.Search) (*streams.Page, error) {
	var page streams.Page
	err := c.do(ctx, operation{
		answerHas: "verdicts", message: search, subject: streams.SubjectSearch,
		method: http.MethodPost, path: "/v1/history/search",
	}, &page)
	if err != nil {
		return nil, err
	}
	return &page, nil
}

// Feed follows every revision of the tenant's verdicts, oldest first, from feed.After
// or else from the oldest that is kept. The key needs history: true.
//
// Handle a page's verdicts, and then save its Next. After a crash, a Feed from the
// saved cursor misses nothing, and repeats at most the page that was in hand. Save
// the Next of an empty page too: it keeps the cursor of a quiet tenant from expiring.
//
// Feed waits out every temporary failure, whatever Config.RetryFor says. It ends only
// by yielding an error: the context's, or a refusal such as streams.CodeCursorExpired.
func (c *Client) Feed(ctx context.Context, feed streams.Feed) iter.Seq2[*streams.Page, error] {
	feed.WaitMS = cmp.Or(feed.WaitMS, feedWaitMS)
	return func(yield func(*streams.Page, error) bool) {
		for feed := feed; ; {
			page, err := c.nextPage(ctx, feed)
			if err != nil {
				yield(nil, err)
				return
			}
			moved := page.Next != feed.After || len(page.Verdicts) > 0
			feed.After = page.Next
			if moved && !yield(page, nil) {
				return
			}
		}
	}
}

func (c *Client) nextPage(ctx context.Context, feed streams.Feed) (*streams.Page, error) {
	op := operation{
		answerHas: "next", message: feed, subject: streams.SubjectFeed,
		method: http.MethodPost, path: "/v1/history/feed",
		deadline: time.Duration(min(max(feed.WaitMS, 0), streams.MaxFeedWaitMS)) * time.Millisecond,
	}
	for {
		var page streams.Page
		if err := c.do(ctx, op, &page); !retryable(err) || ctx.Err() != nil {
			return &page, err
		}
		select {
		case <-time.After(maxBackoff/2 + rand.N(maxBackoff/2)):
		case <-ctx.Done():
			return nil, &Error{Err: ctx.Err()}
		}
	}
}

// Erase erases one person, and returns how many verifications went. That can be too
// few after a retry, since the attempt that failed may have erased them. The key
// needs history: true.
func (c *Client) Erase(ctx context.Context, erasure streams.Erasure) (erased int, err error) {
	var answer streams.Erased
	err = c.do(ctx, operation{
		answerHas: "erased", message: erasure, subject: streams.SubjectErase,
		method: http.MethodPost, path: "/v1/history/erase", deadline: eraseTime,
	}, &answer)
	return answer.Erased, err
}

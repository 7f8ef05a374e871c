package ingest

import (
	"context"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// maxFeedWait is the longest that one question waits at an archivist. A longer wait asks
// again and again, so an archivist that has died, or a caller who has left, is soon noticed.
const maxFeedWait = 2 * time.Second

// forHistoryKeys refuses a key that lacks history: true.
func forHistoryKeys(admit func(*request) (work, *streams.Problem)) func(*request) (work, *streams.Problem) {
	return func(r *request) (work, *streams.Problem) {
		if !r.key.History {
			return nil, streams.NewProblem(streams.CodeForbidden, "this route needs a key with history: true")
		}
		return admit(r)
	}
}

func (s *Service) admitSearch(r *request) (work, *streams.Problem) {
	q, problem := historyapi.ReadSearch(r.body, r.received)
	if problem != nil {
		return nil, problem
	}
	q.Tenants, q.Features = []string{r.tenant.Name}, r.key.Features
	return s.searches.admit(r.tenant.Name, func(ctx context.Context) (answer, error) {
		// The archivist goes on if the caller hangs up, so the seat stays taken.
		return pageAnswer(s.History.Search(context.WithoutCancel(ctx), q))
	})
}

func (s *Service) admitFeed(r *request) (work, *streams.Problem) {
	q, problem := historyapi.ReadFeed(r.body)
	if problem != nil {
		return nil, problem
	}
	q.Tenant, q.Features = r.tenant.Name, r.key.Features
	return s.feeds.admit(r.tenant.Name, func(caller context.Context) (answer, error) {
		for end := time.Now().Add(q.Wait); ; {
			q.Wait = min(max(time.Until(end), 0), maxFeedWait)
			page, err := s.History.Feed(s.waits, q)
			if err != nil && s.waits.Err() != nil {
				return answer{}, wire.Unavailable("this ingest is stopping")
			}
			if err != nil || len(page.Revisions) > 0 || !time.Now().Before(end) || caller.Err() != nil {
				return pageAnswer(page, err)
			}
			q.After = page.Next
		}
	})
}

// EndWaits answers the feeds that wait, and all later ones, with a 503. They would
// otherwise hold up a stop.
func (s *Service) EndWaits() { s.endWaits() }

func pageAnswer(page history.Page, err error) (answer, error) {
	if err != nil {
		return answer{}, err
	}
	body, err := wire.Relay(historyapi.PageOf(page))
	return answer{http.StatusOK, body}, err
}

// admitErasure takes no account of the key's features: a person is erased whole.
func (s *Service) admitErasure(r *request) (work, *streams.Problem) {
	person, problem := historyapi.ReadErasure(r.body)
	if problem != nil {
		return nil, problem
	}
	if problem := s.charge(r); problem != nil {
		return nil, problem
	}
	return s.searches.admit(r.tenant.Name, func(ctx context.Context) (answer, error) {
		// An erasure that has begun is finished even if the caller hangs up.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), historyapi.EraseTimeout)
		defer cancel()
		erased, err := s.Erasures.Erase(ctx, erasure.Request{Tenant: r.tenant.Name, Phone: person.Phone, Account: person.Account, By: r.key.ID})
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusOK, streams.Erased{Erased: erased})
	})
}

package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Feedback goes to the audit log, which is kept for ever, so all of it is bounded.
const (
	// maxReports is how many one verification may have. The archive keeps as many.
	maxReports = 16
	// Fraud is often found weeks later, when the verdict has expired. So a tenant may
	// report on ids that cannot be found, but only at this pace.
	unverifiedEvery, unverifiedBurst = time.Second, 100
	// An ingest counts the reports of the ids that it saw last: between once and twice this many.
	countedIDs = 50_000
)

func (s *Service) admitFeedback(r *request) (work, *streams.Problem) {
	var feedback streams.Feedback
	if problem := wire.Unmarshal(r.body, &feedback); problem != nil {
		return nil, problem
	}
	if problem := wire.CheckID(r.pathID); problem != nil {
		return nil, problem
	}
	if feedback.Outcome != "fraud" && feedback.Outcome != "genuine" {
		return nil, wire.Invalid("outcome", "must be fraud or genuine")
	}
	if problem := s.charge(r); problem != nil {
		return nil, problem
	}
	return s.reads.admit(r.tenant.Name, func(ctx context.Context) (answer, error) {
		key := verdicts.Key(r.tenant.Name, r.pathID)
		earlier, asked, verified, err := s.earlierFeedback(ctx, r, key)
		if err != nil {
			return answer{}, err
		}
		if n := len(earlier); n >= maxReports && earlier[n-1].Outcome == feedback.Outcome {
			return accepted(r.pathID) // it would change nothing
		}
		if problem := s.reports.count(r.tenant.Name, key, len(earlier), verified); problem != nil {
			return answer{}, problem
		}

		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		record := records.Feedback{ID: r.pathID, Tenant: r.tenant.Name, Outcome: feedback.Outcome, Unverified: !verified}
		if err := s.Bus.Record(ctx, "", records.TypeFeedback, r.received, record); err != nil {
			if errors.Is(err, bus.ErrNotStored) {
				s.reports.uncount(key)
			}
			return answer{}, bus.FailedWrite(r.pathID, err)
		}
		report := history.Feedback{Key: key, Outcome: feedback.Outcome, At: r.received.UTC(), Received: asked.UTC()}
		if err := s.History.AddFeedback(ctx, report); err != nil {
			return answer{}, wire.Timeout(r.pathID) // not a 503, since the record is stored
		}
		return accepted(r.pathID)
	})
}

// earlierFeedback gives the reports that history has on a verification, when that was asked
// for, and whether it was found. One that is not found is an error only if it cannot have expired.
func (s *Service) earlierFeedback(ctx context.Context, r *request, key string) (_ []history.Feedback, asked time.Time, verified bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	switch found, err := s.find(ctx, r, r.pathID); {
	case err == nil:
		kept, _ := s.History.Get(ctx, history.Get{Key: key}) // with no archivist, this ingest's own count is the limit
		return kept.Feedback, found.Received, true, nil
	case errors.Is(err, bus.ErrNotFound) && s.noneExpired(ctx, r):
		return nil, time.Time{}, false, streams.NewProblem(streams.CodeNotFound, "this tenant has no verification with this id")
	case errors.Is(err, bus.ErrNotFound), errors.Is(err, history.ErrUnavailable) && len(r.key.Features) == 0:
		return nil, time.Time{}, false, nil
	default:
		return nil, time.Time{}, false, err
	}
}

// noneExpired reports whether the store is too new to have dropped any of the tenant's verdicts.
// A retention above the default counts as the default, since it may only just have been raised.
func (s *Service) noneExpired(ctx context.Context, r *request) bool {
	const defaultRetention = 24 * time.Hour
	stream, err := s.Bus.JS.Stream(ctx, bus.StreamVerdicts)
	if err != nil {
		return false
	}
	info := stream.CachedInfo()
	return info.TimeStamp.Sub(info.Created) < min(r.config.RetentionOf(r.tenant.Name), defaultRetention) &&
		info.State.LastSeq < uint64(cmp.Or(r.config.Retention.MaxVerdicts, config.DefaultMaxVerdicts))
}

// reportLimits keeps one ingest's limits on feedback. The zero value is ready for concurrent use.
type reportLimits struct {
	mu sync.Mutex
	// Counts are by key. Once recent is full, it takes the place of older.
	recent, older map[string]int
	unverified    map[string]*rate.Limiter // by tenant
}

// count admits one more report on a verification. kept is how many history has.
func (l *reportLimits) count(tenant, key string, kept int, verified bool) *streams.Problem {
	l.mu.Lock()
	defer l.mu.Unlock()
	reports := max(kept, cmp.Or(l.recent[key], l.older[key]))
	if reports >= maxReports {
		return wire.Fault(streams.CodeIDConflict, "id", fmt.Sprintf("has had %d reports, and takes no more", maxReports))
	}
	if !verified && !l.allowanceOf(tenant).Allow() {
		problem := streams.NewProblem(streams.CodeRateLimited, "too much feedback on verifications that are not kept")
		problem.Layer, problem.RetryAfterMS = "feedback", unverifiedEvery.Milliseconds()
		return problem
	}
	if l.recent == nil || len(l.recent) >= countedIDs {
		l.recent, l.older = map[string]int{}, l.recent
	}
	l.recent[key] = reports + 1
	return nil
}

// uncount takes back a report that was not stored.
func (l *reportLimits) uncount(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent[key] > 0 {
		l.recent[key]--
	}
}

func (l *reportLimits) allowanceOf(tenant string) *rate.Limiter {
	if l.unverified == nil {
		l.unverified = map[string]*rate.Limiter{}
	}
	if l.unverified[tenant] == nil {
		l.unverified[tenant] = rate.NewLimiter(rate.Every(unverifiedEvery), unverifiedBurst)
	}
	return l.unverified[tenant]
}

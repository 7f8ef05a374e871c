package ingest

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// admitFeedback takes an id that is not kept, too. Fraud is often found weeks
// later, when the verdict has expired from everywhere but the audit log.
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
	return func(ctx context.Context) (answer, error) {
		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		if len(r.key.Features) > 0 {
			if _, err := s.find(ctx, r, r.pathID); err != nil && !errors.Is(err, bus.ErrNotFound) {
				return answer{}, err
			}
		}
		record := records.Feedback{ID: r.pathID, Tenant: r.tenant.Name, Outcome: feedback.Outcome}
		if err := s.Bus.Record(ctx, "", records.TypeFeedback, r.received, record); err != nil {
			return answer{}, bus.FailedWrite(r.pathID, err)
		}
		kept := history.Feedback{Key: verdicts.Key(r.tenant.Name, r.pathID), Outcome: feedback.Outcome, At: r.received.UTC()}
		if err := s.History.AddFeedback(ctx, kept); err != nil {
			return answer{}, wire.Timeout(r.pathID) // not a 503, since the record is stored
		}
		return accepted(r.pathID)
	}, nil
}

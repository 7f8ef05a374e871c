package ingest

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// admitFeedback takes any id: the truth often comes weeks after the verdict
// has gone from everywhere but the audit log.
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
		record := records.Feedback{ID: r.pathID, Tenant: r.tenant.Name, Outcome: feedback.Outcome}
		switch err := s.bus.Record(ctx, "", records.TypeFeedback, r.received, record); {
		case errors.Is(err, bus.ErrNotStored):
			return answer{}, err
		case err != nil:
			return answer{}, wire.Timeout(r.pathID)
		}
		return accepted(r.pathID)
	}, nil
}

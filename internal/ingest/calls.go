package ingest

import (
	"context"
	"net/http"

	"github.com/nats-io/nuid"

	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

func (s *Service) admitCall(r *request) (work, *streams.Problem) {
	wanted := streams.CallRequest{ID: wire.Absent}
	if problem := wire.Unmarshal(r.body, &wanted); problem != nil {
		return nil, problem
	}
	if problem := r.chooseClass(wanted.Class); problem != nil {
		return nil, problem
	}
	if problem := s.charge(r); problem != nil {
		return nil, problem
	}
	if wanted.ID == wire.Absent {
		wanted.ID = nuid.Next()
	}
	return func(ctx context.Context) (answer, error) {
		placed, err := s.Calls.Place(ctx, r.tenant, wanted)
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusAccepted, placed)
	}, nil
}

func (s *Service) admitGetCall(r *request) (work, *streams.Problem) {
	if problem := wire.CheckID(r.pathID); problem != nil {
		return nil, problem
	}
	return s.admitRead(r, func(ctx context.Context) (answer, error) {
		found, err := s.Calls.Get(ctx, r.tenant.Name, r.pathID)
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusOK, found)
	})
}

// takeCallEvent needs no key: the signature is the carrier's credential.
func (s *Service) takeCallEvent(w http.ResponseWriter, r *http.Request) {
	body, problem := wire.ReadBody(w, r)
	if problem == nil {
		// Store the event even if the carrier stops waiting, since it retries only briefly.
		problem = s.Calls.Receive(context.WithoutCancel(r.Context()), r.Header, body)
	}
	if problem != nil {
		wire.WriteProblem(w, problem)
		return
	}
	w.WriteHeader(http.StatusOK)
}

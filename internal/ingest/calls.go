package ingest

import (
	"context"
	"net/http"

	"github.com/nats-io/nuid"

	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// ServeCalls adds the routes of voice calls.
func (s *Service) ServeCalls(intake *voice.Intake) {
	c := callRoutes{s, intake}
	s.serve(operation{name: "call", subject: streams.SubjectCall, pattern: "POST /v1/calls", admit: c.admitCall})
	s.serve(operation{name: "get_call", pattern: "GET /v1/calls/{id}", admit: c.admitGetCall})
	s.Handle("POST "+voice.EventsPath, http.HandlerFunc(c.takeEvent))
}

type callRoutes struct {
	*Service
	intake *voice.Intake
}

func (c callRoutes) admitCall(r *request) (work, *streams.Problem) {
	wanted := streams.CallRequest{ID: noID}
	if problem := wire.Unmarshal(r.body, &wanted); problem != nil {
		return nil, problem
	}
	if problem := r.chooseClass(wanted.Class); problem != nil {
		return nil, problem
	}
	if problem := c.charge(r); problem != nil {
		return nil, problem
	}
	if wanted.ID == noID {
		wanted.ID = nuid.Next()
	}
	return func(ctx context.Context) (answer, error) {
		placed, err := c.intake.Place(ctx, r.tenant, wanted)
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusAccepted, placed)
	}, nil
}

func (c callRoutes) admitGetCall(r *request) (work, *streams.Problem) {
	if problem := wire.CheckID(r.pathID); problem != nil {
		return nil, problem
	}
	return c.admitRead(func(ctx context.Context) (answer, error) {
		found, err := c.intake.Get(ctx, r.tenant.Name, r.pathID)
		if err != nil {
			return answer{}, err
		}
		return jsonAnswer(http.StatusOK, found)
	})
}

// takeEvent needs no key: the signature is the carrier's credential.
func (c callRoutes) takeEvent(w http.ResponseWriter, r *http.Request) {
	body, problem := wire.ReadBody(w, r)
	if problem == nil {
		// Store the event even if the carrier stops waiting, since it retries only briefly.
		problem = c.intake.Receive(context.WithoutCancel(r.Context()), r.Header, body)
	}
	if problem != nil {
		wire.WriteProblem(w, problem)
		return
	}
	w.WriteHeader(http.StatusOK)
}

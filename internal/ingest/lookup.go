package ingest

import (
	"context"
	"errors"
	"net/http"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

func (s *Service) admitLookup(r *request) (work, *streams.Problem) {
	lookup := streams.Lookup{ID: r.pathID}
	if lookup.ID == "" {
		if problem := wire.Unmarshal(r.body, &lookup); problem != nil {
			return nil, problem
		}
	}
	if problem := wire.CheckID(lookup.ID); problem != nil {
		return nil, problem
	}
	return s.admitRead(func(ctx context.Context) (answer, error) {
		decided, _, err := s.find(ctx, verdicts.Key(r.tenant.Name, lookup.ID), bus.StreamLanes, bus.StreamLanesP0)
		switch {
		case errors.Is(err, bus.ErrNotFound):
			return answer{}, streams.NewProblem(streams.CodeNotFound, "no verification with this id is kept")
		case err != nil:
			return answer{}, err
		case decided == nil:
			return accepted(lookup.ID)
		}
		return answer{http.StatusOK, decided.JSON}, nil
	})
}

// admitRead bounds a read in number and in time. Reads take no token, so that
// polling cannot use up a tenant's rate.
func (s *Service) admitRead(read work) (work, *streams.Problem) {
	select {
	case s.lookups <- struct{}{}:
	default:
		problem := streams.NewProblem(streams.CodeOverloaded, "too many look-ups are under way")
		problem.Layer, problem.RetryAfterMS = "lookups", 100
		return nil, problem
	}
	return func(ctx context.Context) (answer, error) {
		defer func() { <-s.lookups }()
		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		return read(ctx)
	}, nil
}

// find gives the body hash of the request under key, and its newest verdict if
// it has one. It returns bus.ErrNotFound when nothing is there.
//
// It looks in the order in which a request moves: a lane, a hold, the
// verdicts. Each is written before the last is cleared, so none is missed.
func (s *Service) find(ctx context.Context, key string, laneStreams ...string) (decided *verdicts.Revision, bodyHash string, err error) {
	for _, stream := range laneStreams {
		msg, err := s.env.Bus.Last(ctx, stream, bus.AnyLaneSubject(key))
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		pending, err := s.orders.Decode(msg.Header, msg.Data)
		if err != nil {
			return nil, "", err
		}
		bodyHash = pending.BodyHash
		break
	}
	held, err := s.holds.Find(ctx, key)
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return nil, "", err
	}
	decided, err = verdicts.Latest(ctx, s.env.Bus, key)
	switch {
	case err == nil:
		return decided, decided.BodyHash, nil
	case !errors.Is(err, bus.ErrNotFound):
		return nil, "", err
	case held != nil:
		return held, held.BodyHash, nil
	case bodyHash != "":
		return nil, bodyHash, nil
	}
	return nil, "", bus.ErrNotFound
}

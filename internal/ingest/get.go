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

func (s *Service) admitGet(r *request) (work, *streams.Problem) {
	wanted := streams.Lookup{ID: r.pathID}
	if wanted.ID == "" {
		if problem := wire.Unmarshal(r.body, &wanted); problem != nil {
			return nil, problem
		}
	}
	if problem := wire.CheckID(wanted.ID); problem != nil {
		return nil, problem
	}
	return s.admitRead(r, func(ctx context.Context) (answer, error) {
		found, err := s.find(ctx, r, wanted.ID)
		switch {
		case errors.Is(err, bus.ErrNotFound):
			return answer{}, streams.NewProblem(streams.CodeNotFound, "no verification with this id is kept")
		case err != nil:
			return answer{}, err
		case found.Revision == nil:
			return accepted(wanted.ID)
		}
		return answer{http.StatusOK, found.JSON}, nil
	})
}

// find is the store's Find for one of the caller's ids. It refuses a verification
// whose feature the key lacks.
func (s *Service) find(ctx context.Context, r *request, id string) (verdicts.Found, error) {
	found, err := s.Verdicts.Find(ctx, verdicts.Key(r.tenant.Name, id), bus.StreamLanes, bus.StreamLanesP0)
	if err != nil {
		return verdicts.Found{}, err
	}
	var feature string
	if found.Revision != nil {
		feature = found.Feature
	} else {
		feature = found.Waiting.Plan.Feature
	}
	if !r.mayUse(feature) {
		return verdicts.Found{}, streams.NewProblem(streams.CodeFeatureForbidden, "this verification is of a feature that is not allowed for this key")
	}
	return found, nil
}

// admitRead bounds a read in number and in time. Reads take no token, so that
// polling cannot use up a tenant's rate.
func (s *Service) admitRead(r *request, read work) (work, *streams.Problem) {
	return s.reads.admit(r.tenant.Name, func(ctx context.Context) (answer, error) {
		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		return read(ctx)
	})
}

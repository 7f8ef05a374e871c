package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	defaultListLimit = 100
	maxListLimit     = 10_000
)

// Routes adds the operator's routes.
func (s *Service) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/webhooks", admin.View, admin.OwnTenants, s.listEndpoints)
	mux.Handle("GET /admin/v1/webhooks/deliveries", admin.View, admin.OwnTenants, s.lister(kindCAEP, kindAlert, kindWebhook))
	mux.Handle("GET /admin/v1/webhooks/dead-letters", admin.View, admin.OwnTenants, s.lister(kindDeadLetter))
	mux.Handle("POST /admin/v1/webhooks/test", admin.Operate, admin.OwnTenants, s.test)
	mux.Handle("POST /admin/v1/webhooks/enable", admin.Operate, admin.OwnTenants, s.enable)
	mux.Handle("POST /admin/v1/webhooks/replay", admin.Operate, admin.OwnTenants, s.replayDeadLetters)
}

// tenantOf reads an endpoint's id, since one that has left the config may still have deliveries. An alert channel is no tenant's.
func tenantOf(endpointID string) string {
	if strings.HasPrefix(endpointID, "alert:") {
		return ""
	}
	tenant, _, _ := strings.Cut(strings.TrimPrefix(endpointID, "caep:"), "/")
	return tenant
}

func (s *Service) find(r *admin.Request, id string) (*endpoint, error) {
	if id == "" {
		return nil, wire.Invalid("endpoint", "is required")
	}
	if err := r.CheckTenant(tenantOf(id)); err != nil {
		return nil, err
	}
	if e := s.endpoints().byID[id]; e != nil {
		return e, nil
	}
	return nil, wire.Fault(streams.CodeNotFound, "endpoint", "is not configured: want TENANT/NAME, caep:TENANT/NAME or alert:NAME")
}

func (s *Service) listEndpoints(w http.ResponseWriter, r *admin.Request) error {
	if err := s.states.refresh(r.Context()); err != nil {
		return err
	}
	list := Endpoints{Endpoints: []EndpointStatus{}}
	for _, e := range s.endpoints().all {
		if !r.Sees(e.tenant) {
			continue
		}
		status, err := s.status(r.Context(), e)
		if err != nil {
			return err
		}
		list.Endpoints = append(list.Endpoints, status)
	}
	wire.WriteJSON(w, http.StatusOK, list)
	return nil
}

func (s *Service) status(ctx context.Context, e *endpoint) (EndpointStatus, error) {
	state := s.states.of(e)
	status := EndpointStatus{
		Endpoint: e.id, Kind: e.kind, Tenant: e.tenant, Name: e.name, MaxBacklog: e.maxBacklog,
		State: state.name(), Since: cmp.Or(state.DisabledSince, state.FailingSince), Error: state.Error,
		FullSince: state.FullSince, DroppingSince: state.DroppingSince,
	}
	if u, err := url.Parse(e.url.Reveal()); err == nil {
		status.Host = u.Host
	}
	var err error
	if status.Backlog, err = s.store.Count(ctx, e.kind, e.id); err == nil {
		status.DeadLetters, err = s.store.Count(ctx, kindDeadLetter, e.id)
	}
	return status, err
}

// period selects deliveries by when they were created.
type period struct{ start, end time.Time }

func parsePeriod(from, to string) (period, error) {
	start, end, err := when.Range(from, to, time.Now())
	if err != nil {
		return period{}, wire.InvalidRange(err)
	}
	return period{start, end}, nil
}

func (p period) holds(t time.Time) bool {
	return !t.Before(p.start) && (p.end.IsZero() || t.Before(p.end))
}

// deliveries yields those of an endpoint, or of all when endpointID is empty. With
// an id it yields only that one.
func (s *Service) deliveries(ctx context.Context, kinds []string, endpointID, id string, p period) iter.Seq2[DeliveryStatus, error] {
	return func(yield func(DeliveryStatus, error) bool) {
		for _, kind := range kinds {
			for j, err := range s.jobs(ctx, kind, endpointID, id) {
				var state delivery
				if err == nil {
					state, err = jobs.StateOf[delivery](&j)
				}
				if (err != nil || p.holds(state.CreatedAt) && !s.erased(j.Queue, &state)) && !yield(state.status(j), err) {
					return
				}
			}
		}
	}
}

// jobs yields the job with this key, or a whole queue if key is empty. A queue's
// listing leaves out the jobs that a later release stored in a newer format.
func (s *Service) jobs(ctx context.Context, kind, queue, key string) iter.Seq2[jobs.Job, error] {
	return func(yield func(jobs.Job, error) bool) {
		if key != "" {
			if j, err := s.store.Get(ctx, kind, queue, key); !errors.Is(err, jobs.ErrNotFound) {
				yield(j, err)
			}
			return
		}
		skipped := 0
		for j, err := range s.store.List(ctx, kind, queue) {
			if errors.Is(err, bus.ErrNewerFormat) {
				skipped++
			} else if !yield(j, err) {
				break
			}
		}
		if skipped > 0 {
			s.log.Warn("deliveries in a newer format were left out: ask a process of the later release", "kind", kind, "count", skipped)
		}
	}
}

func (d *delivery) status(j jobs.Job) DeliveryStatus {
	s := DeliveryStatus{
		ID: d.ID, Endpoint: j.Queue, Type: d.Type, Event: d.Event, CreatedAt: d.CreatedAt, Tries: d.Tries,
		Attempts: append([]Attempt{}, d.Attempts...), Cause: d.Cause, DiedAt: d.DiedAt, Replays: d.Replays, DeliveredAt: d.DeliveredAt,
	}
	if j.Kind == kindDeadLetter {
		s.ExpiresAt = j.Due
	} else {
		s.NextAttemptAt = j.Due
	}
	return s
}

func oldestFirst(a, b DeliveryStatus) int { return a.CreatedAt.Compare(b.CreatedAt) }

func (s *Service) lister(kinds ...string) admin.Handler {
	return func(w http.ResponseWriter, r *admin.Request) error {
		query := r.URL.Query()
		limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultListLimit)))
		if err != nil || limit < 1 || limit > maxListLimit {
			return wire.Invalid("limit", fmt.Sprintf("must be from 1 to %d", maxListLimit))
		}
		p, err := parsePeriod(query.Get("from"), query.Get("to"))
		if err != nil {
			return err
		}
		list, id := Deliveries{Deliveries: []DeliveryStatus{}}, query.Get("endpoint")
		if id == "" && query.Get("id") != "" {
			return wire.Invalid("endpoint", "is required with id")
		}
		if err := r.CheckTenant(tenantOf(id)); err != nil && id != "" {
			return err
		}
		for status, err := range s.deliveries(r.Context(), kinds, id, query.Get("id"), p) {
			if err != nil {
				return err
			}
			if !r.Sees(tenantOf(status.Endpoint)) {
				continue
			}
			if list.More = len(list.Deliveries) == limit; list.More {
				break
			}
			list.Deliveries = append(list.Deliveries, status)
		}
		// An endpoint that is no longer configured may have left deliveries. An
		// unknown name is an error only if there are none.
		if _, err := s.find(r, id); err != nil && id != "" && len(list.Deliveries) == 0 {
			return err
		}
		slices.SortStableFunc(list.Deliveries, oldestFirst)
		wire.WriteJSON(w, http.StatusOK, list)
		return nil
	}
}

// audited reads an Action, records it in the audit log, and returns its endpoint.
func (s *Service) audited(r *admin.Request, action string) (*endpoint, error) {
	var body Action
	if err := r.Decode(&body); err != nil {
		return nil, err
	}
	e, err := s.find(r, body.Endpoint)
	if err != nil {
		return nil, err
	}
	return e, r.Audit(records.Operator{Action: action, Reason: body.Reason, Tenant: e.tenant, Target: e.id})
}

// test sends a sample at once, whatever the endpoint's state, and changes nothing.
func (s *Service) test(w http.ResponseWriter, r *admin.Request) error {
	e, err := s.audited(r, "webhooks.test")
	if err != nil {
		return err
	}
	samples, err := e.samples(time.Now().UTC())
	if err != nil {
		return err
	}
	var a answer
	for i := 0; i < len(samples) && a.delivered(); i++ {
		if a, err = s.attempt(r.Context(), e, &samples[i]); err != nil {
			return err
		}
	}
	wire.WriteJSON(w, http.StatusOK, a.Attempt)
	return nil
}

func (s *Service) enable(w http.ResponseWriter, r *admin.Request) error {
	e, err := s.audited(r, "webhooks.enable")
	if err != nil {
		return err
	}
	if _, err := s.states.change(r.Context(), e, (*endpointState).enable); err != nil {
		return err
	}
	status, err := s.status(r.Context(), e)
	if err == nil {
		wire.WriteJSON(w, http.StatusOK, status)
	}
	return err
}

func (s *Service) replayDeadLetters(w http.ResponseWriter, r *admin.Request) error {
	ctx := r.Context()
	var body Replay
	if err := r.Decode(&body); err != nil {
		return err
	}
	e, err := s.find(r, body.Endpoint)
	if err != nil {
		return err
	}
	if err := s.states.refresh(ctx); err != nil {
		return err
	}
	if s.states.of(e).disabled() {
		return wire.Invalid("endpoint", "is disabled: enable it first")
	}
	chosen, err := s.choose(ctx, e, body)
	if err != nil {
		return err
	}
	backlog, err := s.store.Count(ctx, e.kind, e.id)
	if err != nil {
		return err
	}
	target := e.id + " " + cmp.Or(body.ID, fmt.Sprintf("(%d dead letters)", len(chosen)))
	if err := r.Audit(records.Operator{Action: "webhooks.replay", Reason: body.Reason, Tenant: e.tenant, Target: target}); err != nil {
		return err
	}

	room := min(len(chosen), max(0, e.maxBacklog-backlog))
	result, after := Replayed{Left: len(chosen) - room}, ""
	for _, dead := range chosen[:room] {
		key, err := s.replay(ctx, e, dead.ID, after)
		if errors.Is(err, jobs.ErrNotFound) {
			continue // it has just expired
		}
		if err != nil {
			return wire.Unavailable(fmt.Sprintf("the store failed after %d of %d were replayed", result.Replayed, room))
		}
		if result.Replayed++; e.kind == kindAlert {
			after = key
		}
	}
	wire.WriteJSON(w, http.StatusAccepted, result)
	return nil
}

// choose gives the dead letters that a Replay names, oldest first.
func (s *Service) choose(ctx context.Context, e *endpoint, r Replay) (chosen []DeliveryStatus, err error) {
	ranged := r.From != "" || r.To != ""
	if one, many := r.ID != "", ranged || r.All; one == many || ranged && r.All {
		return nil, streams.NewProblem(streams.CodeInvalidRequest, "give one of: an id, from and to, or all")
	}
	p, err := parsePeriod(r.From, r.To)
	if err != nil {
		return nil, err
	}
	found := false
	for dead, err := range s.deliveries(ctx, []string{kindDeadLetter}, e.id, r.ID, p) {
		if err != nil {
			return nil, err
		}
		if found = true; !r.Undelivered || dead.DeliveredAt.IsZero() {
			chosen = append(chosen, DeliveryStatus{ID: dead.ID, CreatedAt: dead.CreatedAt})
		}
	}
	if r.ID != "" && !found {
		return nil, wire.Fault(streams.CodeNotFound, "id", "is not a dead letter of this endpoint")
	}
	slices.SortStableFunc(chosen, oldestFirst)
	return chosen, nil
}

package backtest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Path is the operator's route, which only a process with an archivist serves.
const Path = "/admin/v1/backtest"

const (
	// A policy has its lists, so it can be far larger than any other body.
	maxRequestBytes = 64 << 20
	uploadTimeout   = 2 * time.Minute
)

var errUnreadable = errors.New("history holds a verdict that cannot be read")

// Request is the body of a POST to Path, whose answer is a Result.
type Request struct {
	// From and To are each a time, a date or an age. Without them, all that is kept is tested.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Tenant is empty for those of the policy and of the config in force that the token sees.
	Tenant string `json:"tenant,omitempty"`
	// Policy is nil for that of the config in force.
	Policy *Policy `json:"policy,omitempty"`
}

// Routes adds the back-test to the operator API. current gives the archive once it has
// all that is stored. A viewer may not ask, since a list of one number would show its verdicts.
func Routes(mux *admin.Mux, cfg *config.Live, current func(context.Context) (Archive, error)) {
	s := &server{config: cfg, current: current}
	mux.Handle("POST "+Path, admin.Operate, admin.OwnTenants, s.serve)
}

type server struct {
	config  *config.Live
	current func(context.Context) (Archive, error)
	running sync.Mutex
}

func (s *server) serve(w http.ResponseWriter, r *admin.Request) error {
	if !s.running.TryLock() {
		return wire.Unavailable("this archivist is running another back-test")
	}
	defer s.running.Unlock()
	cfg, now := s.config.Get(), time.Now()
	req, err := readRequest(w, r.Request)
	if err != nil {
		return err
	}
	if err := r.CheckFilter(req.Tenant); err != nil {
		return err
	}
	if req.Policy == nil {
		req.Policy = PolicyOf(cfg)
	} else if err := req.Policy.check(); err != nil {
		return wire.Invalid("policy", err.Error())
	}
	from, to, err := when.Range(req.From, req.To, now)
	if err != nil {
		return wire.InvalidRange(err)
	}
	if to.IsZero() {
		to = now.AddDate(1, 0, 0) // whatever the fusers' clocks say
	}
	archive, err := s.current(r.Context())
	if err != nil {
		return err
	}
	known := func(tenant string) bool {
		_, inPolicy := req.Policy.Tenants[tenant]
		return inPolicy || cfg.Tenants[tenant] != nil
	}
	if req.Tenant != "" && !known(req.Tenant) {
		return wire.Invalid("tenant", "is in neither config")
	}
	tenants := slices.DeleteFunc(archive.Tenants(), func(name string) bool {
		return !known(name) || !r.Sees(name) || req.Tenant != "" && name != req.Tenant
	})
	if err := r.AuditLook(records.Operator{Action: "history.backtest", Tenant: req.Tenant}); err != nil {
		return err
	}

	result, err := Run(r.Context(), archive, cfg, req.Policy, tenants, from, to)
	if err != nil {
		return err
	}
	if archive, err = s.current(r.Context()); err != nil {
		return err
	}
	if err := result.dropErased(archive); err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, result)
	return nil
}

func readRequest(w http.ResponseWriter, r *http.Request) (req Request, _ error) {
	// A back-test can take minutes, and stops if its caller leaves.
	control := http.NewResponseController(w)
	_, _ = control.SetWriteDeadline(time.Time{}), control.SetReadDeadline(time.Now().Add(uploadTimeout))
	defer func() { _ = control.SetReadDeadline(time.Time{}) }()

	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields() // a newer command's policy must not be tested in part
	err := decoder.Decode(&req)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return req, streams.NewProblem(streams.CodeTooLarge, "the policy and its lists are over 64 MiB")
	}
	if err != nil || decoder.More() { // the cause may quote a list's number
		return req, streams.NewProblem(streams.CodeInvalidRequest,
			"the body must be a JSON object with any of from, to, tenant and policy, as this version's fuseline backtest sends it")
	}
	return req, nil
}

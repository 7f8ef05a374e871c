package deliver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// The subject formats of RFC 9493 that are taken.
const (
	formatEmail  = "email"
	formatIssSub = "iss_sub"
	formatPhone  = "phone_number"
	formatOpaque = "opaque"
)

const maxReasonLength = 1000

// revocation is an accepted one, and the data of its webhook.
type revocation struct {
	ID         string           `json:"id"`
	Tenant     string           `json:"tenant"`
	Phone      string           `json:"phone,omitempty"`
	Subject    *streams.Subject `json:"subject,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	AcceptedAt time.Time        `json:"accepted_at"`
}

// revocationJob is the claim on an id. Once it is announced only Digest is left,
// for as long as verdicts are kept.
type revocationJob struct {
	Digest  string      `json:"digest"`
	Issuer  string      `json:"issuer,omitempty"`
	Pending *revocation `json:"pending,omitempty"`
}

// Revoke stores a tenant's revocation. A repeat is accepted and does nothing more.
func (d *Desk) Revoke(ctx context.Context, tenant string, req streams.Revocation) (streams.Accepted, *streams.Problem) {
	r, problem := checkRevocation(tenant, req)
	if problem != nil {
		return streams.Accepted{}, problem
	}
	state := revocationJob{Digest: r.digest(), Issuer: d.issuer(d.env.Config.Get()), Pending: r}
	j := jobs.Job{Kind: kindRevocation, Queue: tenant, Key: r.ID}
	err := setState(&j, state)
	if err == nil {
		err = d.store.Create(ctx, j)
	}
	if errors.Is(err, jobs.ErrExists) {
		err = d.checkRepeat(ctx, j, state.Digest)
	}
	if problem, ok := errors.AsType[*streams.Problem](err); ok {
		return streams.Accepted{}, problem
	}
	switch {
	case errors.Is(err, jobs.ErrFull):
		d.env.Log.Error("a revocation is refused: their store is full", "tenant", tenant)
		return streams.Accepted{}, wire.Unavailable("the store of revocations is full")
	case errors.Is(err, bus.ErrNotStored):
		return streams.Accepted{}, wire.Unavailable("the store cannot be reached")
	case err != nil:
		return streams.Accepted{}, wire.Timeout(r.ID)
	}
	// Ahead of the answer, so that the caller's next request finds the caches empty.
	// If it fails, announce does it.
	_ = d.forget(r)
	return streams.Accepted{ID: r.ID, State: streams.StateAccepted}, nil
}

func (d *Desk) checkRepeat(ctx context.Context, j jobs.Job, digest string) error {
	first, err := d.store.Get(ctx, j.Kind, j.Queue, j.Key)
	if err != nil {
		return err
	}
	state, err := stateOf[revocationJob](&first)
	if err == nil && state.Digest != digest {
		return wire.Conflict()
	}
	return err
}

func (r *revocation) digest() string {
	s := cmp.Or(r.Subject, &streams.Subject{})
	return bus.Hash(r.Tenant, r.ID, r.Phone, r.Reason, s.Format, s.Email, s.Iss, s.Sub, s.PhoneNumber, s.ID)
}

// forget tells every fuser to drop its cached answers for the revocation's numbers.
func (d *Desk) forget(r *revocation) (err error) {
	for _, number := range []string{r.Phone, cmp.Or(r.Subject, &streams.Subject{}).PhoneNumber} {
		if number != "" {
			err = errors.Join(err, d.env.Bus.Conn.Publish(bus.SubjectForget, []byte(number)))
		}
	}
	return err
}

// announce is the handler of a revocation. Each step can be repeated.
func (e *Engine) announce(ctx context.Context, j *jobs.Job) (done bool, err error) {
	state, err := stateOf[revocationJob](j)
	r := state.Pending
	if err != nil || r == nil {
		return true, err
	}
	dir := e.endpoints()
	record := records.Revocation{ID: r.ID, Tenant: r.Tenant}
	tenant := dir.config.Tenants[r.Tenant]
	if tenant == nil && time.Since(r.AcceptedAt) < reloadSlack {
		return false, fmt.Errorf("tenant %s is not in this process's config", r.Tenant)
	}
	if tenant != nil {
		for _, receiver := range tenant.CAEP {
			to := dir.byID[receiverID(r.Tenant, receiver.Name)]
			d, err := sessionRevoked(r, state.Issuer, to, receiver.Audience)
			if err == nil {
				err = e.enqueue(ctx, to, d)
			}
			if err != nil {
				return false, fmt.Errorf("store a security event: %w", err)
			}
			record.Receivers++
		}
	}
	data, err := wire.Marshal(r)
	if err != nil {
		return false, err
	}
	j.Due = r.AcceptedAt.Add(dir.config.Retention.Verdicts)
	return false, errors.Join(
		e.forget(r),
		e.Publish(ctx, Event{Tenant: r.Tenant, ID: r.ID, Type: TypeRevocation, Time: r.AcceptedAt, Data: data}),
		e.env.Bus.Record(ctx, bus.Hash(records.TypeRevocation, r.Tenant, r.ID, r.AcceptedAt.Format(time.RFC3339Nano)), records.TypeRevocation, r.AcceptedAt, record),
		setState(j, revocationJob{Digest: state.Digest}),
	)
}

func checkRevocation(tenant string, req streams.Revocation) (*revocation, *streams.Problem) {
	r := &revocation{ID: req.ID, Tenant: tenant, Reason: strings.TrimSpace(req.Reason), AcceptedAt: time.Now().UTC()}
	if r.ID == "" {
		r.ID = rand.Text()
	}
	if problem := wire.CheckID(r.ID); problem != nil {
		return nil, problem
	}
	if utf8.RuneCountInString(r.Reason) > maxReasonLength {
		return nil, wire.Invalid("reason", fmt.Sprintf("must have at most %d characters", maxReasonLength))
	}
	if req.Phone == "" && req.Subject == nil {
		return nil, wire.Invalid("phone", "or subject is required")
	}
	if req.Phone != "" {
		number, problem := phone.Parse(req.Phone, req.Country)
		if problem != nil {
			return nil, problem
		}
		r.Phone = number.E164
	}
	if req.Subject != nil {
		subject, problem := checkSubject(*req.Subject, req.Country)
		if problem != nil {
			return nil, problem
		}
		r.Subject = &subject
	}
	return r, nil
}

func checkSubject(s streams.Subject, country string) (streams.Subject, *streams.Problem) {
	own := streams.Subject{Format: s.Format}
	var problem *streams.Problem
	switch s.Format {
	case formatEmail:
		own.Email = s.Email
		at := strings.LastIndexByte(s.Email, '@')
		if at < 1 || at == len(s.Email)-1 || strings.ContainsAny(s.Email, " \t\r\n<>") {
			problem = wire.Invalid("subject.email", "must be a bare address, such as user@example.com")
		}
	case formatIssSub:
		if own.Iss, own.Sub = s.Iss, s.Sub; s.Iss == "" || s.Sub == "" {
			problem = wire.Invalid("subject", "needs both iss and sub")
		}
	case formatOpaque:
		if own.ID = s.ID; s.ID == "" {
			problem = wire.Invalid("subject.id", "is required")
		}
	case formatPhone:
		var number phone.Number
		if number, problem = phone.Parse(s.PhoneNumber, country); problem != nil && problem.Field == "phone" {
			problem = wire.Fault(problem.Code, "subject.phone_number", strings.TrimPrefix(problem.Detail, "phone "))
		}
		own.PhoneNumber, s.PhoneNumber = number.E164, number.E164
	default:
		problem = wire.Invalid("subject.format", "must be email, iss_sub, phone_number or opaque")
	}
	if problem == nil && own != s {
		problem = wire.Invalid("subject", "has a field that its format does not use")
	}
	return own, problem
}

// Package erasure removes one person's data, for one tenant, from every store.
//
// An erasure takes effect when it enters the [history.Ledger]: from then on every
// process hides the person's earlier requests, and drops those that it is working on.
// The archivists are told next, and the streams are swept. A job, stored before all
// that, finishes an erasure whose process died, and sweeps again for racing writes.
package erasure

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// timeout bounds Erase. What is left then is the job's to do.
	timeout = 30 * time.Second
	// maxClockLag is the longest that Erase waits for this clock to pass that of NATS.
	maxClockLag = time.Second
	searchLimit = 500
)

// Request asks for the erasure of a tenant's number, or of its account.
type Request struct {
	Tenant string
	// Phone is in E.164 form. Exactly one of Phone and Account is set.
	Phone, Account string
	// By is a key's ID or an operator's name. The audit log keeps it and Reason, so
	// neither may name the person.
	By, Reason string
}

// Deps is what a Service uses.
type Deps struct {
	Bus      *bus.Bus
	Jobs     *jobs.Store
	Tenants  *share.Tenants
	History  *history.Client
	Verdicts *verdicts.Store
	Log      *slog.Logger
	// Kinds are swept in this order, after holds and follow-ups. List a kind before
	// those that its jobs make, so that nothing moves to where the sweep has been.
	Kinds []Kind
}

// Service erases, in any role. It is safe for concurrent use.
type Service struct {
	bus      *bus.Bus
	jobs     *jobs.Store
	history  *history.Client
	verdicts *verdicts.Store
	log      *slog.Logger
	kinds    []Kind
	seats    *seats
}

// NewService does no I/O.
func NewService(d Deps) *Service {
	return &Service{
		bus: d.Bus, jobs: d.Jobs, history: d.History, verdicts: d.Verdicts, log: d.Log,
		kinds: d.Kinds, seats: newSeats(d.Tenants),
	}
}

// All reads every erasure ever made, for an archivist that was restored from a backup.
func (s *Service) All(ctx context.Context) (history.Erasures, error) {
	return s.history.Ledger.All(ctx)
}

// Erase gives the number of verifications that it removed. It can safely be
// repeated, and [wire.AsProblem] gives the caller's answer to any of its errors.
func (s *Service) Erase(ctx context.Context, r Request) (erased int, err error) {
	tokens := history.Request{Tenant: r.Tenant, Phone: r.Phone, Account: r.Account}.Tokens()
	if len(tokens) != 1 {
		return 0, wire.Invalid("phone", "or account is required, and not both")
	}
	leave := s.seats.take(ctx, r.Tenant)
	if leave == nil {
		return 0, wire.Unavailable("too many erasures are under way")
	}
	defer leave()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()

	if err := s.history.Ping(ctx); err != nil {
		return 0, err
	}
	t := &task{ID: rand.Text(), Person: history.Person{Tenant: r.Tenant, Token: tokens[0]}, Record: r.record()}
	t.Earlier, _ = s.history.Ledger.Recent(t.Person.Token)
	known, err := s.survey(ctx, r, t.Person)
	if err != nil {
		return 0, err
	}
	if err := s.createJob(ctx, t); err != nil {
		return 0, err
	}
	e, err := s.history.Ledger.Add(ctx, t.Person.Token)
	if err == nil {
		erased, err = s.carryOut(ctx, t, e, known)
	}
	if err != nil {
		s.log.Warn("an erasure is left for its job to finish", "tenant", r.Tenant, "err", err)
		return 0, fmt.Errorf("%w: %w", wire.Unavailable("the erasure is not complete: ask again"), err)
	}
	s.finishJob(ctx, t, e)
	// A request that follows the answer must not count as one that came before the erasure.
	bus.Pause(ctx, min(time.Until(e.At.Truncate(time.Millisecond).Add(time.Millisecond)), maxClockLag))
	return erased, nil
}

func (r Request) record() records.Erasure {
	record := records.Erasure{Tenant: r.Tenant, By: r.By, Reason: r.Reason, Of: "phone"}
	if r.Account != "" {
		record.Of = "account"
	}
	return record
}

// survey is where a person's verifications were before the erasure hid them.
type survey struct {
	// keys has those in the lanes and the archive. The verdict stream can hold millions of
	// messages, and only those under these keys or after the sequence tail need to be read.
	keys []string
	tail uint64
}

func (s *Service) survey(ctx context.Context, r Request, person history.Person) (known survey, err error) {
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	end, err := s.bus.End(attempt, bus.StreamVerdicts)
	if err != nil {
		return survey{}, err
	}
	known.tail = end.Seq
	if known.keys, err = s.verdicts.WaitingOf(ctx, person); err != nil {
		return survey{}, err
	}
	for q := (history.Search{Tenants: []string{r.Tenant}, Phone: r.Phone, Account: r.Account, Limit: searchLimit}); ; {
		page, err := s.history.Search(ctx, q)
		if err != nil {
			return survey{}, err
		}
		for _, revision := range page.Revisions {
			known.keys = append(known.keys, revision.Key)
		}
		if q.After = page.Next; q.After == "" {
			slices.Sort(known.keys)
			known.keys = slices.Compact(known.keys)
			return known, nil
		}
	}
}

// carryOut removes what an erasure in the ledger covers, and records that.
func (s *Service) carryOut(ctx context.Context, t *task, e history.Erasure, known survey) (erased int, _ error) {
	archived, err := s.history.Erase(ctx, e)
	if err != nil {
		return 0, err
	}
	removed, err := s.sweep(ctx, t.Person, e, known)
	if err != nil {
		return 0, err
	}
	record := t.Record
	record.Erased, record.Jobs = max(archived, len(removed.keys)), removed.jobs
	if err := s.bus.Record(ctx, t.ID, records.TypeErasure, e.At, record); err != nil {
		return 0, fmt.Errorf("record an erasure: %w", err)
	}
	return record.Erased, nil
}

package fuser

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
)

// decideBy is when to stop waiting for providers, for a deadline that began at
// start. The reserve is for storing the verdict and getting it to the caller.
func decideBy(o *verdicts.Order, start time.Time) time.Time {
	return start.Add(o.Deadline - min(o.Deadline/8, 100*time.Millisecond))
}

// process gives an order its verdict. It calls started once no call waits for a seat.
func (f *Fuser) process(ctx context.Context, t *task, started func()) error {
	o := t.order
	key := o.Key()
	if suspect := t.again || t.late; suspect || !o.NewID {
		r, err := f.earlier(ctx, key, suspect)
		if err == nil {
			started()
			return f.answer(ctx, o, key, r, 0)
		}
		if !errors.Is(err, bus.ErrNotFound) {
			return err
		}
	}

	began := o.Received
	if t.late {
		began = time.Now()
	}
	deadline := decideBy(o, began)
	if !o.Waiting {
		deadline = decideBy(o, time.Now())
	}
	q := f.inquire(o, terms{arrived: began, deadline: deadline, started: started})
	defer q.finish()

	d := q.decide()
	d.Revision, d.Cause = 1, verdicts.CauseRequest
	current, err := f.store(ctx, o, key, d, nil)
	if errors.Is(err, bus.ErrConflict) {
		current, err = f.latest(ctx, key)
	}
	if err != nil {
		return err
	}
	if err := f.answer(ctx, o, key, current, q.providerWait); err != nil || current.BodyHash != o.BodyHash {
		return err
	}
	for more := true; more; more = q.nextStraggler(ctx) {
		if current, err = f.reviseForVetoes(ctx, q, key, current); err != nil {
			return err
		}
	}
	return nil
}

// earlier finds the verdict of an order that was worked on before. After a
// crash it may exist only as a hold's copy, and is then stored from that.
func (f *Fuser) earlier(ctx context.Context, key string, crashed bool) (*verdicts.Revision, error) {
	r, err := f.latest(ctx, key)
	if !crashed || !errors.Is(err, bus.ErrNotFound) {
		return r, err
	}
	err = bus.Persist(ctx, func(ctx context.Context) (err error) {
		r, err = f.Holds.Find(ctx, key)
		return err
	})
	if err == nil {
		err = verdicts.Store(ctx, f.env.Bus, key, r, 0)
	}
	if errors.Is(err, bus.ErrConflict) {
		return f.latest(ctx, key)
	}
	return r, err
}

func (f *Fuser) latest(ctx context.Context, key string) (r *verdicts.Revision, err error) {
	err = bus.Persist(ctx, func(ctx context.Context) (err error) {
		r, err = verdicts.Latest(ctx, f.env.Bus, key)
		return err
	})
	return r, err
}

// store writes the revision after previous (nil for the first), and before it
// the hold's copy if the verdict has or needs one.
func (f *Fuser) store(ctx context.Context, o *verdicts.Order, key string, d decision, previous *verdicts.Revision) (*verdicts.Revision, error) {
	r, err := verdicts.NewRevision(o, d.Verdict)
	if err != nil {
		return nil, err
	}
	if !d.Final || previous != nil && !previous.Final {
		if r, err = f.hold(ctx, o, r, d.waitingFor); err != nil {
			return nil, err
		}
	}
	var last uint64
	if previous != nil {
		last = previous.Seq
	}
	if err := verdicts.Store(ctx, f.env.Bus, key, r, last); err != nil {
		return nil, err
	}
	f.metrics.countVerdict(&r.Verdict)
	return r, nil
}

// hold keeps a copy of r. With no room for that, nothing could ever revise the
// verdict, so it is made final and one step stricter instead.
func (f *Fuser) hold(ctx context.Context, o *verdicts.Order, r *verdicts.Revision, waitingFor []string) (kept *verdicts.Revision, err error) {
	err = bus.Persist(ctx, func(ctx context.Context) (err error) {
		if kept, err = f.Holds.Keep(ctx, o, r, waitingFor); errors.Is(err, jobs.ErrFull) {
			return nil
		}
		return err
	})
	if err != nil || kept != nil {
		return kept, err
	}
	f.metrics.holdsRefused.Inc()
	v := r.Verdict
	v.Final, v.HeldUntil, v.Decision = true, time.Time{}, string(fusion.StepUp)
	if r.Decision == string(fusion.Hold) {
		v.Decision = string(fusion.Deny)
	}
	return verdicts.NewRevision(o, v)
}

func (f *Fuser) answer(ctx context.Context, o *verdicts.Order, key string, r *verdicts.Revision, providerWait time.Duration) error {
	if o.Waiting {
		reply := verdicts.Reply{Key: key, BodyHash: r.BodyHash, ProviderWait: providerWait, JSON: r.JSON}
		_ = reply.Send(f.env.Bus.Conn, o.Ingest) // without NATS the caller times out, and asks again
	}
	if r.BodyHash != o.BodyHash { // another request won the id, and announces itself
		return nil
	}
	return f.announce(ctx, o, r)
}

// announce waits out an outage. Giving the order back would drop any veto that
// its calls have yet to bring.
func (f *Fuser) announce(ctx context.Context, o *verdicts.Order, r *verdicts.Revision) error {
	return bus.Persist(ctx, func(ctx context.Context) error { return f.Announcer.Announce(ctx, o.Plan, r) })
}

// reviseForVetoes publishes a revision if the inquiry has seen a veto that the
// current verdict lacks.
func (f *Fuser) reviseForVetoes(ctx context.Context, q *inquiry, key string, current *verdicts.Revision) (*verdicts.Revision, error) {
	o := q.order
	for q.seen&^current.Seen()&o.Plan.Policy.Vetoes() != 0 {
		q.seen |= current.Seen()
		d := q.conclude()
		d.Revision, d.Cause = current.Revision+1, verdicts.CauseLateAnswer
		if current.Final { // a veto only ever tightens what was final
			d.settle(o, fusion.Stricter(fusion.Decision(current.Decision), fusion.Decision(d.Decision)), d.waitingFor)
		}
		next, err := f.store(ctx, o, key, d, current)
		if errors.Is(err, bus.ErrConflict) {
			if next, err = f.latest(ctx, key); errors.Is(err, bus.ErrNotFound) {
				current.Seq = 0 // retention took it
				continue
			}
		}
		if err == nil {
			err = f.announce(ctx, o, next)
		}
		if err != nil {
			return nil, err
		}
		current = next
	}
	return current, nil
}

// CanAsk implements holds.Asker.
func (f *Fuser) CanAsk(o *verdicts.Order, providers []string) bool {
	for _, provider := range providers {
		if permit := f.Breakers.Check(provider, o.Country); permit.Allowed || permit.NeedsProbe {
			return !f.reach.cutOff.Load()
		}
	}
	return false
}

// recheckYield puts a recheck behind every request that is inside the SLO.
const recheckYield = 100 * time.Millisecond

// Recheck implements holds.Asker. Nobody waits for it, so it hears every provider out.
func (f *Fuser) Recheck(o *verdicts.Order, seen fusion.Facts) (streams.Verdict, []string) {
	f.rechecks.Add(1)
	defer f.rechecks.Done()
	now := time.Now()
	q := f.inquire(o, terms{arrived: now.Add(recheckYield), deadline: now.Add(recheckPatience), recheck: true, started: func() {}})
	q.seen = seen
	q.decide()
	q.finish()
	d := q.conclude()
	return d.Verdict, d.waitingFor
}

// recheckPatience bounds a recheck's wait for seats.
const recheckPatience = 10 * time.Second

var _ holds.Asker = (*Fuser)(nil)

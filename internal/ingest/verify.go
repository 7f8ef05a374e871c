package ingest

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

func (s *Service) admitVerification(r *request) (work, *streams.Problem) {
	v, problem := readVerification(r)
	if problem != nil {
		return nil, problem
	}
	if s.Bus.Failing(bus.LaneStream(r.class)) || s.Bus.Failing(bus.StreamVerdicts) {
		return nil, wire.StoreUnreachable()
	}
	ticket, problem := s.Admission.Admit(admission.Request{
		Tenant: r.tenant, Key: r.key, Class: r.class, Address: r.address, Awaited: !r.async, Queued: time.Since(r.received),
		Feature: v.feature.Name, Country: v.country,
	})
	if problem != nil {
		return nil, problem
	}
	return func(ctx context.Context) (answer, error) { return s.verify(ctx, r, v, ticket) }, nil
}

// country is that of the request's number, or "" if it cannot be read.
func (v *checkedRequest) country() string {
	number, _ := phone.Parse(v.Phone, v.Country)
	return number.Country
}

// verify queues an admitted verification, and waits for its verdict if the caller does.
func (s *Service) verify(ctx context.Context, r *request, v *checkedRequest, ticket lanes.Ticket) (answer, error) {
	queued := false
	defer func() {
		if queued { // the order takes up room in its lane until a fuser starts it, even if its caller has gone
			s.Admission.Abandon(ticket)
		} else {
			s.Admission.Leave(ticket)
		}
	}()
	o, problem := v.order(r)
	if problem != nil {
		return answer{}, problem
	}
	o.Ingest, o.Ticket = s.ID, uint64(ticket)
	plan, err := s.plans.get(r.config, r.tenant, v.feature, o.Country)
	if err != nil {
		return answer{}, err
	}
	key := verdicts.KeyOf(o)

	var replies chan verdicts.Reply
	if o.Waiting { // listen first, because the reply can arrive before the write is confirmed
		replies = s.waiters.add(key)
		defer s.waiters.remove(key, replies)
	}
	decided, queued, err := s.storeOnce(o, key, plan)
	switch {
	case err != nil:
		return answer{}, err
	case !o.Waiting:
		return accepted(o.ID)
	case decided != nil:
		return answer{http.StatusOK, decided.JSON}, nil
	case !queued:
		s.Admission.Leave(ticket)
	}

	reply, err := s.await(ctx, o, key, replies, !queued)
	if errors.Is(err, verdicts.ErrErased) {
		s.Admission.Leave(ticket)
		return answer{}, streams.NewProblem(streams.CodeNotFound, "the number or account was erased while this request was under way, and the request with it")
	}
	// A caller who left, or set a short deadline of their own, says nothing about our latency.
	if queued && (err == nil || ctx.Err() == nil && o.Deadline >= v.feature.Deadline) {
		latency := time.Since(o.Received)
		s.Admission.Finish(ticket, latency, reply.ProviderWait)
		s.metrics.duration[o.Class].Observe(latency.Seconds())
	}
	if err != nil {
		return answer{}, err
	}
	s.Admission.Leave(ticket)
	if reply.BodyHash != o.BodyHash {
		return answer{}, wire.Conflict()
	}
	return answer{http.StatusOK, s.Verdicts.Review(reply.JSON)}, nil
}

// storeOnce queues the order, unless its id is taken. For a repeat of the same request
// it gives the verdict if there is one already, and otherwise neither result.
//
// The rule is that of jobs.Store.Accept, but here no one write can prove that an id is
// new: an order leaves its lane once it is decided, and P0 has a stream of its own. So
// the verdicts, the archive, the holds and the other lane stream are read as well. They
// are read before the write, because a fuser that gets an order which has a verdict
// assumes a crash, and announces the verdict again.
//
// A request can be decided between these reads and the write, so the fuser reads the
// verdicts once more. It also asks the archive, if that did not answer here. If it
// answers neither of them, an id that only the archive has is taken for new.
//
// It does not follow the caller's context: a write that was abandoned half-way
// could not be answered truthfully.
func (s *Service) storeOnce(o *verification.Order, key string, plan verdicts.EncodedPlan) (decided *verification.Revision, queued bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), bus.AttemptTimeout)
	defer cancel()
	if o.NewID {
		err := s.enqueue(ctx, o, key, plan)
		return nil, err == nil, err
	}

	own, other := bus.LaneStream(o.Class), bus.LaneStream(lanes.P0)
	if o.Class == lanes.P0 {
		other = bus.LaneStream(lanes.P1)
	}
	taken, err := s.Verdicts.Taken(ctx, key, other)
	o.ArchiveSilent = errors.Is(err, history.ErrSilent)
	if err != nil && !o.ArchiveSilent {
		return nil, false, err
	}
	// After a conflict, the id's first request is looked for in this order's own stream.
	for look := other; ; look, taken = own, true {
		if taken {
			switch found, err := s.Verdicts.Find(ctx, key, look); {
			case err == nil && found.BodyHash != o.BodyHash:
				return nil, false, wire.Conflict()
			case errors.Is(err, history.ErrUnavailable):
				o.ArchiveSilent = true
			case !errors.Is(err, bus.ErrNotFound):
				return found.Revision, false, err
			default:
				if err := s.Verdicts.RepeatErasures(ctx, o); err != nil {
					return nil, false, err
				}
			}
		}
		if err = s.enqueue(ctx, o, key, plan); !errors.Is(err, bus.ErrConflict) {
			break
		}
	}
	if err == nil && !o.Waiting {
		// Another request with this id may have been queued and decided since we looked.
		// A waiting caller learns that from the reply, but a 202 cannot be taken back.
		if rival, err := s.Verdicts.Latest(ctx, key); err == nil && rival.BodyHash != o.BodyHash {
			return nil, true, wire.Conflict()
		}
	}
	return nil, err == nil, err
}

// enqueue writes the order to its lane, or returns bus.ErrConflict if its key is there.
func (s *Service) enqueue(ctx context.Context, o *verification.Order, key string, plan verdicts.EncodedPlan) error {
	msg, err := verdicts.EncodeOrder(o, key, plan)
	if err != nil {
		return err
	}
	if !o.NewID { // this makes the write fail if the id waits in any lane of its own stream
		msg.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, bus.AnyLaneSubject(key))
	}
	verdicts.SetAge(msg, time.Since(o.Received))
	_, err = s.Bus.Put(ctx, msg, 0)
	if err == nil || errors.Is(err, bus.ErrConflict) {
		return err
	}
	return bus.FailedWrite(o.ID, err)
}

// await waits for the verdict. The fuser replies only to the ingest that
// stored the order, so a repeat also has to look for it.
func (s *Service) await(ctx context.Context, o *verification.Order, key string, replies <-chan verdicts.Reply, repeat bool) (verdicts.Reply, error) {
	deadline := o.Received.Add(o.Deadline)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		erasure := s.Verdicts.NextErasure()
		if s.Verdicts.Erased(o) {
			return verdicts.Reply{}, verdicts.ErrErased
		}
		wait := time.Until(deadline)
		last := !repeat || wait <= pause
		if !last {
			wait = pause
		}
		select {
		case reply := <-replies:
			if !s.Verdicts.Erased(o) {
				return reply, nil
			}
			continue
		case <-erasure:
			continue
		case <-ctx.Done():
			return verdicts.Reply{}, wire.Timeout(o.ID)
		case <-time.After(wait):
		}
		if last {
			return verdicts.Reply{}, wire.Timeout(o.ID)
		}
		look, cancel := context.WithDeadline(ctx, deadline)
		decided, err := s.Verdicts.Latest(look, key)
		cancel()
		if err == nil {
			return verdicts.Reply{BodyHash: decided.BodyHash, JSON: decided.JSON}, nil
		}
	}
}

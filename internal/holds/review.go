package holds

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
)

const (
	firstPause   = 2 * time.Second
	longestPause = 15 * time.Minute
	// seats is how many holds one fuser works on at once, so that a provider
	// that has just come back is not swamped by all that waited for it.
	seats = 4
)

// Asker runs an order again.
type Asker interface {
	// CanAsk reports whether any of the providers may be called now.
	CanAsk(o *verdicts.Order, providers []string) bool
	// Recheck gives a fresh verdict in which the vetoes of seen still stand,
	// and the providers that it would still wait for.
	Recheck(o *verdicts.Order, seen fusion.Facts) (v streams.Verdict, waitingFor []string)
}

// Reviewer brings holds to their end, in a fuser.
type Reviewer struct {
	*Keeper
	runner    *jobs.Runner
	asker     Asker
	announcer *verdicts.Announcer
}

// NewReviewer gives runner the holds' handler.
func NewReviewer(k *Keeper, runner *jobs.Runner, asker Asker, announcer *verdicts.Announcer) *Reviewer {
	r := &Reviewer{Keeper: k, runner: runner, asker: asker, announcer: announcer}
	runner.Handle(kind, jobs.Options{Seats: seats}, r.review)
	promauto.With(k.env.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_holds", Help: "Verdicts in the fleet that are held or wait for a recheck.",
	}, func() float64 { return float64(runner.Backlog(kind, "")) })
	return r
}

// Run reviews every hold early whenever a breaker closes, until ctx ends.
func (r *Reviewer) Run(ctx context.Context, breakerClosed func() <-chan struct{}) error {
	for closed := breakerClosed(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-closed:
			closed = breakerClosed()
			r.runner.Hurry(kind, "")
		}
	}
}

func (r *Reviewer) review(ctx context.Context, job *jobs.Job) (done bool, err error) {
	s, err := readState(job)
	if err != nil {
		return false, err
	}
	if busy, err := r.inLane(ctx, s.Order); busy || err != nil {
		job.Due = time.Now().Add(500 * time.Millisecond)
		return false, err
	}
	last, err := r.catchUp(ctx, s)
	if err == nil && !s.kept.Final {
		err = r.advance(ctx, s, job, last)
	}
	switch {
	case errors.Is(err, bus.ErrConflict): // an operator was quicker; the next run reads what they did
		return false, s.writeTo(job, 0)
	case err != nil:
		return false, err
	case s.kept.Final:
		return true, r.recordSettled(ctx, s)
	case len(s.WaitingFor) == 0:
		return false, s.writeTo(job, longestPause)
	}
	pause := min(firstPause<<min(s.Rechecks, 16), longestPause)
	return false, s.writeTo(job, pause/2+rand.N(pause/2))
}

// catchUp makes the hold's copy and the verdict stream agree, finishing what
// an operator or a crash left, and gives the stream's sequence for the verdict.
func (r *Reviewer) catchUp(ctx context.Context, s *state) (last uint64, err error) {
	stored, err := r.stored(ctx, s)
	switch {
	case err != nil:
		return 0, err
	case stored == nil && !s.kept.Final && !s.Unannounced: // retention took it
		return 0, nil
	case stored == nil:
		return r.publish(ctx, s, 0)
	case stored.Revision < s.kept.Revision:
		return r.publish(ctx, s, stored.Seq)
	case stored.Revision == s.kept.Revision && !s.Unannounced:
		s.keep(stored)
		return stored.Seq, nil
	}
	s.keep(stored)
	return stored.Seq, r.announce(ctx, s)
}

// advance makes the next revision, if there is one to make.
func (r *Reviewer) advance(ctx context.Context, s *state, job *jobs.Job, last uint64) error {
	next, err := r.recheck(s)
	if err == nil && next == nil && !time.Now().Before(s.Until) {
		decision := fusion.Decision(s.kept.Decision)
		if decision == fusion.Hold {
			decision = fusion.Deny
		}
		next, err = settled(s.Order, s.kept, decision, verdicts.CauseExpired)
	}
	if err != nil || next == nil {
		return err
	}
	s.keep(next)
	s.Unannounced = true
	if err := s.writeTo(job, 0); err != nil {
		return err
	}
	if err := job.Save(ctx); err != nil {
		return err
	}
	_, err = r.publish(ctx, s, last)
	return err
}

// recheck asks again, and gives a revision only if there is news.
func (r *Reviewer) recheck(s *state) (*verdicts.Revision, error) {
	if len(s.WaitingFor) == 0 || !time.Now().Before(s.Until) {
		return nil, nil
	}
	s.Rechecks++
	if !r.asker.CanAsk(s.Order, s.WaitingFor) { // or we would pay the others for nothing
		return nil, nil
	}
	v, waitingFor := r.asker.Recheck(s.Order, s.kept.Seen())
	v.Revision, v.Cause = s.kept.Revision+1, verdicts.CauseRecheck
	s.WaitingFor = waitingFor
	next, err := verdicts.NewRevision(s.Order, v)
	if err != nil {
		return nil, err
	}
	newVetoes := next.Seen() &^ s.kept.Seen() & s.Order.Plan.Policy.Vetoes()
	if len(waitingFor) > 0 && newVetoes == 0 && v.Decision == s.kept.Decision {
		return nil, nil
	}
	return next, nil
}

func (r *Reviewer) publish(ctx context.Context, s *state, last uint64) (uint64, error) {
	if err := verdicts.Store(ctx, r.env.Bus, s.Order.Key(), s.kept, last); err != nil {
		return 0, err
	}
	return s.kept.Seq, r.announce(ctx, s)
}

func (r *Reviewer) announce(ctx context.Context, s *state) error {
	if err := r.announcer.Announce(ctx, s.Order.Plan, s.kept); err != nil {
		return err
	}
	s.Unannounced = false
	return r.recordPlaced(ctx, s)
}

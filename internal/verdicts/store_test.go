package verdicts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// stored is a store on a real NATS server, and one order to keep in it.
type stored struct {
	*Store
	t     *testing.T
	order *verification.Order
	key   string
}

func newStored(t *testing.T) *stored {
	t.Helper()
	b := bustest.NewServer(t).Connect()
	store := NewStore(b, jobs.NewStore(b), history.NewClient(b))
	must(t, store.Prepare(t.Context()))
	o := &verification.Order{
		Tenant: "acme", ID: "one", Country: "DE", Class: lanes.P1, BodyHash: "body", Received: time.Now(),
		Plan: &verification.Plan{HoldFor: time.Hour},
	}
	return &stored{store, t, o, KeyOf(o)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func revision(number int, d fusion.Decision) *verification.Revision {
	return &verification.Revision{Verdict: streams.Verdict{
		Tenant: "acme", ID: "one", Revision: number, Decision: string(d), Final: d != fusion.Hold, DecidedAt: verification.Stamp(time.Now()),
	}}
}

func (s *stored) jobOf(r *verification.Revision) *verification.Job {
	return &verification.Job{Order: s.order, Verdict: r, Pending: []verification.Pending{}, Held: !r.Final}
}

// place stores a first revision that is held, as a run does.
func (s *stored) place(w *Writer) *verification.Job {
	s.t.Helper()
	hold := s.jobOf(revision(1, fusion.Hold))
	s.want(w.Revise(s.t.Context(), verification.Revise{Next: hold.Verdict, Hold: hold}))("1 hold")
	return hold
}

// want checks the number and decision of each revision that a method gave.
func (s *stored) want(revisions []*verification.Revision, err error) func(want ...string) {
	return func(want ...string) {
		s.t.Helper()
		must(s.t, err)
		var got []string
		for _, r := range revisions {
			got = append(got, fmt.Sprint(r.Revision, " ", r.Decision))
		}
		if !slices.Equal(got, want) {
			s.t.Errorf("got the revisions %q, want %q", got, want)
		}
	}
}

func (s *stored) wantFound(want string) {
	s.t.Helper()
	found, err := s.Find(s.t.Context(), s.key)
	s.want([]*verification.Revision{found.Revision}, err)(want)
}

// dropVerdicts does what retention does.
func (s *stored) dropVerdicts() {
	s.t.Helper()
	must(s.t, s.bus.Stream(bus.StreamVerdicts).Purge(s.t.Context()))
}

func approved(*verification.Order) error { return nil }

func TestTheLoserOfARevisionLearnsAllThatItMissed(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	winner, loser := s.Writer(s.order), s.Writer(s.order)
	s.want(winner.Revise(ctx, verification.Revise{Next: revision(1, fusion.Allow)}))("1 allow")
	s.want(winner.Revise(ctx, verification.Revise{Next: revision(2, fusion.StepUp)}))("2 step_up")
	s.want(loser.Revise(ctx, verification.Revise{Next: revision(1, fusion.Deny)}))("1 allow", "2 step_up")
	s.want(loser.Revise(ctx, verification.Revise{Next: revision(3, fusion.Deny)}))("3 deny")
	s.wantFound("3 deny")
}

func TestARunThatWasCutOffPlacesNoHoldOnAVerdictThatARivalGave(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	s.want(s.Writer(s.order).Revise(ctx, verification.Revise{Next: revision(1, fusion.Deny)}))("1 deny")
	hold := s.jobOf(revision(1, fusion.Hold))
	s.want(s.Writer(s.order).Revise(ctx, verification.Revise{Next: hold.Verdict, Hold: hold}))("1 deny")
	if _, err := s.hold(ctx, s.key); !errors.Is(err, bus.ErrNotFound) {
		t.Errorf("a hold is stored for a final verdict (%v)", err)
	}
}

func TestAVerdictThatACrashLeftOnlyInItsHoldIsStoredFromThere(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	_, err := s.Writer(s.order).keepHold(ctx, s.jobOf(revision(1, fusion.Hold)))
	must(t, err)
	s.wantFound("1 hold")

	s.want(s.Writer(s.order).Earlier(ctx, true))("1 hold")
	latest, err := s.Latest(ctx, s.key)
	s.want([]*verification.Revision{latest.Revision}, err)("1 hold")
}

func TestAHoldOutlivesRetentionAndCanBeSettled(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	hold := s.place(s.Writer(s.order))
	s.dropVerdicts()
	s.wantFound("1 hold")
	s.want(s.Writer(s.order).Unannounced(ctx, hold, true))()

	_, err := s.Settle(ctx, s.key, fusion.Deny, 1, approved)
	must(t, err)
	s.dropVerdicts()
	s.wantFound("2 deny")
	hold, err = s.hold(ctx, s.key)
	must(t, err)
	s.want(s.Writer(s.order).Unannounced(ctx, hold, true))("2 deny")
}

func TestAVetoIsStoredAfterRetentionTookWhatItFollows(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	w := s.Writer(s.order)
	s.want(w.Revise(ctx, verification.Revise{Next: revision(1, fusion.Allow)}))("1 allow")
	s.dropVerdicts()
	s.want(w.Revise(ctx, verification.Revise{Next: revision(2, fusion.Deny)}))("2 deny")
	s.wantFound("2 deny")
}

func TestAFollowUpNeverRevisesAnotherRequestWithItsID(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	w, first := s.Writer(s.order), revision(1, fusion.Allow)
	s.want(w.Revise(ctx, verification.Revise{Next: first}))("1 allow")
	s.dropVerdicts()
	other := *s.order
	other.BodyHash = "another body"
	s.want(s.Writer(&other).Revise(ctx, verification.Revise{Next: revision(1, fusion.StepUp)}))("1 step_up")

	if _, err := s.Writer(s.order).Unannounced(ctx, s.jobOf(first), false); !errors.As(err, new(*IDReusedError)) {
		t.Errorf("a run that starts now: %v", err)
	}
	if _, err := w.Revise(ctx, verification.Revise{Next: revision(2, fusion.Deny)}); !errors.As(err, new(*IDReusedError)) {
		t.Errorf("a run that was under way: %v", err)
	}
	s.wantFound("1 step_up")
}

func TestASettlementAndARecheckNeverShareARevision(t *testing.T) {
	t.Run("the settlement is first", func(t *testing.T) {
		s, ctx := newStored(t), t.Context()
		w := s.Writer(s.order)
		s.place(w)
		_, err := s.Settle(ctx, s.key, fusion.Allow, 1, approved)
		must(t, err)
		s.want(w.Revise(ctx, verification.Revise{Next: revision(2, fusion.Deny)}))("2 allow")
	})
	t.Run("the recheck comes while the settlement is audited", func(t *testing.T) {
		s, ctx := newStored(t), t.Context()
		w := s.Writer(s.order)
		s.place(w)
		_, err := s.Settle(ctx, s.key, fusion.Allow, 0, func(*verification.Order) error {
			_, err := w.Revise(ctx, verification.Revise{Next: revision(2, fusion.Deny)})
			return err
		})
		if !errors.Is(err, verification.ErrRevised) {
			t.Errorf("the settlement gave %v", err)
		}
		s.wantFound("2 deny")
	})
}

func TestARepeatedRunMakesOneFollowUp(t *testing.T) {
	s, ctx := newStored(t), t.Context()
	job := s.jobOf(revision(1, fusion.Allow))
	must(t, s.Writer(s.order).FollowUp(ctx, job))
	must(t, s.Writer(s.order).FollowUp(ctx, job))
	if n, err := s.jobs.Count(ctx, KindFollowUp, ""); n != 1 || err != nil {
		t.Errorf("%d follow-ups, %v", n, err)
	}
}

func TestAStepThatKeepsFailingIsReported(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		s := newStored(t)
		refused, w := errors.New("refused"), s.Writer(s.order)
		var reported error
		w.Stalled = func(err error) { reported = err }
		failFor := func(d time.Duration, then error) {
			end := time.Now().Add(d)
			err := w.Persist(t.Context(), func(context.Context) error {
				if time.Now().Before(end) {
					return refused
				}
				return then
			})
			if !errors.Is(err, then) {
				t.Fatalf("it ended with %v, want %v", err, then)
			}
		}
		failFor(bus.LongestElection-time.Second, nil)
		if reported != nil {
			t.Errorf("an election's failures were reported: %v", reported)
		}
		failFor(bus.LongestElection+time.Second, bus.ErrConflict)
		if !errors.Is(reported, refused) {
			t.Errorf("a lasting failure was reported as %v", reported)
		}
	})
}

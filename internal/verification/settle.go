package verification

import (
	"errors"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Why a settlement is refused.
var (
	ErrNotHeld = errors.New("the verdict is final")
	ErrRevised = errors.New("the verdict is not at the revision that the operator saw")
	// ErrUnannounced passes once the hold's job has run.
	ErrUnannounced = errors.New("a revision of the verdict is being published")
	// ErrRechecking passes once the providers have answered. A denial need not wait for them.
	ErrRechecking = errors.New("a manual recheck is under way")
)

// Settle gives a hold as an operator's decision leaves it. Store its Verdict after
// latest, and then the job, whose next run announces that and follows it up.
//
// latest is the newest stored revision, or the hold's copy if retention took
// that. seen is the revision that the operator saw, or zero if they do not say.
func Settle(now time.Time, hold *Job, latest *Revision, d fusion.Decision, seen int) (*Job, error) {
	switch {
	case latest.Final || hold.Verdict.Final:
		return nil, ErrNotHeld
	case seen != 0 && seen != max(latest.Revision, hold.Verdict.Revision):
		return nil, ErrRevised
	case hold.Unannounced || !latest.Same(hold.Verdict):
		return nil, ErrUnannounced
	case d != fusion.Deny && hold.Manual.Waits() && now.Sub(hold.Manual.AskedAt) < ManualRecheckWait:
		return nil, ErrRechecking
	}
	settled := hold.clone()
	if hold.Pending == nil {
		settled.Pending = nil
	}
	settled.Verdict, settled.WaitingFor, settled.Unannounced = &hold.endedAs(now, d, CauseOperator).Revision, nil, true
	return settled, nil
}

// ExpiresAs is the decision that becomes final if the hold runs out.
func (j *Job) ExpiresAs() fusion.Decision {
	if j.Verdict.decision() == fusion.Hold {
		return fusion.Deny
	}
	return j.Verdict.decision()
}

// endedAs is the revision that ends a wait with no new answer. The status stays.
func (j *Job) endedAs(now time.Time, d fusion.Decision, cause string) *conclusion {
	c := &conclusion{Revision: Revision{Verdict: j.Verdict.Verdict, Grounds: j.Verdict.Grounds}}
	c.Verdict.Revision++
	c.Cause, c.DecidedAt = cause, Stamp(now)
	if j.Pending != nil {
		c.Unheard = j.unheard(true)
	}
	c.end(j.Order, d)
	return c
}

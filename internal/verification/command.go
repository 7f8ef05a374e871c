package verification

import "time"

// Command is something that a Machine wants done. Carry them out in order, each
// to its end. If one cannot be done, drop the machine and leave its order or job
// to be run again.
type Command interface{ isCommand() }

// Ask starts a call, which ends in a LookupEnded. A run has one call at a time to a provider.
type Ask struct {
	Provider   string
	SwapWindow time.Duration
}

// WaitUntil asks for a Timer, in place of any that was asked for before.
type WaitUntil struct{ At time.Time }

// StopWaiting gives up the timer, and the calls that have no seat yet. Calls
// that have begun go on.
type StopWaiting struct{}

// Revise stores a revision, unless another has followed Previous meanwhile. It is
// the last command of its step, and the next event must answer it: Stored,
// HoldsFull or IDReused.
type Revise struct {
	// Previous is nil for the first revision.
	Previous, Next *Revision
	// Hold, if set, is stored first, so that no verdict is left without its hold.
	Hold *Job
}

// Reply gives a caller who waits the verdict.
type Reply struct{ Revision *Revision }

// Announce publishes a stored revision to subscribers, webhooks and the audit log.
type Announce struct {
	Revision *Revision
	// Own is set if this run made it.
	Own bool
	// Overturns is set for a veto that follows an allow.
	Overturns bool
	// EndsHold is set for the first final revision after a decision of hold.
	EndsHold bool
	// EarlierHolds counts the verification's holds that ended before this revision.
	EarlierHolds int
}

// Revoke makes a revocation for the number, because of this revision's veto.
type Revoke struct{ Revision *Revision }

// CountSwapCheck says whether a first verdict had a swap check, or an outage hid it.
type CountSwapCheck struct{ Checked, Allowed bool }

// UpdateHold replaces a stored hold, unless that has another revision by now.
type UpdateHold struct{ Job *Job }

// FollowUp stores a new follow-up. If there is no room, report Unheard instead.
type FollowUp struct {
	Job     *Job
	Unheard []string
}

// ReportUnheard tells the operator that these providers are asked no more.
type ReportUnheard struct{ Providers []string }

// Done ends the run, once all its calls have. With no Job, the order or job that
// was run is removed. Otherwise Job takes the place of the one that was run.
type Done struct{ Job *Job }

func (Ask) isCommand()            {}
func (WaitUntil) isCommand()      {}
func (StopWaiting) isCommand()    {}
func (Revise) isCommand()         {}
func (Reply) isCommand()          {}
func (Announce) isCommand()       {}
func (Revoke) isCommand()         {}
func (CountSwapCheck) isCommand() {}
func (UpdateHold) isCommand()     {}
func (FollowUp) isCommand()       {}
func (ReportUnheard) isCommand()  {}
func (Done) isCommand()           {}

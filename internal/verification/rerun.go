package verification

import (
	"slices"
	"time"
)

// Recorded is as much as is known of what a provider does when it is asked. Of the
// zero value nothing is.
type Recorded struct {
	// Ended comes so long After the Ask. If it is nil, the call is only known to be
	// still running then.
	Ended *LookupEnded
	After time.Duration
}

// Rerun is a first verdict that was made from recorded calls.
type Rerun struct {
	Verdict *Revision
	// Asked are the providers that were called.
	Asked []string
	// Lacks names a provider whose answer is not known, and could have changed the decision.
	Lacks string
}

// recordingSlack allows for times that were stored in whole milliseconds.
const recordingSlack = 5 * time.Millisecond

type rerunCall struct {
	Recorded
	provider string
	at       time.Time
}

// unknownAt reports whether the call may have ended by now in a way that nobody recorded.
func (c *rerunCall) unknownAt(now time.Time) bool {
	return c.Ended == nil && (c.After == 0 || now.After(c.at.Add(recordingSlack)))
}

// RunAgain drives a Machine to its first verdict on a clock of its own, which starts at
// now, with recorded calls in place of the providers.
func RunAgain(now time.Time, taken Taken, recorded func(provider string) Recorded) (r Rerun) {
	var m Machine
	var timer time.Time
	calls := make([]rerunCall, 0, usualLegs)
	// An unknown answer cannot lift a denial, unless it could have kept the denying call
	// from being made or awaited.
	denialStands := !taken.Order.Plan.GraceCutsAll
	for event := Event(taken); ; {
		unknown := func(c rerunCall) bool { return c.unknownAt(now) }
		inDoubt := slices.ContainsFunc(calls, unknown)
		for _, command := range m.Step(now, event) {
			switch c := command.(type) {
			case Ask:
				call := recorded(c.Provider)
				calls, r.Asked = append(calls, rerunCall{call, c.Provider, now.Add(call.After)}), append(r.Asked, c.Provider)
				denialStands = denialStands && !inDoubt
			case WaitUntil:
				timer = c.At
			case Revise:
				denied := m.round.denies() || m.wait.ruleDenies
				if i := slices.IndexFunc(calls, unknown); i >= 0 && (!denied || !denialStands) {
					r.Lacks = calls[i].provider
				}
				r.Verdict = c.Next
				return r
			}
		}
		next := -1
		for i := range calls {
			if c := &calls[i]; c.Ended != nil && !c.at.After(timer) && (next < 0 || c.at.Before(calls[next].at)) {
				next = i
			}
		}
		at := timer
		event = Timer{}
		if next >= 0 {
			at, event = calls[next].at, *calls[next].Ended
			calls = slices.Delete(calls, next, next+1)
		}
		if at.After(now) {
			now = at
		}
	}
}

package lanes

import "time"

// Fate is what a Bulkhead tells a call.
type Fate uint8

// The fates. A call is Seated or Refused once, and a seated one may be Evicted.
const (
	Seated  Fate = iota + 1
	Refused      // its key is stuck, or the queue is full
	Evicted      // cancel the call, then Leave
)

// Work says whether anybody is waiting for a call's answer.
type Work uint8

// The kinds of work, in the order of service. All but Live are background work,
// which uses the seats and the quota that live calls leave.
const (
	Live     Work = iota
	Recheck       // gets P3's share of the starts even when live calls leave nothing
	FollowUp      // gets only what rechecks leave
	works
)

// Call is one lookup at a provider, from Enter to Leave. It is not a phone call.
type Call struct {
	Key     string    // groups the calls that tend to hang together, such as those for one country
	Account string    // whose quota it uses, if the provider has several accounts
	Urgent  bool      // P0
	Arrived time.Time // when its request was admitted
	Work    Work      // Urgent and Arrived count only for Live
	// Continues marks a later round trip of a lookup. It takes no place in the quota.
	Continues bool
	// Tell is called from inside the Bulkhead's methods, and must not call them.
	Tell func(Fate)

	key     *keyState
	account *account
	// servedAs is Work, until a recheck is given its share and becomes Live.
	servedAs Work
	state    callState
	entered  time.Time
	started  time.Time
	sample   *sample
	probe    bool // it was let in to find out whether its stuck key has recovered
	overdue  bool
}

type callState uint8

const (
	outside callState = iota
	queued
	running
	evicted
)

func (c *Call) urgent(rules switches) bool {
	return c.Urgent && c.Work == Live && rules.on(rulePriority)
}

// before gives the order of service: P0, then live calls by age, then the kinds of
// background work, each as it came. Within each, a lookup that has begun goes first.
func (c *Call) before(other *Call, rules switches) bool {
	switch {
	case c.servedAs != other.servedAs:
		return c.servedAs < other.servedAs
	case c.urgent(rules) != other.urgent(rules):
		return c.urgent(rules)
	case c.Continues != other.Continues:
		return c.Continues
	}
	return c.servedAs == Live && c.Arrived.Before(other.Arrived)
}

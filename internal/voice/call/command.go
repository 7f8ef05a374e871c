package call

import "time"

const (
	maxTries = 3
	// repeatWindow keeps a repeat inside the 60 s for which the carrier
	// remembers a command id.
	repeatWindow = 55 * time.Second
	firstPause   = 250 * time.Millisecond
	maxPause     = 2 * time.Second
	// storeTime is what a driver gets, on top of a command's timeout, to store
	// the reply before it is presumed dead.
	storeTime = time.Second
)

// Status is what became of a command.
type Status string

// The statuses. After any but Accepted and Unknown, the command had no effect.
const (
	Accepted     Status = "accepted"
	Unknown      Status = "unknown"      // a timeout or a 5xx
	Unsent       Status = "unsent"       // no connection could be made
	Gone         Status = "gone"         // the leg has already ended
	Ringing      Status = "ringing"      // the leg has not been answered yet
	Throttled    Status = "throttled"    // a rate or concurrency limit
	Unauthorized Status = "unauthorized" // the credentials
	Forbidden    Status = "forbidden"    // the account may not do this
	BadNumber    Status = "bad_number"   // the destination
	Refused      Status = "refused"      // any other refusal
)

// Reply is the carrier's answer to a command.
type Reply struct {
	Status     Status
	Detail     string        // safe to log
	ControlID  string        // of an accepted dial
	Alive      bool          // of an accepted check
	RetryAfter time.Duration // when throttled
	Latency    time.Duration
}

// Command is the progress of one command, over all its tries.
type Command struct {
	Tries int       `json:"tries,omitempty"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"` // when a try last began or ended
	// Next is the earliest time for another try. While a try is in flight, it
	// is when that try must be over.
	Next time.Time `json:"next,omitzero"`

	Status     Status        `json:"fate,omitempty"` // empty while there may be more tries
	Detail     string        `json:"detail,omitempty"`
	Latency    time.Duration `json:"latency,omitempty"`
	RetryAfter time.Duration `json:"retry_after,omitempty"`
}

// begin starts a try if one is due, and reports whether it did. When the tries
// or the repeat window have run out, it settles the status as Unknown.
func (m *Command) begin(now time.Time, tries int, timeout time.Duration) bool {
	if m.Status != "" || now.Before(m.Next) {
		return false
	}
	if m.Tries >= tries || m.Tries > 0 && now.Add(timeout).After(m.First.Add(repeatWindow)) {
		m.Status = Unknown
		return false
	}
	m.start(now, timeout)
	return true
}

func (m *Command) start(now time.Time, timeout time.Duration) {
	if m.Tries == 0 {
		m.First = now
	}
	m.Tries++
	m.Last, m.Next = now, now.Add(timeout+storeTime)
}

// finish takes the reply to a try.
func (m *Command) finish(now time.Time, kind Kind, r Reply) {
	if m.Status != "" {
		return
	}
	m.Last, m.Detail, m.Latency, m.RetryAfter = now, r.Detail, r.Latency, r.RetryAfter
	if m.settledBy(kind, r.Status) {
		m.Status = r.Status
		return
	}
	// The pause after the last try lets events show that it worked after all.
	m.Next = now.Add(min(max(time.Duration(m.Tries)*firstPause, r.RetryAfter), maxPause))
}

func (m *Command) settledBy(kind Kind, status Status) bool {
	switch {
	case status == Accepted || status == Gone || status == Ringing:
		return true
	case status == Unknown:
		return false
	case m.Tries > 1:
		// The carrier refused this try, but an earlier one may have worked.
		return false
	case status == Unsent || status == Throttled:
		// A dial gives up, since another route can be dialled. A command on a leg
		// in progress has no other route, so it is tried again.
		return kind == Dial
	default:
		return true
	}
}

package fusion

// Decision is what the caller should do.
type Decision string

// The decisions, mildest first.
const (
	Allow  Decision = "allow"
	StepUp Decision = "step_up"
	Hold   Decision = "hold"
	Deny   Decision = "deny"
)

var strictness = map[Decision]int{Allow: 1, StepUp: 2, Hold: 3, Deny: 4}

// Stricter returns whichever of the two decisions lets less through.
func Stricter(a, b Decision) Decision {
	if strictness[b] > strictness[a] {
		return b
	}
	return a
}

// Status says how a decision was reached.
type Status string

// The statuses.
const (
	OK                 Status = "ok"
	Vetoed             Status = "vetoed"
	Flagged            Status = "flagged"
	LowConfidence      Status = "low_confidence"
	InsufficientSignal Status = "insufficient_signal"
)

// Posture is what a feature does when an outage leaves too little known.
type Posture string

// The postures.
const (
	PostureOpen   Posture = "open"    // allow, and check again later
	PostureStepUp Posture = "step_up" // ask the user for more
	PostureClosed Posture = "closed"  // hold until the providers are back
)

// Policy is everything that turns answers into a decision. The keys of its
// maps are single facts.
type Policy struct {
	Posture      Posture            `json:"posture"`
	OnNoCoverage Decision           `json:"on_no_coverage"`
	Veto         map[Facts]Decision `json:"veto,omitempty"`
	Require      Facts              `json:"require,omitempty"`
	RequireAll   Facts              `json:"require_all,omitempty"` // every provider that sees these must be heard
	Penalties    map[Facts]float64  `json:"penalties,omitempty"`
	MinProviders int                `json:"min_providers"`
	MinTrust     float64            `json:"min_trust"`
}

// Vetoes is the set of facts that decide alone.
func (p Policy) Vetoes() Facts {
	var set Facts
	for fact := range p.Veto {
		set |= fact
	}
	return set
}

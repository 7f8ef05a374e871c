package records

import "time"

// Unheard counts the verifications that gave up on a provider in one minute.
type Unheard struct {
	Tenant   string    `json:"tenant"`
	Provider string    `json:"provider"`
	Country  string    `json:"country"`
	Minute   time.Time `json:"minute"`
	Count    int64     `json:"count"`
}

// SwapOutage counts the verdicts that went without a swap check in one
// country, once that has stopped. Since and Until are the first and the last.
type SwapOutage struct {
	Country    string    `json:"country"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until"`
	Allowed    int64     `json:"allowed"`
	NotAllowed int64     `json:"not_allowed"`
}

// Verdict is what the audit log keeps of one revision of a verdict.
type Verdict struct {
	ID         string   `json:"id"`
	Revision   int      `json:"revision"`
	Cause      string   `json:"cause"`
	Tenant     string   `json:"tenant"`
	Feature    string   `json:"feature"`
	Country    string   `json:"country"`
	Carrier    string   `json:"carrier,omitempty"`
	Status     string   `json:"status"`
	Decision   string   `json:"decision"`
	Score      float64  `json:"score"`
	Degraded   bool     `json:"degraded"`
	Findings   []string `json:"findings"`
	Signals    []Signal `json:"signals"`
	ConfigHash string   `json:"config_hash"`
	// Unheard are the providers that could see a watched fact and had not been heard.
	Unheard []string `json:"unheard,omitempty"`
	// Rules names the feature's rules that held, and UndecidedRules those that could not be told.
	Rules          []string `json:"rules,omitempty"`
	UndecidedRules []string `json:"undecided_rules,omitempty"`
	// Overturned marks a veto that replaces an allow. The allow may not be in
	// the log, and records stored before this field existed lack it.
	Overturned bool `json:"overturned,omitempty"`
}

// Signal is one provider's part in a Verdict.
type Signal struct {
	Provider string   `json:"provider"`
	Source   string   `json:"source"`
	Weight   float64  `json:"weight"`
	Score    *float64 `json:"score,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	// Findings are the bad facts that this provider reported itself. Its
	// score also reflects what only the others could see.
	Findings []string `json:"findings,omitempty"`
}

// Feedback is a tenant's word on how a verification turned out.
type Feedback struct {
	ID      string `json:"id"`
	Tenant  string `json:"tenant"`
	Outcome string `json:"outcome"`
	// Unverified is set if the verification could not be found, as when it has expired.
	Unverified bool `json:"unverified,omitempty"`
}

// Hold is a hold's start or its end.
type Hold struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Feature   string    `json:"feature"`
	Country   string    `json:"country"`
	HeldUntil time.Time `json:"held_until,omitzero"`
	Decision  string    `json:"decision,omitempty"`
	Cause     string    `json:"cause,omitempty"`
	// ConfigHash leads to the policy even if the feature records no verdicts.
	ConfigHash string `json:"config_hash,omitempty"`
}

// Revocation is all that the audit log keeps of one.
type Revocation struct {
	ID        string `json:"id"`
	Tenant    string `json:"tenant"`
	Receivers int    `json:"receivers"`
}

// Erasure says who erased how much. Nothing in it tells whose data that was.
type Erasure struct {
	Tenant string `json:"tenant"`
	// By is a key's ID or an operator's name.
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
	// Of is phone or account.
	Of string `json:"of"`
	// Erased counts verifications.
	Erased int `json:"erased"`
	// Jobs counts the holds, calls, deliveries and so on that went too, by their kind.
	Jobs map[string]int `json:"jobs,omitempty"`
}

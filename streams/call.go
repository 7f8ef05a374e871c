package streams

import "time"

// CallRequest asks for a phone call that speaks Message and waits for one key press.
type CallRequest struct {
	// ID is the idempotency key, per tenant, for as long as the call is kept.
	ID    string `json:"id,omitempty"`
	Phone string `json:"phone"`
	// Country (ISO 3166 alpha-2) is for a number in national form.
	Country string `json:"country,omitempty"`
	Class   string `json:"class,omitempty"`
	// Message is spoken as plain text, never as markup.
	Message string `json:"message"`
	// Choices maps a key (0 to 9, or *) to the result that pressing it gives.
	// Without it, 1 is "confirmed" and 2 is "blocked".
	Choices map[string]string `json:"choices,omitempty"`
	// Receipt is whether a customer who makes a choice gets an SMS with the
	// case number. Nil means true.
	Receipt *bool `json:"receipt,omitempty"`
}

// Call is the state of a phone call.
type Call struct {
	ID string `json:"id"`
	// State is accepted, dialing, in_progress and, in the end, completed.
	State string `json:"state"`
	// Result is one of the choices' values, or no_input, unreached or failed.
	Result string `json:"result,omitempty"`
	// Route is that of the newest attempt.
	Route      string `json:"route,omitempty"`
	CaseNumber string `json:"case_number,omitempty"`
	// Receipt is sent, failed or unknown, once a call that sends one is completed.
	Receipt     string        `json:"receipt,omitempty"`
	Attempts    []CallAttempt `json:"attempts"`
	CreatedAt   time.Time     `json:"created_at,omitzero"`
	CompletedAt time.Time     `json:"completed_at,omitzero"`
}

// CallAttempt is one dial on one route.
type CallAttempt struct {
	Route     string    `json:"route"`
	StartedAt time.Time `json:"started_at,omitzero"`
	// Outcome is answered, busy, rejected, no_answer, not_found, dial_failed,
	// route_failed or silence, and empty until the attempt has ended.
	Outcome string `json:"outcome,omitempty"`
	// Cause explains the outcome to a person.
	Cause string `json:"cause,omitempty"`
}

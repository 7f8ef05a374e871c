package streams

import "time"

// CallRequest asks for a call that speaks Message and gathers one key.
type CallRequest struct {
	ID      string `json:"id,omitempty"`
	Phone   string `json:"phone"`
	Country string `json:"country,omitempty"`
	Class   string `json:"class,omitempty"`
	Message string `json:"message"`
	// Choices maps a key to the result that pressing it gives.
	Choices map[string]string `json:"choices,omitempty"`
	// Receipt asks for an SMS with the case number.
	Receipt bool `json:"receipt,omitempty"`
}

// Call is how far a call has come.
type Call struct {
	ID string `json:"id"`
	// State ends as completed.
	State string `json:"state"`
	// Result is one of the choices' values, or no_input, unreached or failed.
	Result     string        `json:"result,omitempty"`
	Route      string        `json:"route,omitempty"`
	CaseNumber string        `json:"case_number,omitempty"`
	Attempts   []CallAttempt `json:"attempts"`
}

// CallAttempt is one dial on one route.
type CallAttempt struct {
	Route     string    `json:"route"`
	StartedAt time.Time `json:"started_at,omitzero"`
	Outcome   string    `json:"outcome,omitempty"`
	Cause     string    `json:"cause,omitempty"`
}

package streams

// Revocation reports that a user's sessions were revoked. It needs Phone or Subject.
type Revocation struct {
	ID      string   `json:"id,omitempty"`
	Phone   string   `json:"phone,omitempty"`
	Country string   `json:"country,omitempty"`
	Subject *Subject `json:"subject,omitempty"`
	Reason  string   `json:"reason,omitempty"`
}

// Subject identifies a user as RFC 9493 does. Format says which fields apply.
type Subject struct {
	// Format is email, iss_sub, phone_number or opaque.
	Format      string `json:"format"`
	Email       string `json:"email,omitempty"`
	Iss         string `json:"iss,omitempty"`
	Sub         string `json:"sub,omitempty"`
	PhoneNumber string `json:"phone_number,omitempty"`
	ID          string `json:"id,omitempty"`
}

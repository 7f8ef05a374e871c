package streams

// Limits on a Search and a Feed.
const (
	MaxPageLimit  = 1000
	MaxFeedWaitMS = 30_000
)

// Search asks for the verifications that match every field that is set, newest
// first and each at its latest revision. With no field set, all match.
type Search struct {
	Phone string `json:"phone,omitempty"`
	// Country (ISO 3166 alpha-2) is for a number in national form.
	Country string `json:"country,omitempty"`
	Account string `json:"account,omitempty"`
	// Decision is that of the latest revision.
	Decision string `json:"decision,omitempty"`
	// From and To bound when the first revision was decided. Each is an RFC 3339
	// time, a date in UTC, or an age such as 24h. If To is a time, the range
	// ends just before it. If it is a date, the range includes that day.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Limit is the most verdicts in the Page, up to MaxPageLimit. Zero means 100.
	Limit int `json:"limit,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
}

// Feed asks for every revision of the tenant's verdicts, oldest first.
type Feed struct {
	// After is the Next of the page before. Without it, the oldest that is kept comes first.
	After string `json:"after,omitempty"`
	// Limit is the most verdicts in the Page, up to MaxPageLimit. Zero means 100.
	Limit int `json:"limit,omitempty"`
	// WaitMS is how long to wait for a revision, if there is none yet, up to MaxFeedWaitMS.
	WaitMS int64 `json:"wait_ms,omitempty"`
}

// Page answers a Search or a Feed. It can hold fewer verdicts than the limit, or
// none, although more follow.
type Page struct {
	Verdicts []Verdict `json:"verdicts"`
	// Next is the cursor to send as After. Only a search's last page has none.
	Next string `json:"next,omitempty"`
}

// Erasure asks to erase one person, named by either Phone or Account.
type Erasure struct {
	Phone string `json:"phone,omitempty"`
	// Country (ISO 3166 alpha-2) is for a number in national form.
	Country string `json:"country,omitempty"`
	Account string `json:"account,omitempty"`
}

// Erased answers an Erasure.
type Erased struct {
	// Erased is the number of verifications.
	Erased int `json:"erased"`
}

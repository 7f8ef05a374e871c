package history

import (
	"time"

	"github.com/fuseline/fuseline/internal/money"
)

// Verification is all that an archive holds under one key.
type Verification struct {
	// Revisions are oldest first. There are none if the key is not kept.
	Revisions []Revision `json:"revisions"`
	Feedback  []Feedback `json:"feedback,omitempty"`
	// Notes are oldest first. Only [Client.Whole] gives them.
	Notes []Note `json:"notes,omitempty"`
	// LateCost is that of the calls that no revision carries.
	LateCost money.Bill `json:"late_cost,omitempty"`
}

// Get asks for what is kept under a key.
type Get struct {
	Key string `json:"key"`
	// Seq and Time are those of the key's last message in the verdict stream, if it has one.
	Seq  uint64    `json:"seq,omitempty"`
	Time time.Time `json:"time,omitzero"`
}

// Kept answers a Get.
type Kept struct {
	Verification
	// Current is set if the archivist has taken in that message. If not, it holds
	// nothing under the key, and the stream still has every revision.
	Current bool `json:"current,omitempty"`
}

// Search asks for the verifications that match all its fields, newest first and
// each at its latest revision. An empty field matches any.
type Search struct {
	// Tenants is never empty.
	Tenants  []string `json:"tenants"`
	Features []string `json:"features,omitempty"`
	// Phone is in E.164 form.
	Phone   string `json:"phone,omitempty"`
	Account string `json:"account,omitempty"`
	// Decision is that of the latest revision.
	Decision string `json:"decision,omitempty"`
	// The first revision was decided at or after From, and before To.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`

	Limit int `json:"limit"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
}

// Feed asks for every revision of a tenant, oldest first.
type Feed struct {
	Tenant   string   `json:"tenant"`
	Features []string `json:"features,omitempty"`
	Limit    int      `json:"limit"`
	// After is the Next of the page before. Without it, the oldest that is kept comes first.
	After string `json:"after,omitempty"`
	// Wait is how long the archivist waits for a revision, if there is none yet.
	Wait time.Duration `json:"wait,omitempty"`
}

// MaxPageBytes bounds the verdicts of one page, so that it fits in a NATS message.
const MaxPageBytes = 512 << 10

// Page is part of the answer to a Search or a Feed. It can hold fewer than the
// limit, or none, and still have a Next.
type Page struct {
	Revisions []Revision `json:"revisions"`
	// Next is a cursor that every archivist understands. Only a search's last page has none.
	Next string `json:"next,omitempty"`
}

// Past is a verification as a walk through an archive meets it.
type Past struct {
	Verification
	// Place is that of its first revision, in the archive's own order.
	Place int64
}

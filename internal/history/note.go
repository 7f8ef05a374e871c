package history

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// These bounds keep a verification's notes within one NATS message.
const (
	// MaxNotes is how many one verification takes. The first ones stand.
	MaxNotes = 50
	// MaxNoteLength is in characters.
	MaxNoteLength = 1000
)

var (
	// NoteSubject has the notes of every verification.
	NoteSubject = bus.VerdictSubject("note")
	noteFormat  = bus.Format{Name: "note", Newest: 1}
)

// Note is what an analyst wrote about a verification. Its text is personal data.
type Note struct {
	// Author is the name of an admin token.
	Author string    `json:"author"`
	Text   string    `json:"text"`
	At     time.Time `json:"at"`
}

// Equal reports whether two are copies of one note.
func (n Note) Equal(other Note) bool {
	return n.Author == other.Author && n.Text == other.Text && n.At.Equal(other.At)
}

// Annotation is a note on its way through the verdict stream.
type Annotation struct {
	Note Note `json:"note"`
	// Key, BodyHash and Received are those of the verification's first revision. The last
	// two keep the note from a later verification that takes the same id.
	Key      string    `json:"key"`
	BodyHash string    `json:"body_hash"`
	Received time.Time `json:"received,omitzero"`
	// An erasure finds the message by these.
	Tenant  string `json:"tenant"`
	Phone   string `json:"phone"`
	Account string `json:"account,omitempty"`
}

// Annotate addresses a note to a verification, which must have a revision.
func (v *Verification) Annotate(n Note) *Annotation {
	first, about := v.Revisions[0], v.Revisions[len(v.Revisions)-1].Request()
	return &Annotation{
		Note: n, Key: first.Key, BodyHash: first.BodyHash, Received: first.Received,
		Tenant: about.Tenant, Phone: about.Phone, Account: about.Account,
	}
}

// Request is the verification as an erasure sees it. If it is not known when that
// came, every erasure of its person takes the note.
func (a *Annotation) Request() Request {
	return Request{Tenant: a.Tenant, Phone: a.Phone, Account: a.Account, Received: a.Received}
}

// Msg makes the note's message.
func (a *Annotation) Msg() (*nats.Msg, error) { return noteFormat.Encode(NoteSubject, a) }

// AddNote stores a note for every archivist.
func (c *Client) AddNote(ctx context.Context, a *Annotation) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	return c.add(ctx, a.Msg)
}

package historyapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// NewNote is the body of a POST to NotesPath, whose answer is Notes.
type NewNote struct {
	CaseID
	Text string `json:"text"`
}

// Notes are all of one verification's, oldest first.
type Notes struct {
	Notes []history.Note `json:"notes"`
}

var (
	errNotesFull   = wire.Fault(streams.CodeIDConflict, "id", fmt.Sprintf("has %d notes, and takes no more", history.MaxNotes))
	errOnlyHeld    = wire.Fault(streams.CodeIDConflict, "id", "is of a hold that is older than its tenant's retention, so history has nowhere to keep a note")
	errUnconfirmed = wire.Unavailable("the note may have been stored: look before you send it again")
)

func checkNote(text string) (string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	switch {
	case text == "" || utf8.RuneCountInString(text) > history.MaxNoteLength:
		return "", wire.Invalid("text", fmt.Sprintf("must have 1 to %d characters", history.MaxNoteLength))
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return "", wire.Invalid("text", "must have no control characters but tabs and line breaks")
	}
	return text, nil
}

func (d Deps) serveNote(w http.ResponseWriter, r *admin.Request) (err error) {
	var ask NewNote
	if err := r.Decode(&ask); err != nil {
		return err
	}
	if err := ask.check(r); err != nil {
		return err
	}
	if ask.Text, err = checkNote(ask.Text); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), caseTimeout)
	defer cancel()
	whole, err := d.whole(ctx, ask.CaseID)
	switch {
	case err != nil:
		return err
	case whole.NoAnswer != nil:
		return whole.NoAnswer
	case archiveStateOf(whole) == ArchiveExpired:
		return errOnlyHeld
	case len(whole.Archived.Notes) >= history.MaxNotes:
		return errNotesFull
	}
	if err := r.AuditLook(ask.record("history.note")); err != nil {
		return err
	}
	notes, err := d.addNote(ctx, whole.Archived, history.Note{Author: r.Operator, Text: ask.Text, At: verification.Stamp(time.Now())})
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, Notes{notes})
	return nil
}

// addNote reads the note back, since the archive drops it if an erasure came first, or if other notes took the last place.
func (d Deps) addNote(ctx context.Context, v history.Verification, note history.Note) ([]history.Note, error) {
	annotation := v.Annotate(note)
	if err := d.History.AddNote(ctx, annotation); errors.Is(err, bus.ErrNotStored) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnconfirmed, err)
	}
	switch after, err := d.History.Whole(ctx, annotation.Key); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errUnconfirmed, err)
	case slices.ContainsFunc(after.Notes, note.Equal):
		return after.Notes, nil
	case len(after.Notes) >= history.MaxNotes:
		return nil, errNotesFull
	}
	return nil, errNoCase
}

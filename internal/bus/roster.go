package bus

import (
	"context"
	"fmt"
	"time"
)

const rosterKey = "history"

// ArchivistTimeout is how long an archivist may be silent before the verdict
// stream is trimmed without it.
const ArchivistTimeout = 10 * time.Minute

var rosterFormat = Format{Name: "roster of archivists", Newest: 1}

// Roster lists the archivists, and says how far they have trimmed the verdict
// stream. It is one value, changed by compare-and-set, so an archivist that joins
// either holds the trim back or sees that it has passed.
type Roster struct {
	Format int `json:"format"`
	// Archivists are by the ids of their archives.
	Archivists map[string]Archivist `json:"archivists"`
	// Trimming is set while every ingest and fuser asks the archivists, and Upgrading while
	// some do not. Neither is set until the first archivist has listened for them.
	Trimming  bool `json:"trimming,omitempty"`
	Upgrading bool `json:"upgrading,omitempty"`
	// Trimmed is the last position that may be gone. It is zero until the first trim.
	Trimmed Position `json:"trimmed,omitzero"`
	// DuplicateAt is when an archivist last read a revision whose number it had. It is for the alerts.
	DuplicateAt time.Time `json:"duplicate_at,omitzero"`
}

// Archivist is one entry of a Roster.
type Archivist struct {
	Seen time.Time `json:"seen"`
	// Done is how much of the stream it no longer needs.
	Done Position `json:"done,omitzero"`
}

// Roster returns the roster with its revision, which is 0 if there is none.
func (b *Bus) Roster(ctx context.Context) (roster Roster, revision uint64, _ error) {
	revision, err := b.getState(ctx, rosterKey, &roster)
	if err == nil {
		err = rosterFormat.Check(roster.Format)
	}
	if err != nil {
		return Roster{}, 0, fmt.Errorf("read the roster of archivists: %w", err)
	}
	return roster, revision, nil
}

// PutRoster replaces the roster if it still has that revision, and otherwise returns ErrConflict.
func (b *Bus) PutRoster(ctx context.Context, roster Roster, revision uint64) error {
	roster.Format = rosterFormat.Written()
	if err := b.WriteState(ctx, rosterKey, roster, revision); err != nil {
		return fmt.Errorf("write the roster of archivists: %w", err)
	}
	return nil
}

// Archived reports whether the archivists of a roster may hold a verdict that is
// still to be kept. So a fleet that stops running them forgets them in the end.
func (b *Bus) Archived(roster Roster) bool {
	b.mu.Lock()
	kept := max(b.limits.VerdictAge, ArchivistTimeout)
	b.mu.Unlock()
	for _, a := range roster.Archivists {
		if time.Since(a.Seen) < kept {
			return true
		}
	}
	return false
}

// TrimmedVerdicts is the roster's Trimmed. Unlike Roster, it never gives an outdated one.
func (b *Bus) TrimmedVerdicts(ctx context.Context) (Position, error) {
	var roster Roster
	_, err := b.ReadState(ctx, rosterKey, &roster)
	return roster.Trimmed, err
}

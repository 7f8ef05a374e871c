package archivist

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
)

// Position implements [follower.Store].
func (a *Archivist) Position() follower.Position { return a.at }

// Decode implements [follower.Store].
func (a *Archivist) Decode(m bus.Message) (history.Event, error) { return history.Decode(m) }

// Check implements [follower.Store]. What an archivist checks is in the roster.
func (a *Archivist) Check(context.Context) error { return nil }

// Commit implements [follower.Store]. Readers see the batch at once, and it is synced
// before the stream is trimmed. A crash in between only means that it is read again.
// A revised verdict is synced first, so that the earlier one cannot come back if the
// crash takes the stream's end too.
func (a *Archivist) Commit(ctx context.Context, entries []follower.Entry[history.Event], to follower.Position) error {
	events := make([]history.Event, 0, len(entries))
	for _, e := range entries {
		if e.Gap == nil {
			events = append(events, e.Value)
		} else if err := a.crossGap(ctx, e.Gap, e.Time); err != nil {
			return err
		}
	}
	position, _ := json.Marshal(to) // cannot fail
	applied, err := a.archive.Load().Apply(events, position)
	if err == nil && slices.ContainsFunc(events, isRevised) {
		err = a.archive.Load().Sync()
	}
	if err != nil {
		return &follower.Halt{Err: err}
	}
	a.at = to
	a.follower.Show(to)

	if applied.Duplicates > 0 {
		a.metrics.duplicates.Add(float64(applied.Duplicates))
		a.member.mu.Lock()
		a.member.duplicateAt = time.Now().UTC()
		a.member.mu.Unlock()
	}
	for i := range applied.Promoted {
		if err := a.announce(ctx, &applied.Promoted[i]); err != nil {
			a.Log.Error("a veto that the archive took from a duplicate revision was not announced", "err", err)
		}
	}
	if applied.Unreadable > 0 {
		return a.Losses.ReportGap(ctx, bus.StreamVerdicts, &records.Gap{Cause: records.GapUnreadable, Missing: uint64(applied.Unreadable)}, to.Time)
	}
	return nil
}

func isRevised(e history.Event) bool {
	if e.Revision == nil {
		return false
	}
	// Only the id comes before this key, and its quotes are escaped.
	_, number, _ := bytes.Cut(e.Revision.JSON, []byte(`,"revision":`))
	return !bytes.HasPrefix(number, []byte("1,"))
}

// announce has a fuser announce a revision that the archive made. Whoever stored the
// duplicate usually does that too, but may have died, or found no archivist to ask.
func (a *Archivist) announce(ctx context.Context, promoted *history.Revision) error {
	kept, err := a.archive.Load().Get(promoted.Key)
	if err != nil {
		return err
	}
	return a.Verdicts.AnnounceLater(ctx, a.Config.Get(), promoted, kept.Revisions)
}

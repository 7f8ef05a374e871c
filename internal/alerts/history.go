package alerts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	// maxArchivistSilence is long enough for a restart.
	maxArchivistSilence = time.Minute
	// A duplicate happens at one moment, and its alert lasts this long after it.
	duplicateAlertFor = 5 * time.Minute
)

// CheckHistory looks at the archivists, since one that is down cannot say so itself.
func CheckHistory(b *bus.Bus, archivists *history.Client) Check {
	return func(ctx context.Context) ([]records.Condition, error) {
		read, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		roster, _, err := b.Roster(read)
		if err != nil || !b.Archived(roster) {
			return nil, err
		}
		now := time.Now().UTC()
		answers := !errors.Is(archivists.Ping(ctx), history.ErrUnavailable)
		silent, silentSince := 0, now
		for _, a := range roster.Archivists {
			if now.Sub(a.Seen) > maxArchivistSilence {
				silent, silentSince = silent+1, a.Seen
			}
		}
		return []records.Condition{{
			Key: "history_unavailable", Firing: !answers, Since: now, Severity: records.SeverityError, Summary: "No archivist answers",
			Meanwhile: "Verifications go on, and wait on NATS. Searches and look-ups of old ids get a 503, and a repeat of an old id is decided afresh",
		}, {
			Key: "archivist_behind", Firing: answers && silent > 0, Since: silentSince,
			Summary:   fmt.Sprintf("%d of %d archivists are down, or cannot store verdicts", silent, len(roster.Archivists)),
			Meanwhile: "Verdicts wait on NATS for 10 minutes. After that, an archivist that returns has to copy another",
		}, {
			Key: "history_duplicates", Firing: now.Sub(roster.DuplicateAt) < duplicateAlertFor, Since: roster.DuplicateAt,
			Summary:   "A verification was decided twice, by a fuser that was frozen or while no archivist answered",
			Meanwhile: "The first verdict stands. A veto that only the second has is its next revision",
		}}, nil
	}
}

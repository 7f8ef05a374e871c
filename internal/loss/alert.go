package loss

import (
	"context"
	"fmt"
	"strings"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
)

// Conditions has one for each stream that has lost data in the last hour. It is a check of the watchdog.
func (m *Monitor) Conditions(ctx context.Context) (conditions []records.Condition, _ error) {
	// Fusers take turns as the watchdog, and one that had not heard of a loss would end its alert.
	if err := m.refresh(ctx); err != nil {
		return nil, err
	}
	for stream, e := range m.known() {
		conditions = append(conditions, records.Condition{
			Key: "storage_loss/" + stream, Firing: m.recent(e), Since: e.FoundAt, Severity: records.SeverityCritical,
			Summary: fmt.Sprintf("%s has lost %s (%s)", stream, size(e.Loss), e.Loss.Cause), Meanwhile: consequence(stream),
		})
	}
	return conditions, nil
}

func size(loss records.StorageLoss) string {
	switch {
	case loss.Missing > 1:
		return fmt.Sprintf("about %d messages", loss.Missing)
	case loss.Missing == 1:
		return "a message"
	case loss.Bytes > 0:
		return fmt.Sprintf("%d bytes", loss.Bytes)
	}
	return "an unknown number of messages"
}

func consequence(stream string) string {
	switch {
	case stream == bus.StreamVerdicts:
		return "The ids of verdicts that no archivist has are not recognised. Earlier verdicts that could still be revised are in_doubt, and none of them reads as an allow"
	case stream == bus.StreamLanes || stream == bus.StreamLanesP0:
		return "Requests that were accepted and not yet decided get no verdict until they are sent again"
	case stream == bus.StreamRecords:
		return "The audit log lacks the records that the auditor had not read"
	case stream == bus.StreamState:
		return "Running processes store the fleet's keys again. If none was running, the keys are new"
	case stream == history.LedgerStream:
		return "An archive that is restored from an older backup no longer erases those people again"
	case strings.HasPrefix(stream, "JOBS_"):
		return "The jobs that were waiting there, such as holds or deliveries, will not be done. New ones are"
	}
	return "The service goes on without them"
}

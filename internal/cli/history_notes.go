package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/program"
)

// tenantNote names its tenant, since several can have one id.
type tenantNote struct {
	Tenant string `json:"tenant"`
	history.Note
}

// readNotes gives the notes on the verifications that these are the revisions of.
func readNotes(ctx context.Context, s *program.Stdio, parent *historyCmd, revisions []json.RawMessage) (notes []tenantNote, _ error) {
	var last historyapi.CaseID
	for _, data := range revisions {
		var id historyapi.CaseID
		if err := json.Unmarshal(data, &id); err != nil {
			return nil, fmt.Errorf("read a verdict: %w", err)
		}
		if id == last {
			continue
		}
		last = id
		var found historyapi.Case
		if err := parent.request(ctx, http.MethodPost, historyapi.CasePath, nil, id, &found); err != nil {
			return nil, err
		}
		if found.Archive == historyapi.ArchiveUnavailable {
			fmt.Fprintf(s.Stderr, "No archivist answers, so any notes on %s's verification are left out.\n", id.Tenant)
		}
		for _, note := range found.Notes {
			notes = append(notes, tenantNote{id.Tenant, note})
		}
	}
	return notes, nil
}

func printNotes(s *program.Stdio, notes []tenantNote) error {
	if len(notes) == 0 {
		return nil
	}
	rows := make([][]string, len(notes))
	for i, n := range notes {
		rows[i] = []string{n.At.UTC().Format(time.RFC3339), n.Tenant, n.Author, n.Text}
	}
	fmt.Fprintln(s.Stdout)
	return printTable(s.Stdout, []string{"WRITTEN", "TENANT", "AUTHOR", "NOTE"}, rows)
}

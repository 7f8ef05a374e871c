package batch

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

var verdictColumns = []string{
	"decision", "status", "score", "confidence", "findings", "unknown", "degraded", "final",
	"checked_number", "carrier", "line_type", "decided_at", "verification_id", "error",
}

// verdictCells gives those of verdictColumns, and then the rules.
func verdictCells(result Result) []string {
	v := result.Verdict
	if v == nil {
		return append(make([]string, len(verdictColumns)-1), result.Problem.Error(), "")
	}
	decimal := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	return []string{
		v.Decision, v.Status, decimal(v.Score), decimal(v.Confidence),
		strings.Join(v.Findings, " "), strings.Join(v.Unknown, " "), strconv.FormatBool(v.Degraded), strconv.FormatBool(v.Final),
		v.Phone, v.Carrier, v.LineType, v.DecidedAt.UTC().Format(time.RFC3339), v.ID, "", strings.Join(v.Rules, " "),
	}
}

// CSV returns a function that writes each row with the verdict columns added,
// in the list's own dialect. It writes the header at once. The column of rules is
// there only on request, since a program may count on the columns that it knows.
func CSV(w io.Writer, list *phonelist.List, withRules bool) (func(Result) error, error) {
	out := sheet.NewWriter(w, list.Dialect())
	writeRow := func(cells []string) error {
		if err := out.Write(cells); err != nil {
			return err
		}
		return out.Flush() // an interrupted run leaves whole rows
	}
	header := list.Names()
	width := len(header)
	added := verdictColumns
	if withRules {
		added = append(slices.Clone(added), "rules")
	}
	for _, name := range added {
		for list.HasColumn(name) {
			name = "fuseline_" + name
		}
		header = append(header, name)
	}
	return func(result Result) error {
		// Cells beyond the header go last, where they cannot pass for a decision.
		own := make([]string, width)
		cells := result.Row.Cells
		beyond := cells[copy(own, cells):]
		return writeRow(slices.Concat(own, verdictCells(result)[:len(added)], beyond[:sheet.Extent(beyond)]))
	}, writeRow(header)
}

// JSON returns a function that writes each result on a line: the verdict or
// the problem as the API gives it, with the row's line in the file added.
func JSON(w io.Writer) func(Result) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return func(result Result) error {
		if result.Verdict != nil {
			return out.Encode(struct {
				*streams.Verdict
				Line int `json:"line,omitempty"`
			}{result.Verdict, result.Row.Line})
		}
		return out.Encode(struct {
			*streams.Problem
			Line int `json:"line,omitempty"`
		}{result.Problem, result.Row.Line})
	}
}

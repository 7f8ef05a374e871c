package report

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/internal/wire"
)

// noProof ends a narrowed export, where a whole one has its proof.
const noProof = `{"type":"checkpoint","proof":"none","notice":"This export is narrowed, so it carries no proof. It is only for reading."}` + "\n"

// Export writes the records that q asks for, in constant memory.
func Export(ctx context.Context, w io.Writer, log *audit.Log, q Query) error {
	switch {
	case q.ID != "":
		return exportReceipt(ctx, w, log, q)
	case q.Proves() && len(q.Tenants) == 1:
		return log.ExportTenant(ctx, w, q.Tenants[0], q.Range)
	case q.Proves():
		return log.Export(w, q.Range)
	case q.CSV:
		return exportCSV(ctx, w, log, q)
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	err := q.each(ctx, log, func(r record) error {
		_, _ = buffered.Write(r) // a bufio.Writer keeps its error
		return buffered.WriteByte('\n')
	})
	if err != nil {
		return err
	}
	_, _ = buffered.WriteString(noProof)
	return buffered.Flush()
}

func (q Query) each(ctx context.Context, log *audit.Log, use func(record) error) error {
	return scan(ctx, log, q.From, q.To, func(r record) error {
		if taken, err := q.selects(r); !taken {
			return err
		}
		return use(r)
	})
}

func (q Query) selects(r record) (bool, error) {
	if !q.matchesType(r.recordType()) {
		return false, nil
	}
	// A gap may hide records of any provider, country or tenant.
	if len(q.Providers)+len(q.Countries)+len(q.Tenants) == 0 || r.recordType() == records.TypeGap {
		return true, nil
	}
	var about struct {
		Provider, Country, Tenant string
		Signals                   []struct{ Provider string }
	}
	if err := r.decode(&about); err != nil {
		return false, err
	}
	provider := matches(q.Providers, about.Provider)
	for _, signal := range about.Signals {
		provider = provider || matches(q.Providers, signal.Provider)
	}
	return provider && q.matchesCountry(about.Country) && matches(q.Tenants, about.Tenant), nil
}

// columns are the members that have a column of their own. After them come
// "details", with the rest as JSON, and "proof".
var columns = []string{
	"index", "time", "occurred_at", "type", "provider", "country",
	"from", "to", "cause", "failure_rate", "p95_ms", "active_verifications", "cooldown_ms",
	"tenant", "id", "revision", "feature", "carrier", "status", "decision", "degraded", "findings",
	"operator", "action", "reason",
}

func exportCSV(ctx context.Context, w io.Writer, log *audit.Log, q Query) error {
	out := sheet.NewWriter(w, sheet.Dialect{BOM: true})
	row := slices.Concat(columns, []string{"details", "proof"})
	if err := out.Write(row); err != nil {
		return err
	}
	members := map[string]json.RawMessage{}
	err := q.each(ctx, log, func(r record) error {
		clear(members)
		if err := json.Unmarshal(r, &members); err != nil {
			return err
		}
		row = row[:0]
		for _, name := range columns {
			row = append(row, cell(members[name]))
			delete(members, name)
		}
		for _, forProofs := range []string{"record_id", "prev", "tenant_prev", "salt"} {
			delete(members, forProofs)
		}
		details, err := wire.Marshal(members)
		if err != nil {
			return err
		}
		row = append(row, strings.TrimPrefix(string(details), "{}"), "none")
		return out.Write(row)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// cell gives a string without its quotes, and a list of names with spaces between.
func cell(value json.RawMessage) string {
	var text string
	var names []string
	switch {
	case len(value) == 0 || string(value) == "null":
		return ""
	case value[0] == '"' && json.Unmarshal(value, &text) == nil:
		return text
	case value[0] == '[' && json.Unmarshal(value, &names) == nil:
		return strings.Join(names, " ")
	default:
		return string(value)
	}
}

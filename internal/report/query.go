// Package report reads an audit log for people: exports, the timeline of
// incidents, and weights from history. The auditor serves these, and the
// command line makes them from a stopped auditor's folder.
package report

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Query says which records to read. An empty list takes all.
type Query struct {
	audit.Range
	Types, Providers, Countries, Tenants []string
	CSV                                  bool
	// ID asks for the receipt of one verification.
	ID string
}

const anyCountry = "*"

// ParseQuery reads a URL's parameters. Its error is a *streams.Problem.
func ParseQuery(values url.Values, now time.Time) (q Query, err error) {
	for name := range values {
		switch name {
		case "from", "to", "type", "provider", "country", "tenant":
		case "checkpoint":
			q.Checkpoint = []byte(values.Get(name))
		case "format":
			if q.CSV = values.Get(name) == "csv"; !q.CSV && values.Get(name) != "jsonl" {
				return q, wire.Invalid(name, "must be jsonl or csv")
			}
		default:
			return q, streams.NewProblem(streams.CodeInvalidRequest, "the parameters are from, to, type, provider, country, tenant, format and checkpoint")
		}
	}
	q.Types, q.Providers, q.Tenants = list(values["type"]...), list(values["provider"]...), list(values["tenant"]...)
	q.Countries = list(strings.ToUpper(strings.Join(values["country"], ",")))
	if q.From, q.To, err = when.Range(values.Get("from"), values.Get("to"), now); err != nil {
		return q, wire.InvalidRange(err)
	}
	if slices.ContainsFunc(q.Countries, func(c string) bool { return len(c) != 2 && c != anyCountry }) {
		return q, wire.Invalid("country", "must be a two-letter code, such as DE")
	}
	if q.Checkpoint != nil && !q.Proves() {
		return q, wire.Invalid("checkpoint", "needs a JSON Lines export of the whole log or of one tenant: no other carries a proof")
	}
	return q, nil
}

// ParseExport is ParseQuery with the id of a receipt.
func ParseExport(values url.Values, now time.Time) (Query, error) {
	rest := maps.Clone(values)
	rest.Del("id")
	q, err := ParseQuery(rest, now)
	if q.ID = values.Get("id"); err != nil || !values.Has("id") {
		return q, err
	}
	if q.ID == "" || len(q.Tenants) != 1 || !q.Proves() || !q.From.IsZero() || !q.To.IsZero() {
		return q, wire.Invalid("id", "must name a verification, and goes with one tenant and nothing else but a checkpoint")
	}
	return q, nil
}

func list(values ...string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Proves reports whether the export of q carries a proof.
func (q Query) Proves() bool {
	return !q.CSV && len(q.Types)+len(q.Providers)+len(q.Countries) == 0 && len(q.Tenants) <= 1
}

func matches(wanted []string, value string) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

// matchesType matches a type by its name, or by the part before its dot.
func (q Query) matchesType(recordType string) bool {
	family, _, _ := strings.Cut(recordType, ".")
	return matches(q.Types, recordType) || matches(q.Types, family)
}

// matchesCountry lets a record about a whole provider match every country.
func (q Query) matchesCountry(country string) bool {
	return country == anyCountry || matches(q.Countries, country)
}

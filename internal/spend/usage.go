package spend

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	// Path is the operator's route.
	Path = "/admin/v1/usage"

	defaultDays  = 30
	usageTimeout = 30 * time.Second
)

// Usage is the billed lookups of some whole UTC days.
type Usage struct {
	Currency string `json:"currency"`
	// From and To are the first and the last day.
	From string `json:"from"`
	To   string `json:"to"`
	// By names the fields that tell the rows apart, in the order that sorts them.
	By    []string `json:"by"`
	Rows  []Row    `json:"rows"`
	Total Total    `json:"total"`
	// Budgets are today's, whatever days were asked for.
	Budgets []Budget `json:"budgets,omitempty"`
}

// Row has only those fields of Group that were asked for.
type Row struct {
	Group
	Total
}

// Group is what the lookups of a row have in common.
type Group struct {
	Item
	Day string `json:"day,omitempty"`
}

var dimensions = map[string]func(*Group) *string{
	"provider": func(g *Group) *string { return &g.Provider },
	"country":  func(g *Group) *string { return &g.Country },
	"tenant":   func(g *Group) *string { return &g.Tenant },
	"feature":  func(g *Group) *string { return &g.Feature },
	"day":      func(g *Group) *string { return &g.Day },
}

// Values gives the named fields. It skips a name that is none of them.
func (g Group) Values(by []string) (values []string) {
	for _, name := range by {
		if field := dimensions[name]; field != nil {
			values = append(values, *field(&g))
		}
	}
	return values
}

func (g Group) only(by []string) (kept Group) {
	for _, name := range by {
		*dimensions[name](&kept) = *dimensions[name](&g)
	}
	return kept
}

type query struct {
	// first and last are the starts of days.
	first, last time.Time
	by          []string
	// tenants is empty for all.
	tenants []string
}

func (q query) takes(tenant string) bool {
	return len(q.tenants) == 0 || slices.Contains(q.tenants, tenant)
}

func parseQuery(values url.Values, now time.Time) (q query, _ error) {
	for name := range values {
		if !slices.Contains([]string{"from", "to", "by", "tenant"}, name) {
			return q, streams.NewProblem(streams.CodeInvalidRequest, "the parameters are from, to, by and tenant")
		}
	}
	from, to, err := when.Range(values.Get("from"), values.Get("to"), now)
	if err != nil {
		return q, wire.InvalidRange(err)
	}
	today := now.UTC().Truncate(day)
	if q.last = today; values.Get("to") != "" {
		q.last = to.Add(-time.Nanosecond).Truncate(day)
	}
	if q.first = from.Truncate(day); values.Get("from") == "" {
		q.first = q.last.AddDate(0, 0, 1-defaultDays)
	} else if values.Get("to") == "" && q.first.After(today) {
		return q, wire.Invalid("from", "is in the future")
	}
	for _, name := range strings.FieldsFunc(strings.ToLower(strings.Join(values["by"], ",")), func(r rune) bool { return r == ',' || r == ' ' }) {
		if dimensions[name] == nil {
			return q, wire.Invalid("by", "takes provider, country, tenant, feature and day, with commas between them")
		}
		if !slices.Contains(q.by, name) {
			q.by = append(q.by, name)
		}
	}
	if q.by == nil {
		q.by = []string{"provider"}
	}
	return q, nil
}

// Routes adds usage to the operator API.
func (l *Ledger) Routes(mux *admin.Mux) {
	mux.Handle("GET "+Path, admin.View, admin.OwnTenants, func(w http.ResponseWriter, r *admin.Request) error {
		q, err := parseQuery(r.URL.Query(), time.Now())
		if err != nil {
			return err
		}
		if q.tenants, err = r.Narrow(r.URL.Query().Get("tenant")); err != nil {
			return err
		}
		r.MarkUnknown(r.URL.Query().Get("tenant"))
		ctx, cancel := context.WithTimeout(r.Context(), usageTimeout)
		defer cancel()
		usage, err := l.usage(ctx, q)
		if err == nil {
			wire.WriteJSON(w, http.StatusOK, usage)
		}
		return err
	})
}

func (l *Ledger) usage(ctx context.Context, q query) (*Usage, error) {
	u := &Usage{Currency: l.Config.Get().Currency, From: q.first.Format(time.DateOnly), To: q.last.Format(time.DateOnly), By: q.by, Rows: []Row{}}
	// Copied first: a page that is saved during the reading is then in one or the other.
	unsaved := l.copyUnsaved()
	totals := map[Group]Total{}
	// No page is older than the stream keeps it. Tomorrow's can come from a clock that is ahead.
	today := time.Now().UTC().Truncate(day)
	for start := today.Add(-kept - day); !start.After(today.Add(day)); start = start.Add(day) {
		if start.Before(q.first) || start.After(q.last) {
			continue
		}
		pages, err := l.pagesOf(ctx, start, unsaved)
		if err != nil {
			return nil, fmt.Errorf("read usage: %w", err)
		}
		date := start.Format(time.DateOnly)
		for _, p := range pages {
			for _, line := range p.Lines {
				if q.takes(line.Tenant) {
					group := Group{line.Item, date}.only(q.by)
					total := totals[group]
					total.add(line.Total)
					totals[group] = total
					u.Total.add(line.Total)
				}
			}
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(totals), func(a, b Group) int { return slices.Compare(a.Values(q.by), b.Values(q.by)) }) {
		u.Rows = append(u.Rows, Row{group, totals[group]})
	}
	u.Budgets = slices.DeleteFunc(l.Budgets(), func(b Budget) bool { return !q.takes(b.Tenant) })
	return u, nil
}

// pagesOf gives a day's pages by subject, with this process's own as they are in memory.
func (l *Ledger) pagesOf(ctx context.Context, start time.Time, unsaved map[*page]*page) (map[string]*page, error) {
	pages := map[string]*page{}
	_, err := readDay(ctx, l.Bus, start, 0, func(m bus.Message) (err error) {
		pages[m.Subject], err = decodePage(m)
		return err
	})
	for _, p := range unsaved {
		if p.day.Equal(start) {
			pages[p.subject] = p
		}
	}
	return pages, err
}

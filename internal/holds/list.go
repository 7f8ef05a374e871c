package holds

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// Listing is the answer of GET /admin/v1/holds.
type Listing struct {
	// Holds has those whose decision is hold first, and oldest first.
	Holds []Summary `json:"holds"`
	// More is set when the limit cut the list short. Next is then the after of the next page.
	More bool   `json:"more"`
	Next string `json:"next,omitempty"`
	// Counts are of all pages, and heed every filter but decision.
	Counts Counts `json:"counts"`
}

// Counts are verdicts that are not final, by their decision.
type Counts struct {
	Hold   int `json:"hold"`
	StepUp int `json:"step_up"`
	Allow  int `json:"allow"`
}

const (
	defaultLimit = 200
	maxLimit     = 10_000
)

var (
	decisions = []fusion.Decision{fusion.Hold, fusion.StepUp, fusion.Allow}
	statuses  = []fusion.Status{fusion.Vetoed, fusion.Flagged, fusion.InsufficientSignal, fusion.LowConfidence, fusion.OK}
)

func (h routes) list(w http.ResponseWriter, r *admin.Request) error {
	values := r.URL.Query()
	tenant, id := values.Get("tenant"), values.Get("id")
	if err := r.CheckFilter(tenant); err != nil {
		return err
	}
	r.MarkUnknown(tenant)
	q, err := parseQuery(values)
	if err != nil {
		return err
	}
	if q.Tenants = r.Tenants(); tenant != "" {
		q.Tenants = []string{tenant}
	}
	var page jobs.Page[*verification.Job]
	if id != "" {
		page, err = h.pageOfOne(r.Context(), tenant, id)
	} else {
		page, err = h.Verdicts.Holds(r.Context(), q)
	}
	if err == nil {
		err = h.checkFeatures(r, q)
	}
	if err != nil {
		return err
	}

	listing := Listing{Holds: make([]Summary, len(page.Items)), Next: page.Next.String(), Counts: Counts{
		Hold: page.Counts[string(fusion.Hold)], StepUp: page.Counts[string(fusion.StepUp)], Allow: page.Counts[string(fusion.Allow)],
	}}
	listing.More = listing.Next != ""
	for i, hold := range page.Items {
		listing.Holds[i] = summarize(hold)
	}
	wire.WriteJSON(w, http.StatusOK, listing)
	return nil
}

func (h routes) pageOfOne(ctx context.Context, tenant, id string) (page jobs.Page[*verification.Job], _ error) {
	hold, err := h.Verdicts.Hold(ctx, verdicts.Key(tenant, id))
	switch {
	case errors.Is(err, verification.ErrNotHeld):
		return page, nil
	case err == nil:
		page.Items, page.Counts = []*verification.Job{hold}, map[string]int{hold.Verdict.Decision: 1}
	}
	return page, err
}

// checkFeatures refuses a misspelt feature, whose empty list would pass for an empty
// queue. One that the config has lost is known for as long as it has holds.
func (h routes) checkFeatures(r *admin.Request, q verdicts.HoldQuery) error {
	for _, name := range q.Features {
		if h.Config.Get().Features[name] != nil {
			continue
		}
		page, err := h.Verdicts.Holds(r.Context(), verdicts.HoldQuery{Tenants: r.Tenants(), Features: []string{name}, Limit: 1})
		if err != nil {
			return err
		}
		if len(page.Items) == 0 {
			return wire.Invalid("feature", "must be a feature of the config, or of a hold")
		}
	}
	return nil
}

// parseQuery reads all but the tenant.
func parseQuery(values url.Values) (q verdicts.HoldQuery, err error) {
	if q.Limit = defaultLimit; values.Get("limit") != "" {
		if q.Limit, err = strconv.Atoi(values.Get("limit")); err != nil || q.Limit < 1 || q.Limit > maxLimit {
			return q, wire.Invalid("limit", "must be from 1 to "+strconv.Itoa(maxLimit))
		}
	}
	var ok bool
	if q.After, ok = jobs.ParseCursor(values.Get("after")); !ok {
		return q, wire.Invalid("after", "must be the next of an earlier page")
	}
	for _, filter := range []struct {
		name  string
		into  *[]string
		valid func(string) bool
		want  string
	}{
		{"feature", &q.Features, func(name string) bool { return name != "" }, "a feature's name"},
		{"country", &q.Countries, isCountry, "a two-letter ISO 3166 code in capitals, such as GB"},
		{"decision", &q.Decisions, oneOf(decisions), "hold, step_up or allow"},
		{"status", &q.Statuses, oneOf(statuses), "vetoed, flagged, insufficient_signal, low_confidence or ok"},
	} {
		text := strings.Join(values[filter.name], ",")
		if text == "" {
			continue
		}
		*filter.into = strings.Split(text, ",")
		if slices.ContainsFunc(*filter.into, func(value string) bool { return !filter.valid(value) }) {
			return q, wire.Invalid(filter.name, "must be "+filter.want+", or several with commas")
		}
	}
	switch {
	case values.Get("id") == "":
	case values.Get("tenant") == "":
		return q, wire.Invalid("tenant", "is required with id")
	case len(q.Features)+len(q.Countries)+len(q.Decisions)+len(q.Statuses) > 0 || values.Get("after") != "":
		return q, wire.Invalid("id", "goes with no filter but tenant, and with no after")
	}
	return q, nil
}

func oneOf[T ~string](known []T) func(string) bool {
	return func(value string) bool { return slices.Contains(known, T(value)) }
}

// isCountry also takes the codes that verdicts give numbers of no country.
func isCountry(code string) bool {
	return phonenumbers.GetSupportedRegions()[code] || code == phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY || code == phonenumbers.UNKNOWN_REGION
}

package verdicts

import (
	"context"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// HoldQuery asks for a page of holds. An empty list matches any value.
type HoldQuery struct {
	Tenants, Features, Countries, Statuses, Decisions []string

	After jobs.Cursor
	Limit int
}

// Holds gives a page of the verdicts that are not final: those whose decision is hold
// first, and oldest first. Its counts are by decision.
func (s *Store) Holds(ctx context.Context, q HoldQuery) (jobs.Page[*verification.Job], error) {
	match := [][]string{q.Decisions, q.Tenants, q.Features, q.Countries, q.Statuses} // as labelHold has them
	query := jobs.Query{Match: match, CountBy: 0, After: q.After, Limit: q.Limit}
	return jobs.ReadPage(ctx, s.jobs, KindHold, query, func(job *jobs.Job) (*verification.Job, bool, error) {
		hold, err := ReadJob(job)
		return hold, err == nil && !s.Erased(hold.Order), err
	})
}

// labelHold reads the few fields of a storedJob that order and filter the holds.
// Every release has stored them.
func labelHold(state []byte) (_ jobs.Label, listed bool) {
	var s struct {
		Order struct {
			Received time.Time `json:"received"`
		} `json:"order"`
		Verdict struct {
			Tenant   string `json:"tenant"`
			Feature  string `json:"feature"`
			Country  string `json:"country"`
			Status   string `json:"status"`
			Decision string `json:"decision"`
			Final    bool   `json:"final"`
		} `json:"verdict"`
	}
	// A hold that cannot be read is listed all the same, so that reading it tells the operator.
	_ = jsonv2.Unmarshal(state, &s, wire.Lenient)
	v := s.Verdict
	tags := []string{v.Decision, v.Tenant, v.Feature, v.Country, v.Status}
	return jobs.Label{Tags: tags, First: v.Decision == string(fusion.Hold), Since: s.Order.Received}, !v.Final
}

package verdicts

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// The kinds of job. Each has a store of its own, so follow-ups cannot crowd out holds.
const (
	KindHold     = "hold"
	KindFollowUp = "follow-up"
)

// storedJob is a verification.Job as the state of a jobs.Job.
type storedJob struct {
	Order   *verification.Order `json:"order"`
	Verdict json.RawMessage     `json:"verdict"`
	// Until is the order's HoldEnd, for older releases.
	Until       time.Time `json:"until"`
	WaitingFor  []string  `json:"waiting_for,omitempty"`
	Held        bool      `json:"held,omitempty"`
	Rechecks    int       `json:"rechecks,omitempty"`
	Unannounced bool      `json:"unannounced,omitempty"`

	// An older release drops the rest when it rewrites a hold.
	Grounds    fusion.Grounds              `json:"grounds,omitempty"`
	Pending    []verification.Pending      `json:"pending,omitzero"`
	Require    fusion.Facts                `json:"require,omitempty"`
	Allowed    bool                        `json:"allowed,omitempty"`
	EndedHolds int                         `json:"ended_holds,omitempty"`
	History    *verification.History       `json:"history,omitempty"`
	Manual     *verification.ManualRecheck `json:"manual_recheck,omitempty"`
}

// ReadJob reads the state of a hold or a follow-up.
func ReadJob(from *jobs.Job) (*verification.Job, error) {
	var s storedJob
	var verdict *verification.Revision
	err := json.Unmarshal(from.State, &s)
	if err == nil && (s.Order == nil || s.Order.Plan == nil) {
		err = errors.New("no order")
	}
	if err == nil {
		verdict, err = decode(s.Verdict, s.Grounds)
	}
	if err != nil {
		return nil, fmt.Errorf("read a %s: %w", from.Kind, err)
	}
	return &verification.Job{
		Order: s.Order, Verdict: verdict, WaitingFor: s.WaitingFor, Pending: s.Pending, Require: s.Require, Rechecks: s.Rechecks,
		Allowed: s.Allowed, Held: s.Held, EndedHolds: s.EndedHolds, History: s.History, Manual: s.Manual,
		// An older release leaves it to the job to record the end of the hold.
		Unannounced: s.Unannounced || s.Held && verdict.Final,
	}, nil
}

// WriteJob sets the state of a hold or a follow-up, and when it is next run.
func WriteJob(to *jobs.Job, j *verification.Job) (err error) {
	if err := encode(j.Verdict); err != nil {
		return err
	}
	due, blocked := j.Next(time.Now(), to.Kind == KindHold)
	to.Owner, to.Due, to.WaitsFor, to.Format = j.Order.Tenant, due, nil, formatOf(j.Order, planFormat(j.Order.Plan))
	for _, provider := range blocked {
		to.WaitsFor = append(to.WaitsFor, provider+"/"+j.Order.Country)
	}
	to.State, err = wire.Marshal(storedJob{
		Order: j.Order, Verdict: j.Verdict.JSON, Until: j.Order.HoldEnd(), WaitingFor: j.WaitingFor, Held: j.Held,
		Rechecks: j.Rechecks, Unannounced: j.Unannounced,
		Grounds: j.Verdict.Grounds, Pending: j.Pending, Require: j.Require, Allowed: j.Allowed, EndedHolds: j.EndedHolds, History: j.History,
		Manual: j.Manual,
	})
	return err
}

// ReadGate reads a name in the WaitsFor of a hold or a follow-up.
func ReadGate(name string) (provider, country string) {
	provider, country, _ = strings.Cut(name, "/")
	return provider, country
}

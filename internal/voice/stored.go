// Package voice places calls that get through when a route is down.
//
// A call is a job whose state is a [call.Call]. The [Desk], in an ingest,
// creates it and adds the carrier's events to it by compare-and-set. A
// [Driver], in any fuser, takes its next step. Both are safe for concurrent use.
package voice

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/streams"
)

// jobKind is the kind of a call's job. Its queue is the tenant.
const jobKind = "call"

func jobKey(tenant, id string) string { return bus.Hash(tenant, id) }

func load(job *jobs.Job) (*call.Call, error) {
	c := new(call.Call)
	if err := json.Unmarshal(job.State, c); err != nil {
		return nil, fmt.Errorf("read a stored call: %w", err)
	}
	return c, nil
}

func put(job *jobs.Job, c *call.Call, due time.Time) (err error) {
	job.Due = due
	job.State, err = json.Marshal(c)
	return err
}

// legRef travels to the carrier with each command and comes back in each
// event, so an event finds its leg even before the dial's response does.
type legRef struct {
	Tenant string `json:"t"`
	Key    string `json:"k"`
	Nonce  string `json:"n"`
	Leg    int    `json:"l"`
}

func refTo(c *call.Call, leg int) string {
	text, _ := json.Marshal(legRef{c.Tenant, jobKey(c.Tenant, c.ID), c.Nonce, leg}) // strings and integers always encode
	return string(text)
}

// view is a call as its tenant sees it.
func view(c *call.Call) streams.Call {
	v := streams.Call{
		ID: c.ID, State: streams.StateAccepted, Result: c.Result, CaseNumber: c.CaseNumber(),
		Attempts: []streams.CallAttempt{}, CreatedAt: shown(c.Created), CompletedAt: shown(c.Completed),
	}
	for _, l := range c.Legs {
		v.State, v.Route = "dialing", l.Name
		if l.Heard.Answered {
			v.State = "in_progress"
		}
		v.Attempts = append(v.Attempts, streams.CallAttempt{
			Route: l.Name, StartedAt: shown(l.Started), Outcome: string(l.Outcome), Cause: l.Detail,
		})
	}
	if !c.Completed.IsZero() {
		v.State, v.Receipt = "completed", receipt(c.Text.Fate)
	}
	return v
}

func receipt(fate call.Fate) string {
	switch fate {
	case "":
		return ""
	case call.Accepted:
		return "sent"
	case call.Unknown:
		return "unknown"
	default:
		return "failed"
	}
}

func shown(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

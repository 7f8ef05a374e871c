// Package voice accepts requests for voice calls, and the carrier's events about
// them, and keeps the calls.
//
// A call is a job whose state is a [call.Call]. The [Intake], in an ingest,
// creates it and adds the carrier's events to it by compare-and-set. Package
// driver, in any fuser, takes its next step. Nothing here talks to a carrier.
package voice

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/voice/call"
)

// JobKind is the kind of a call's job. Its queue is the tenant.
const JobKind = "call"

func jobKey(tenant, id string) string { return bus.Hash(tenant, id) }

// Load reads the call in a job.
func Load(job *jobs.Job) (*call.Call, error) {
	c := new(call.Call)
	if err := json.Unmarshal(job.State, c); err != nil {
		return nil, fmt.Errorf("read a stored call: %w", err)
	}
	return c, nil
}

// Put writes a call into its job, in memory, and sets when the job is next due.
func Put(job *jobs.Job, c *call.Call, due time.Time) (err error) {
	if job.Due = due; c.Erased {
		job.Format = erasedFormat
	}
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

// LegRef is the text that names a leg in the commands sent for it.
func LegRef(c *call.Call, leg int) string {
	text, _ := json.Marshal(legRef{c.Tenant, jobKey(c.Tenant, c.ID), c.Nonce, leg}) // strings and integers always encode
	return string(text)
}

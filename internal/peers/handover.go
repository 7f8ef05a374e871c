package peers

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
)

const (
	// maxWait is the longest that a handover waits for the fleet's configs to agree.
	maxWait = 24 * time.Hour

	firstLook, longestLook = 2 * time.Second, 5 * time.Minute
)

// Handover is stored with news for a set of endpoints while the fleet disagrees about that
// set. A fuser of each config takes its turn, and adds the endpoints that only it has.
type Handover struct {
	Began time.Time `json:"began,omitzero"`
	// Sent are the ids of the endpoints that have their delivery.
	Sent []string `json:"sent,omitempty"`
	// Configs are the digests of those that have had their turn.
	Configs []string `json:"configs,omitempty"`
}

// Send calls store for an endpoint, unless that has its delivery.
func (h *Handover) Send(endpointID string, store func() error) error {
	if slices.Contains(h.Sent, endpointID) {
		return nil
	}
	if err := store(); err != nil {
		return err
	}
	h.Sent = append(h.Sent, endpointID)
	return nil
}

// MayLack reports whether cfg may lack some endpoints of a tenant whose request was
// accepted at that time, or with no tenant some alert channels. A Handover is then needed.
func (v *View) MayLack(cfg *config.Config, tenant string, accepted time.Time) bool {
	unknown := tenant != "" && cfg.Tenants[tenant] == nil
	return v.differsFor(tenant) || unknown && !v.Confirmed(Endpoints, accepted) || cfg != v.deps.Config.Get()
}

// Pass ends the turn of cfg, and sets when the job that holds h is next run. It reports
// false if no other config needs a turn. The job's kind must be handled with Gate.
func (v *View) Pass(j *jobs.Job, h *Handover, cfg *config.Config, accepted time.Time) (passed bool) {
	if h.Began.IsZero() {
		h.Began = time.Now().UTC()
	}
	age := time.Since(h.Began)
	confirmed := v.Confirmed(Endpoints, accepted)
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.update()
	switch {
	case v.self.ConfigHash != cfg.Hash: // a reload came during the turn
		j.Due, j.WaitsFor = now, nil
		return true
	case confirmed || age > maxWait:
		j.WaitsFor = nil
		return false
	}
	for _, digest := range []string{v.self.ConfigHash, v.self.Endpoints} {
		if !slices.Contains(h.Configs, digest) {
			h.Configs = append(h.Configs, digest)
		}
	}
	j.WaitsFor = slices.DeleteFunc(v.rivals(now, Endpoints), func(digest string) bool { return slices.Contains(h.Configs, digest) })
	j.Due = now.Add(min(max(age/2, firstLook), longestLook))
	return true
}

// Gate lets a job that was passed on run in a fuser whose turn it is.
func (v *View) Gate(digest string) jobs.Gate {
	if v.Has(digest) {
		return jobs.GateOpen
	}
	return jobs.GateShut
}

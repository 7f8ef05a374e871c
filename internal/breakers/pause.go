package breakers

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/health"
)

const (
	// defaultPause is for a provider that throttles without saying for how long.
	defaultPause = time.Second
	maxPause     = time.Hour
	// pauseStep keeps a hundred calls that were throttled together from
	// telling the fleet a hundred times.
	pauseStep = 100 * time.Millisecond
)

// pause tells the fleet that a provider has asked for no calls for a while. A For of
// zero lifts it. It is not stored: a process that misses it is throttled itself.
type pause struct {
	health.Key
	For    time.Duration `json:"for"`
	Source string        `json:"source"`
}

func (v *View) throttled(a *Attempt) {
	p := pause{Key: a.Permit.Key, For: min(a.RetryAfter, maxPause), Source: v.deps.ID}
	if p.For <= 0 {
		p.For = defaultPause
	}
	if !a.OwnCredentials {
		p.Key = p.Whole()
	}
	if v.applyPause(p) {
		v.announce(subjectPauses, p)
	}
}

func (v *View) onPause(msg *nats.Msg) {
	var p pause
	if noticeFormat.Decode(msg.Header, msg.Data, &p) == nil && checkKey(p.Key) == nil && p.Source != v.deps.ID {
		v.applyPause(p)
	}
}

// applyPause reports whether the pause ends more than pauseStep after the one
// already known, and so is worth announcing.
func (v *View) applyPause(p pause) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	r, until := v.replicaOf(p.Key), time.Now().Add(p.For)
	extends := until.Sub(r.pausedUntil) > pauseStep
	if p.For == 0 {
		r.pausedUntil = time.Time{}
	} else if until.After(r.pausedUntil) {
		r.pausedUntil = until
	}
	return extends
}

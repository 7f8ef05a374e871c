package deliver

import (
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
)

// An endpoint is failing once so many deliveries have failed with no success
// between them. One bad event, however often it is tried, says nothing about it.
const (
	failingAfter = 5
	// A schedule that is over within a minute needs no help, short of a flood.
	briefSchedule     = time.Minute
	failingAfterBrief = 50
	// Hurried deliveries have failed before, and may be the ones at fault.
	failingAfterHurried = 200
)

const (
	minProbePause = 50 * time.Millisecond
	maxProbePause = 30 * time.Second
	// outage is how long failures must have lasted for a success to hurry the rest.
	outage = 4 * time.Second
)

// gates sets how fast this fuser works through each endpoint's queue.
type gates struct {
	runner *jobs.Runner

	mu   sync.Mutex
	byID map[string]*gate
}

type gate struct {
	endpoint *endpoint
	standing standing // as last acted on
	openedAt time.Time
	pace     jobs.Pace

	// The failures since the last success.
	since    time.Time
	failures int
	failed   map[string]bool // deliveries that were due
}

func newGates(runner *jobs.Runner) *gates { return &gates{runner: runner, byID: map[string]*gate{}} }

func (gs *gates) of(e *endpoint) *gate {
	if gs.byID[e.id] == nil {
		gs.byID[e.id] = &gate{endpoint: e, failed: map[string]bool{}}
		// The last process may have died in the middle of a hurry.
		gs.runner.Hurry(e.kind, e.id)
	}
	return gs.byID[e.id]
}

func (g *gate) forgive() {
	g.since, g.failures = time.Time{}, 0
	clear(g.failed)
}

func (gs *gates) succeeded(e *endpoint) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.of(e)
	if len(g.failed) > 0 && time.Since(g.since) >= outage {
		gs.runner.Hurry(e.kind, e.id)
	}
	g.forgive()
}

// failed counts a failure. It is outdated if it began before the gate last
// opened, and tripped says that the endpoint is now failing.
func (gs *gates) failed(e *endpoint, id string, a answer, early bool) (outdated, tripped bool) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.of(e)
	if until := time.Now().Add(a.retryAfter); a.retryAfter > 0 && a.throttled() && until.After(g.pace.NotBefore) {
		g.pace.NotBefore = until
		gs.runner.SetPace(e.kind, e.id, g.pace)
	}
	if a.At.Before(g.openedAt) {
		return true, false
	}
	limit := failingAfter
	if e.patience() <= briefSchedule {
		limit = failingAfterBrief
	}
	setOnce(&g.since)
	if g.failures++; !early && len(g.failed) < limit {
		g.failed[id] = true
	}
	return false, len(g.failed) >= limit || g.failures >= failingAfterHurried
}

// steer brings every gate into line with its endpoint's standing, and returns
// the endpoints that have left the config.
func (gs *gates) steer(dir *directory, standings *standings) (removed []string) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for id, g := range gs.byID {
		if dir.byID[id] == nil {
			gs.open(g)
			delete(gs.byID, id)
			removed = append(removed, id)
		}
	}
	for _, e := range dir.all {
		g, now := gs.of(e), standings.of(e)
		was, moved := g.standing, g.endpoint.standingKey != e.standingKey
		g.endpoint, g.standing = e, now
		// Disabling opens it too: the backlog drains into the dead letters.
		if moved || was.failing() && !now.failing() || was.disabled() != now.disabled() || now.EnabledAt.After(was.EnabledAt) {
			gs.open(g)
		}
		if now.failing() {
			g.pace.Every = probePause(e, time.Since(now.FailingSince))
			gs.runner.SetPace(e.kind, e.id, g.pace)
		}
	}
	return removed
}

func (gs *gates) open(g *gate) {
	g.forgive()
	g.openedAt, g.pace = time.Now(), jobs.Pace{}
	gs.runner.SetPace(g.endpoint.kind, g.endpoint.id, g.pace)
	gs.runner.Hurry(g.endpoint.kind, g.endpoint.id)
}

// probePause grows with the outage, up to the first pause of the retry schedule.
func probePause(e *endpoint, failingFor time.Duration) time.Duration {
	pause := min(max(failingFor/4, time.Second), maxProbePause)
	if len(e.retry) > 0 {
		pause = min(pause, e.retry[0])
	}
	return max(pause, minProbePause)
}

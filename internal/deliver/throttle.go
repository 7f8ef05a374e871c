package deliver

import (
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
)

// An endpoint is failing once this many different deliveries have failed with no
// success between them. One bad event, however often it is tried, says nothing
// about the endpoint.
const (
	failingAfter = 5
	// An endpoint whose retries are over within briefSchedule builds up little
	// backlog, so it takes many more failures.
	briefSchedule     = time.Minute
	failingAfterBrief = 50
	// Attempts ahead of their schedule count only towards this larger number,
	// because those deliveries have failed before and may themselves be at fault.
	failingAfterHurried = 200
)

const (
	minProbePause = 50 * time.Millisecond
	maxProbePause = 30 * time.Second
	// minOutage is how long failures must have lasted for the next success to make
	// the whole backlog due at once.
	minOutage = 4 * time.Second
)

// throttles sets how fast this fuser works through each endpoint's queue: at full
// speed, paused by a Retry-After, or one probe at a time while it is failing.
type throttles struct {
	runner *jobs.Runner

	mu   sync.Mutex
	byID map[string]*throttle
}

type throttle struct {
	endpoint   *endpoint
	state      endpointState // as last applied
	releasedAt time.Time
	pace       jobs.Pace

	// The failures since the last success.
	since    time.Time
	failures int
	failed   map[string]bool // the ids of those that were due
}

func newThrottles(runner *jobs.Runner) *throttles {
	return &throttles{runner: runner, byID: map[string]*throttle{}}
}

func (ts *throttles) of(e *endpoint) *throttle {
	if ts.byID[e.id] == nil {
		ts.byID[e.id] = &throttle{endpoint: e, failed: map[string]bool{}}
		// Hurry is not stored, so a process that died while it drained a backlog has
		// left the rest waiting on their long schedules.
		ts.runner.Hurry(e.kind, e.id)
	}
	return ts.byID[e.id]
}

func (t *throttle) resetFailures() {
	t.since, t.failures = time.Time{}, 0
	clear(t.failed)
}

func (ts *throttles) succeeded(e *endpoint) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.of(e)
	if len(t.failed) > 0 && time.Since(t.since) >= minOutage {
		ts.runner.Hurry(e.kind, e.id)
	}
	t.resetFailures()
}

// failed counts a failure. It is outdated if it began before the throttle was last
// released, and tripped says that the endpoint is now failing.
func (ts *throttles) failed(e *endpoint, id string, a answer, early bool) (outdated, tripped bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.of(e)
	if until := time.Now().Add(a.retryAfter); a.retryAfter > 0 && a.overloaded() && until.After(t.pace.NotBefore) {
		t.pace.NotBefore = until
		ts.runner.SetPace(e.kind, e.id, t.pace)
	}
	if a.At.Before(t.releasedAt) {
		return true, false
	}
	limit := failingAfter
	if e.retrySpan() <= briefSchedule {
		limit = failingAfterBrief
	}
	setOnce(&t.since)
	if t.failures++; !early && len(t.failed) < limit {
		t.failed[id] = true
	}
	return false, len(t.failed) >= limit || t.failures >= failingAfterHurried
}

// apply brings every throttle into line with its endpoint's state, and returns
// the endpoints that have left the config.
func (ts *throttles) apply(dir *directory, states *stateStore) (removed []string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for id, t := range ts.byID {
		if dir.byID[id] == nil {
			ts.release(t)
			delete(ts.byID, id)
			removed = append(removed, id)
		}
	}
	for _, e := range dir.all {
		t, now := ts.of(e), states.of(e)
		was, moved := t.state, t.endpoint.stateKey != e.stateKey
		t.endpoint, t.state = e, now
		// Disabling releases it too, so that the backlog drains into the dead letters.
		if moved || was.failing() && !now.failing() || was.disabled() != now.disabled() || now.EnabledAt.After(was.EnabledAt) {
			ts.release(t)
		}
		if now.failing() {
			t.pace.Every = probePause(e, time.Since(now.FailingSince))
			ts.runner.SetPace(e.kind, e.id, t.pace)
		}
	}
	return removed
}

// release restores full speed, and makes the whole backlog due.
func (ts *throttles) release(t *throttle) {
	t.resetFailures()
	t.releasedAt, t.pace = time.Now(), jobs.Pace{}
	ts.runner.SetPace(t.endpoint.kind, t.endpoint.id, t.pace)
	ts.runner.Hurry(t.endpoint.kind, t.endpoint.id)
}

// probePause is the time between attempts at a failing endpoint. It grows with the
// outage, up to the first pause of the retry schedule.
func probePause(e *endpoint, failingFor time.Duration) time.Duration {
	pause := min(max(failingFor/4, time.Second), maxProbePause)
	if len(e.retry) > 0 {
		pause = min(pause, e.retry[0])
	}
	return max(pause, minProbePause)
}

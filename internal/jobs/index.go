package jobs

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// index knows when each job of one kind is due, and starts those that are, as
// far as each queue's seats and pace allow. It holds no states. It may lag behind
// the stream, which is safe because a job runs only once its claim is written.
type index struct {
	seats            int
	seatUntilStarted bool
	// run works on one job, and says where it left it.
	run func(context.Context, *seat) runResult

	mu     sync.Mutex
	ctx    context.Context // nil unless the runner is running
	loaded bool
	newest uint64            // the highest revision noted
	queues map[string]*queue // by hashed name; dropped when idle
	active sync.WaitGroup

	reading reading
	// uncounted is the revision of the last tombstone, until a census has reached it.
	uncounted uint64
}

// seat is the right to run one job. A queue has only so many.
type seat struct {
	address
	// seen is what the index knew of the job when it gave the seat.
	seen position
	// created is the job itself, when it was stored already claimed.
	created *Job
	// vacated says that the seat has been given back. The index's lock guards it.
	vacated bool
}

// runResult is where a run left its job. The zero value means that this is not
// known, because NATS did not answer or another runner has the job.
type runResult struct {
	position
	known bool
}

func (x *index) queue(token string) *queue {
	q := x.queues[token]
	if q == nil {
		q = &queue{token: strings.Clone(token), entries: map[string]*entry{}}
		x.queues[q.token] = q
	}
	return q
}

// note updates the index from one message of the stream.
func (x *index) note(a address, p position, l *label) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.newest = max(x.newest, p.revision)
	q := x.queue(a.queue)
	e := q.entries[a.key]
	if e != nil { // a run here may have told of this revision already, but not of its label
		e.relabel(l, p.revision)
	}
	switch {
	case e == nil:
		e = &entry{key: strings.Clone(a.key), untried: true, label: l}
		e.moveTo(p)
		q.entries[e.key] = e
		q.schedule(e)
	case p.revision <= e.revision:
	case e.running():
		e.moveTo(p)
	default:
		q.waiting.remove(e)
		e.moveTo(p)
		e.untried = false
		q.schedule(e)
	}
	x.dispatch(q)
}

// dispatch starts what may start, and sets the timer for the rest.
func (x *index) dispatch(q *queue) {
	for x.ctx != nil && !q.waiting.empty() && q.seated < x.seatsOf(q) {
		if wait := time.Until(q.nextStart()); wait > 0 {
			x.wake(q, wait)
			return
		}
		e := q.next()
		q.waiting.take(e, time.Now().UnixMilli())
		e.untried = false
		x.occupySeat(q)
		go x.take(x.ctx, &seat{address: address{q.token, e.key}, seen: e.position})
	}
	x.dropIfIdle(q)
}

func (x *index) dropIfIdle(q *queue) {
	if len(q.entries) == 0 && q.pace == (Pace{}) && !q.hurryOnLoad {
		if q.timer != nil {
			q.timer.Stop()
		}
		delete(x.queues, q.token)
	}
}

func (x *index) seatsOf(q *queue) int {
	if q.pace.Every > 0 {
		return 1
	}
	return x.seats
}

func (x *index) wake(q *queue, wait time.Duration) {
	// Due times are by the wall clock, which may be set while a timer runs.
	wait = min(wait, time.Minute)
	if q.timer != nil {
		q.timer.Reset(wait)
		return
	}
	q.timer = time.AfterFunc(wait, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.queues[q.token] == q {
			x.dispatch(q)
		}
	})
}

func (x *index) occupySeat(q *queue) {
	q.seated++
	x.active.Add(1)
}

func (x *index) take(ctx context.Context, s *seat) { x.release(s, x.run(ctx, s)) }

// reserve gives a seat to a job that is about to be created, if one is free and
// nothing else wants it. The caller must follow with take or release.
func (x *index) reserve(a address) (context.Context, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ctx == nil || !x.loaded {
		return nil, false
	}
	q := x.queue(a.queue)
	if q.seated >= x.seats || q.entries[a.key] != nil || q.pace.Every > 0 || time.Now().Before(q.pace.NotBefore) {
		return nil, false
	}
	q.entries[a.key] = &entry{key: a.key}
	x.occupySeat(q)
	return x.ctx, true
}

// started frees the seat of a run that goes on, if the kind asks for that.
func (x *index) started(s *seat) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if q := x.queues[s.queue]; x.seatUntilStarted && !s.vacated && q.pace.Every == 0 {
		q.vacate(s)
		x.dispatch(q)
	}
}

func (q *queue) vacate(s *seat) {
	if !s.vacated {
		s.vacated = true
		q.seated--
	}
}

// release frees a seat after its run, and lists the job again unless it is gone.
// The stream may meanwhile have told us something newer than the run's result.
func (x *index) release(s *seat, result runResult) {
	defer x.active.Done()
	x.mu.Lock()
	defer x.mu.Unlock()
	q := x.queues[s.queue]
	e := q.entries[s.key]
	q.vacate(s)
	q.lastEnded = time.Now()
	unchanged := e.position == s.seen
	switch {
	case result.known && unchanged && result.revision < e.revision && !e.doubted:
		// A leader that was replaced may have answered, and no message would correct it.
		e.doubted = true
		q.postpone(e, bus.LongestElection)
	case result.known && (unchanged || result.revision > e.revision):
		if result.revision < e.revision { // the read may have been stale, so a census must ask again
			x.reading.start = max(x.reading.start, e.revision)
		}
		e.moveTo(result.position)
		q.schedule(e)
	case unchanged:
		q.postpone(e, retryPause)
	default:
		q.schedule(e)
	}
	x.dispatch(q)
}

func (x *index) hurry(q *queue) {
	q.hurryOnLoad = !x.loaded
	q.hurry()
	x.dispatch(q)
}

func (x *index) start(ctx context.Context) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ctx = ctx
}

// markLoaded says that every stored job has been noted.
func (x *index) markLoaded() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loaded = true
	for _, q := range x.queues {
		if q.hurryOnLoad {
			x.hurry(q)
		}
	}
}

// forget drops what was noted from a stream that has since been replaced.
func (x *index) forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.loaded, x.newest, x.uncounted = false, 0, 0
	for _, q := range x.queues {
		maps.DeleteFunc(q.entries, func(_ string, e *entry) bool { return !e.running() })
		q.waiting = waitlist{}
	}
}

// stop starts nothing more, and waits for what runs.
func (x *index) stop() {
	x.mu.Lock()
	x.ctx = nil
	for _, q := range x.queues {
		if q.timer != nil {
			q.timer.Stop()
		}
	}
	x.mu.Unlock()
	x.active.Wait()
}

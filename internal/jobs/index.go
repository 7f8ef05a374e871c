package jobs

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"
)

// index knows when each job of one kind is due, and starts those that are, as
// far as each queue's seats and pace allow. It holds no states. It may lag the
// stream: the claim decides.
type index struct {
	seats            int
	seatUntilStarted bool
	// run works on one job, and says where it left it.
	run func(context.Context, *turn) outcome

	mu     sync.Mutex
	ctx    context.Context // nil unless the runner is running
	loaded bool
	newest uint64            // the highest revision noted
	queues map[string]*queue // by token; dropped when idle
	active sync.WaitGroup
}

// turn is a seat given to one job.
type turn struct {
	address
	seen position
	// created is the job itself, when it was stored already claimed.
	created *Job
	// vacated says that the seat has been given back. The index's lock guards it.
	vacated bool
}

// outcome is the last that a turn saw of its job. The zero value says that NATS
// did not answer.
type outcome struct {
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

// note takes in one message of the stream.
func (x *index) note(a address, p position) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.newest = max(x.newest, p.revision)
	q := x.queue(a.queue)
	switch e := q.entries[a.key]; {
	case e == nil:
		e = &entry{key: strings.Clone(a.key), untried: true}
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
		x.seat(q)
		go x.take(x.ctx, &turn{address: address{q.token, e.key}, seen: e.position})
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

func (x *index) seat(q *queue) {
	q.seated++
	x.active.Add(1)
}

func (x *index) take(ctx context.Context, t *turn) { x.release(t, x.run(ctx, t)) }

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
	x.seat(q)
	return x.ctx, true
}

// started frees the seat of a run that goes on, if the kind asks for that.
func (x *index) started(t *turn) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if q := x.queues[t.queue]; x.seatUntilStarted && !t.vacated && q.pace.Every == 0 {
		q.vacate(t)
		x.dispatch(q)
	}
}

func (q *queue) vacate(t *turn) {
	if !t.vacated {
		t.vacated = true
		q.seated--
	}
}

// release ends a turn.
func (x *index) release(t *turn, o outcome) {
	defer x.active.Done()
	x.mu.Lock()
	defer x.mu.Unlock()
	q := x.queues[t.queue]
	e := q.entries[t.key]
	q.vacate(t)
	q.lastEnded = time.Now()
	heardNothing := e.position == t.seen
	switch {
	case o.known && (heardNothing || o.revision > e.revision):
		e.moveTo(o.position)
		q.schedule(e)
	case heardNothing:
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
	x.newest = 0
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

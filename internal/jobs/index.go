package jobs

import (
	"cmp"
	"container/heap"
	"context"
	"strings"
	"sync"
	"time"
)

// index knows when each job of one kind is due, and starts those that are, as
// far as each queue's seats and pace allow. It holds no states. It may lag the
// stream: the claim decides.
type index struct {
	seats int
	// run works on one job, and says where it left it.
	run func(context.Context, turn) outcome

	mu     sync.Mutex
	ctx    context.Context // nil unless the runner is running
	loaded bool
	queues map[string]*queue // by token; dropped when idle
	active sync.WaitGroup
}

type queue struct {
	token   string
	entries map[string]*entry
	waiting entryHeap
	running int
	timer   *time.Timer

	pace      Pace
	lastEnded time.Time
	// hurryOnLoad keeps a Hurry that came before the jobs were all known.
	hurryOnLoad bool
}

type entry struct {
	position
	key  string
	at   int64 // when to look at it, in Unix milliseconds
	slot int   // in the heap, or -1 while it runs here
	// hurried keeps a Hurry that came during a run, which may have been too early to gain from it.
	hurried bool
	// untried holds from when the job is first noted until it is next written.
	untried bool
}

// turn is a seat given to one job.
type turn struct {
	address
	seen position
	// created is the job itself, when it was stored already claimed.
	created *Job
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
	q := x.queue(a.queue)
	switch e := q.entries[a.key]; {
	case e == nil:
		e = &entry{key: strings.Clone(a.key), position: p, untried: true}
		q.entries[e.key] = e
		q.schedule(e)
	case p.revision <= e.revision:
	case e.slot < 0:
		e.position = p
	default:
		heap.Remove(&q.waiting, e.slot)
		e.position, e.untried = p, false
		q.schedule(e)
	}
	x.dispatch(q)
}

// schedule puts an entry that is in no heap where its position says.
func (q *queue) schedule(e *entry) {
	switch {
	case e.gone:
		delete(q.entries, e.key)
		return
	case e.leased:
		// A lease is timed from when we saw it, so clocks need not agree.
		e.at = time.Now().Add(leaseLength).UnixMilli()
	case e.hurried:
		e.at, e.hurried = min(e.due, time.Now().UnixMilli()), false
	default:
		e.at = e.due
	}
	heap.Push(&q.waiting, e)
}

// dispatch starts what may start, and sets the timer for the rest.
func (x *index) dispatch(q *queue) {
	for x.ctx != nil && len(q.waiting) > 0 && q.running < x.seatsOf(q) {
		if wait := time.Until(q.nextStart()); wait > 0 {
			x.wake(q, wait)
			return
		}
		e := q.next()
		heap.Remove(&q.waiting, e.slot)
		e.untried = false
		x.seat(q)
		go x.take(x.ctx, turn{address: address{q.token, e.key}, seen: e.position})
	}
	x.dropIfIdle(q)
}

// next is the job whose turn it is. A slowed queue is looking for any job that
// will succeed, so those that never do must not keep the others from their try.
func (q *queue) next() *entry {
	oldest := q.waiting[0]
	if q.pace.Every == 0 {
		return oldest
	}
	var newest *entry
	now := time.Now().UnixMilli()
	for _, e := range q.waiting {
		switch {
		case e.leased && e.at > now:
		case e.untried && e.due <= now && (newest == nil || e.revision > newest.revision):
			newest = e
		case e.revision < oldest.revision:
			oldest = e
		}
	}
	return cmp.Or(newest, oldest)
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

func (q *queue) nextStart() time.Time {
	first := q.waiting[0]
	start := time.UnixMilli(first.at)
	if q.pace.Every > 0 {
		if paced := q.lastEnded.Add(q.pace.Every); !first.leased || paced.After(start) {
			start = paced
		}
	}
	if q.pace.NotBefore.After(start) {
		return q.pace.NotBefore
	}
	return start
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
	q.running++
	x.active.Add(1)
}

func (x *index) take(ctx context.Context, t turn) { x.release(t, x.run(ctx, t)) }

// reserve gives a seat to a job that is about to be created, if one is free and
// nothing else wants it. The caller must follow with take or release.
func (x *index) reserve(a address) (context.Context, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ctx == nil || !x.loaded {
		return nil, false
	}
	q := x.queue(a.queue)
	if q.running >= x.seats || q.entries[a.key] != nil || q.pace.Every > 0 || time.Now().Before(q.pace.NotBefore) {
		return nil, false
	}
	q.entries[a.key] = &entry{key: a.key, slot: -1}
	x.seat(q)
	return x.ctx, true
}

// release ends a turn.
func (x *index) release(t turn, o outcome) {
	defer x.active.Done()
	x.mu.Lock()
	defer x.mu.Unlock()
	q := x.queues[t.queue]
	e := q.entries[t.key]
	q.running--
	q.lastEnded = time.Now()
	heardNothing := e.position == t.seen
	switch {
	case o.known && (heardNothing || o.revision > e.revision):
		e.position = o.position
		q.schedule(e)
	case heardNothing:
		e.at = time.Now().Add(retryPause).UnixMilli()
		heap.Push(&q.waiting, e)
	default:
		q.schedule(e)
	}
	x.dispatch(q)
}

// hurry makes the jobs of a queue due now, or when their run here ends.
func (x *index) hurry(q *queue) {
	q.hurryOnLoad = !x.loaded
	now := time.Now().UnixMilli()
	for _, e := range q.entries {
		if e.slot < 0 {
			e.hurried = true
		} else if !e.leased {
			e.at = min(e.at, now)
		}
	}
	heap.Init(&q.waiting)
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
	for _, q := range x.queues {
		for _, e := range q.waiting {
			delete(q.entries, e.key)
		}
		q.waiting = nil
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

// entryHeap orders entries by time, then by age.
type entryHeap []*entry

func (h entryHeap) Len() int { return len(h) }

func (h entryHeap) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	return h[i].revision < h[j].revision
}

func (h entryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *entryHeap) Push(e any) {
	e.(*entry).slot = len(*h)
	*h = append(*h, e.(*entry))
}

func (h *entryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	e.slot = -1
	return e
}

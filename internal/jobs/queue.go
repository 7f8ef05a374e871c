package jobs

import (
	"cmp"
	"time"
)

// queue is what an index knows of one queue: its jobs, and which is next.
type queue struct {
	token   string // the hash of its name, as in subjects
	entries map[string]*entry
	waiting waitlist
	seated  int
	timer   *time.Timer

	pace      Pace
	lastEnded time.Time
	// hurryOnLoad keeps a Hurry that came before the jobs were all known.
	hurryOnLoad bool
}

// entry is one job. An outage can leave a million, so it is kept small.
type entry struct {
	position
	key string
	at  int64 // when to look at it, in Unix milliseconds
	// label is nil unless its kind has a Labeler, and the job is listed.
	label *label

	group             *group // nil while it runs here
	timeSlot, ageSlot int32  // in its group's heaps

	// hurried remembers a Hurry that came during a run. That run may have begun before
	// the reason for the Hurry, so the job runs again at once.
	hurried bool
	// untried holds from when the job is first noted until it is next written.
	untried bool
	// doubted says that a read has found the job older than this, or not at all.
	doubted bool
}

func (e *entry) running() bool { return e.group == nil }

// moveTo gives an entry that is not on the waitlist a later position. A job that
// is claimed is next looked at when its lease expires.
func (e *entry) moveTo(p position) {
	if p.leased() {
		e.at = leaseTiming.Expiry(time.UnixMilli(e.at), e.renewal, p.renewal).UnixMilli()
	}
	e.position, e.doubted = p, false
}

// schedule puts an entry that is not on the waitlist where its position says.
func (q *queue) schedule(e *entry) {
	now := time.Now().UnixMilli()
	switch {
	case e.gone:
		delete(q.entries, e.key)
	case e.leased():
		q.waiting.add(e, nameList{}, now) // no gate cuts a lease short
	default:
		if e.at = e.due; e.hurried {
			e.at, e.hurried = min(e.due, now), false
		}
		q.waiting.add(e, e.waitsFor, now)
	}
}

// postpone lists an entry for after a pause, which no gate cuts short.
func (q *queue) postpone(e *entry, pause time.Duration) {
	now := time.Now()
	e.at = now.Add(pause).UnixMilli()
	q.waiting.add(e, nameList{}, now.UnixMilli())
}

// hurry makes the jobs due now, or when their run here ends.
func (q *queue) hurry() {
	now := time.Now().UnixMilli()
	for _, e := range q.entries {
		if e.running() {
			e.hurried = true
		} else if !e.leased() && e.at > now {
			q.waiting.remove(e)
			e.at = now
			q.waiting.add(e, e.waitsFor, now)
		}
	}
}

// next is the job whose turn it is. A queue is slowed while its jobs fail, and tries
// one at a time to learn when they succeed again. A job that always fails must not
// hide that, so a slowed queue takes the newest untried job, or else each in turn.
func (q *queue) next() *entry {
	oldest, _ := q.waiting.first()
	if q.pace.Every == 0 {
		return oldest
	}
	var newest *entry
	now := time.Now().UnixMilli()
	for _, e := range q.entries {
		switch {
		case e.running(), e.leased() && e.at > now:
		case e.untried && e.due <= now && (newest == nil || e.revision > newest.revision):
			newest = e
		case e.revision < oldest.revision:
			oldest = e
		}
	}
	return cmp.Or(newest, oldest)
}

func (q *queue) nextStart() time.Time {
	first, readyAt := q.waiting.first()
	start := time.UnixMilli(readyAt)
	if q.pace.Every > 0 {
		if paced := q.lastEnded.Add(q.pace.Every); !first.leased() || paced.After(start) {
			start = paced
		}
	}
	if q.pace.NotBefore.After(start) {
		return q.pace.NotBefore
	}
	return start
}

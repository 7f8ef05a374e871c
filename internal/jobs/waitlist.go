package jobs

import "cmp"

// waitlist orders the jobs of one queue that are not running here. Owners take
// turns. So do an owner's groups, so that a backlog behind one gate does not
// hold up its other jobs. Times are Unix milliseconds. Every method takes
// O(log n), and the zero value is empty.
type waitlist struct {
	owners map[nameList]*owner
	groups map[groupKey]*group
	turns  minHeap[*owner, byTurn[*owner]]
	count  uint64 // of the ranks given out
}

type owner struct {
	rank
	turns minHeap[*group, byTurn[*group]]
}

type groupKey struct{ owner, waitsFor nameList }

// group is the jobs of one owner that wait for the same gates, or for none.
type group struct {
	rank
	groupKey
	byTime minHeap[*entry, byTime]
	byAge  minHeap[*entry, byAge] // empty unless the group has gates
	// passUpTo is the newest revision that a gate lets run before its time.
	passUpTo uint64
}

// rank is the place of an owner or a group in the order of turns.
type rank struct {
	readyAt int64 // when it next has a job to run
	// since is the time of its last turn, or else of its arrival. number breaks ties.
	since  int64
	number uint64
	slot   int32
}

func (r *rank) turnRank() *rank { return r }

// sendToBack puts an owner or a group behind all that are ready now.
func (w *waitlist) sendToBack(r *rank, now int64) {
	w.count++
	r.since, r.number = now, w.count
}

func (w *waitlist) empty() bool { return w.turns.Len() == 0 }

// first returns the job that runs next, and from when it may.
func (w *waitlist) first() (e *entry, readyAt int64) {
	g := w.turns.first().turns.first()
	if g.passes() {
		return g.byAge.first(), g.readyAt
	}
	return g.byTime.first(), g.readyAt
}

// add lists a job, to run at e.at or when one of the gates lets it.
func (w *waitlist) add(e *entry, waitsFor nameList, now int64) {
	g := w.group(groupKey{e.owner, waitsFor}, now)
	e.group = g
	g.byTime.add(e)
	if g.gated() {
		g.byAge.add(e)
	}
	w.reorder(g)
}

func (w *waitlist) group(key groupKey, now int64) *group {
	if g := w.groups[key]; g != nil {
		return g
	}
	if w.groups == nil {
		w.owners, w.groups = map[nameList]*owner{}, map[groupKey]*group{}
	}
	o := w.owners[key.owner]
	if o == nil {
		o = new(owner)
		w.owners[key.owner] = o
		w.sendToBack(&o.rank, now)
		w.turns.add(o)
	}
	g := &group{groupKey: key}
	w.groups[key] = g
	w.sendToBack(&g.rank, now)
	o.turns.add(g)
	return g
}

// take removes a job that starts, which uses its owner's and its group's turn.
func (w *waitlist) take(e *entry, now int64) {
	w.sendToBack(&w.owners[e.group.owner].rank, now)
	w.sendToBack(&e.group.rank, now)
	w.remove(e)
}

func (w *waitlist) remove(e *entry) {
	g := e.group
	e.group = nil
	g.byTime.remove(e)
	if g.gated() {
		g.byAge.remove(e)
	}
	w.reorder(g)
}

// pass lets a group's jobs up to a revision run before their time. Zero lets none.
func (w *waitlist) pass(g *group, upTo uint64) {
	if g.passUpTo != upTo {
		g.passUpTo = upTo
		w.reorder(g)
	}
}

// reorder follows a change to a group, and drops what is left empty.
func (w *waitlist) reorder(g *group) {
	o := w.owners[g.owner]
	if g.byTime.Len() == 0 {
		o.turns.remove(g)
		delete(w.groups, g.groupKey)
	} else {
		if g.readyAt = g.byTime.first().at; g.passes() {
			g.readyAt = 0
		}
		o.turns.fix(g)
	}
	if o.turns.Len() == 0 {
		w.turns.remove(o)
		delete(w.owners, g.owner)
		return
	}
	o.readyAt = o.turns.first().readyAt
	w.turns.fix(o)
}

func (g *group) gated() bool { return g.waitsFor != nameList{} }

func (g *group) passes() bool { return g.gated() && g.byAge.first().revision <= g.passUpTo }

// byTurn puts first whoever has been ready for longest since its last turn.
type byTurn[T interface{ turnRank() *rank }] struct{}

func (byTurn[T]) slot(r T) *int32 { return &r.turnRank().slot }

func (byTurn[T]) less(x, y T) bool {
	a, b := x.turnRank(), y.turnRank()
	return cmp.Or(cmp.Compare(max(a.readyAt, a.since), max(b.readyAt, b.since)), cmp.Compare(a.number, b.number)) < 0
}

// byTime orders jobs by when to look at them, then by age.
type byTime struct{}

func (byTime) slot(e *entry) *int32 { return &e.timeSlot }

func (byTime) less(a, b *entry) bool {
	return a.at < b.at || a.at == b.at && a.revision < b.revision
}

// byAge puts the least recently written job first.
type byAge struct{}

func (byAge) slot(e *entry) *int32  { return &e.ageSlot }
func (byAge) less(a, b *entry) bool { return a.revision < b.revision }

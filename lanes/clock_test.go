package lanes

import "time"

// epoch is fixed, but has a monotonic reading as the service's times do. With one, Sub and Before are several times faster.
var epoch = func(now time.Time) time.Time {
	return now.Add(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Sub(now))
}(time.Now())

// clock runs a simulation's events.
type clock struct {
	elapsed   time.Duration
	time      time.Time // as the code under test sees it
	events    eventHeap
	ready     []func() // events of this moment, which need no place in the heap
	scheduled int
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// eventHeap is a binary heap. It is written out because container/heap, which
// allocates for every event, took a third of the scenarios' time.
type eventHeap []event

func (h *eventHeap) push(e event) {
	*h = append(*h, e)
	events, i := *h, len(*h)-1
	for ; i > 0 && e.before(&events[(i-1)/2]); i = (i - 1) / 2 {
		events[i] = events[(i-1)/2]
	}
	events[i] = e
}

func (h *eventHeap) pop() event {
	events, n := *h, len(*h)-1
	first, last, i := events[0], events[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && events[child+1].before(&events[child]) {
			child++
		}
		if !events[child].before(&last) {
			break
		}
		events[i], i = events[child], child
	}
	events[i], *h = last, events[:n]
	return first
}

func (c *clock) now() time.Time { return c.time }

func (c *clock) set(to time.Duration) { c.elapsed, c.time = to, epoch.Add(to) }

func (c *clock) after(d time.Duration, do func()) {
	if d == 0 {
		c.ready = append(c.ready, do)
		return
	}
	c.scheduled++
	c.events.push(event{c.elapsed + d, c.scheduled, do})
}

func (c *clock) every(d time.Duration, do func()) {
	var tick func()
	tick = func() {
		do()
		c.after(d, tick)
	}
	c.after(d, tick)
}

// runUntil runs events in order of time, and those of one moment in the order
// in which they were scheduled.
func (c *clock) runUntil(end time.Duration) {
	for {
		if c.events[0].at > c.elapsed {
			for i := 0; i < len(c.ready); i++ { //nolint:intrange // the list grows during the loop
				c.ready[i]()
			}
			c.ready = c.ready[:0]
		}
		if c.events[0].at >= end {
			c.set(end)
			return
		}
		next := c.events.pop()
		c.set(next.at)
		next.do()
	}
}

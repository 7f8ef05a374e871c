package lanes

import (
	"math"
	"math/rand/v2"
	"time"
)

// This file simulates a fleet on a clock of its own: callers, ingests, fusers
// and providers, joined as the service joins them, around the real buckets, gates
// and bulkheads.

const (
	capacity      = 750 // requests a second that "load=1" stands for
	providerCount = 3

	callTimeout = 5 * time.Second
	grace       = 500 * time.Millisecond
	reportGap   = 3 * time.Millisecond
	lookEvery   = 20 * time.Millisecond
	gossipGap   = 20 * time.Millisecond
	hop         = 500 * time.Microsecond // a plain message
)

var (
	epoch          = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	defaultWeights = [Classes]int{P1: 16, P2: 3, P3: 1}
	defaultMix     = [Classes]float64{0.005, 0.12, 0.375, 0.5}
)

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

// server is a resource that does one thing at a time, in order.
type server struct {
	cost   time.Duration // for each request
	freeAt time.Duration
}

type world struct {
	clock     time.Duration
	time      time.Time // the clock as the code under test sees it
	events    eventHeap
	ready     []func() // events of this moment, which need no place in the heap
	scheduled int
	rand      *rand.Rand

	ingests   []*ingest
	fusers    []*fuser
	providers [providerCount]provider
	flows     map[flow]*int // each counts its changes of rate
	limits    map[string]float64
	requests  []*request
	atIntake  []*request

	liveOnly    bool // ignores backlogs, to show what they change
	backlogs    []*backlog
	starts      []start
	fewestSeats int // that any bulkhead has offered

	transit     time.Duration // storing a request, or a verdict
	cpu, disk   server        // the CPU is used throughout, the disk for verdicts
	intake      server        // looks at each arrival, and loses admissionCost times as long to each admission
	sigma       float64       // of the providers' lognormal latency
	lostReports float64
	async       float64 // the share of requests that nobody waits for
}

func newWorld(ingests, fusers, seats int, off rule) *world {
	w := &world{
		time:    epoch,
		rand:    rand.New(rand.NewPCG(1, 2)),
		flows:   map[flow]*int{},
		limits:  map[string]float64{},
		transit: time.Millisecond,
		sigma:   0.25,

		fewestSeats: seats,
	}
	for p := range w.providers {
		w.providers[p].latency = 20 * time.Millisecond
	}
	for i := range ingests {
		in := &ingest{gate: NewGate(epoch, tunedSLO, defaultWeights), free: map[*fuser]int{}}
		in.gate.rules.off, in.buckets.rules.off = off, off
		w.ingests = append(w.ingests, in)
		w.every(gossipGap+time.Duration(i)*time.Millisecond, func() { w.gossip(in) })
	}
	for range fusers {
		f := &fuser{started: map[*ingest][]Ticket{}}
		for p := range f.bulkheads {
			f.bulkheads[p] = NewBulkhead(seats, tunedSLO)
			f.bulkheads[p].rules.off = off
		}
		w.fusers = append(w.fusers, f)
		for _, in := range w.ingests {
			w.hearSeats(in, f, seats)
		}
		w.every(lookEvery, func() { w.report(f) })
	}
	return w
}

func (w *world) now() time.Time { return w.time }

func (w *world) setClock(to time.Duration) { w.clock, w.time = to, epoch.Add(to) }

func (w *world) after(d time.Duration, do func()) {
	if d == 0 {
		w.ready = append(w.ready, do)
		return
	}
	w.scheduled++
	w.events.push(event{w.clock + d, w.scheduled, do})
}

func (w *world) every(d time.Duration, do func()) {
	var tick func()
	tick = func() {
		do()
		w.after(d, tick)
	}
	w.after(d, tick)
}

// runUntil runs events in order of time, and those of one moment in the order
// in which they were scheduled.
func (w *world) runUntil(end time.Duration) {
	for {
		if w.events[0].at > w.clock {
			for i := 0; i < len(w.ready); i++ { //nolint:intrange // the list grows during the loop
				w.ready[i]()
			}
			w.ready = w.ready[:0]
		}
		if w.events[0].at >= end {
			w.setClock(end)
			return
		}
		next := w.events.pop()
		w.setClock(next.at)
		next.do()
	}
}

// use runs do once s has done a part of one request's work.
func (w *world) use(s *server, part float64, do func()) {
	s.freeAt = max(s.freeAt, w.clock) + time.Duration(part*float64(s.cost))
	w.after(s.freeAt-w.clock, do)
}

// flow is a stream of like requests. Ingest counts from 1, and 0 is any.
type flow struct {
	class  Class
	tenant string
	ingest int
}

// setRate makes a flow's arrivals a Poisson process from now on.
func (w *world) setRate(f flow, perSecond float64) {
	if w.flows[f] == nil {
		w.flows[f] = new(int)
	}
	changes := w.flows[f]
	*changes++
	mine := *changes
	var arrival func()
	schedule := func() { w.after(seconds(w.rand.ExpFloat64()/perSecond), arrival) }
	arrival = func() {
		if *changes == mine {
			w.arrive(f)
			schedule()
		}
	}
	if perSecond > 0 {
		schedule()
	}
}

type request struct {
	flow
	country string
	awaited bool
	arrived time.Duration
	ticket  Ticket // 0 if refused

	unsettled, unfinished, answers int // of its calls
	allStarted                     time.Duration
	decided                        bool
	whole                          bool // every provider is in the verdict
	turnedAway                     bool // a bulkhead refused or evicted one of its calls
	providerWait                   time.Duration
	latency                        time.Duration // 0 until it is answered
}

type ingest struct {
	gate    *Gate
	buckets Buckets
	free    map[*fuser]int
	deaf    bool // to its peers
}

func (w *world) country() string {
	if w.rand.IntN(5) == 0 {
		return "NG"
	}
	return "GB"
}

func (w *world) arrive(f flow) {
	r := &request{flow: f, arrived: w.clock, awaited: w.rand.Float64() >= w.async, country: w.country()}
	if r.ingest == 0 {
		r.ingest = 1 + w.rand.IntN(len(w.ingests))
	}
	w.requests = append(w.requests, r)
	if w.intake.cost == 0 {
		w.admit(r)
		return
	}
	w.atIntake = append(w.atIntake, r)
	if len(w.atIntake) == 1 {
		w.use(&w.intake, 1, w.nextAtIntake)
	}
}

const admissionCost = 12

func (w *world) nextAtIntake() {
	r := w.atIntake[0]
	if w.admit(r); r.ticket != 0 {
		w.use(&w.intake, admissionCost, func() {})
	}
	if w.atIntake = w.atIntake[1:]; len(w.atIntake) > 0 {
		w.use(&w.intake, 1, w.nextAtIntake)
	}
}

func (w *world) admit(r *request) {
	in := w.ingests[r.ingest-1]
	bucket := Bucket{Tenant: r.tenant, Rate: w.limits[r.tenant], Burst: w.limits[r.tenant]}
	if bucket.Rate > 0 && in.buckets.Wait(w.now(), bucket) > 0 {
		return
	}
	if r.ticket, _ = in.gate.Admit(w.now(), Request{Class: r.class, Tenant: r.tenant, Awaited: r.awaited, Queued: w.clock - r.arrived}); r.ticket == 0 {
		return
	}
	if bucket.Rate > 0 {
		in.buckets.Take(w.now(), bucket)
	}
	fuser := w.fusers[w.rand.IntN(len(w.fusers))]
	w.use(&w.cpu, 0.3, func() { w.after(w.transit, func() { w.take(fuser, r) }) })
}

func (w *world) gossip(from *ingest) {
	spent, sent := from.buckets.Tell(), w.now()
	for _, to := range w.ingests {
		if to != from && !to.deaf && len(spent) > 0 {
			w.after(hop, func() { to.buckets.Hear(w.now(), sent, spent) })
		}
	}
}

type fuser struct {
	bulkheads [providerCount]*Bulkhead
	armed     [providerCount]time.Time
	started   map[*ingest][]Ticket
	reported  time.Duration
	reportDue bool
}

// call is a request's or a backlog's call to provider p.
type call struct {
	Call
	request *request
	backlog *backlog
	fuser   *fuser
	p       int
	ended   bool
}

func (w *world) take(f *fuser, r *request) {
	r.unsettled, r.unfinished = providerCount, providerCount
	calls := new([providerCount]call)
	for p, bulkhead := range f.bulkheads {
		c := &calls[p]
		c.request, c.fuser, c.p = r, f, p
		c.Call = Call{Key: r.country, Urgent: r.class == P0, Arrived: epoch.Add(r.arrived)}
		c.Tell = func(fate Fate) { w.after(0, func() { w.tell(c, fate) }) }
		bulkhead.Enter(w.now(), &c.Call)
		w.arm(f, p)
	}
}

func (w *world) arm(f *fuser, p int) {
	due := f.bulkheads[p].Due()
	if due.IsZero() || due.Equal(f.armed[p]) {
		return
	}
	f.armed[p] = due
	w.after(due.Sub(w.now()), func() {
		f.bulkheads[p].Step(w.now())
		w.arm(f, p)
	})
}

func (w *world) tell(c *call, fate Fate) {
	r := c.request
	if fate != Evicted {
		if r.unsettled--; r.unsettled == 0 {
			r.allStarted = w.clock
			in := w.ingests[r.ingest-1]
			c.fuser.started[in] = append(c.fuser.started[in], r.ticket)
			w.report(c.fuser)
		}
	}
	if fate == Seated {
		w.dial(c)
	} else {
		r.turnedAway = true
		w.end(c, false)
	}
}

func (w *world) end(c *call, answered bool) {
	if c.ended {
		return
	}
	c.ended = true
	c.fuser.bulkheads[c.p].Leave(w.now(), &c.Call, answered)
	w.arm(c.fuser, c.p)
	if c.backlog != nil {
		w.endBackground(c.backlog, answered)
		return
	}
	r := c.request
	if answered {
		r.answers++
	}
	if r.unfinished--; r.unfinished == 0 {
		w.decide(r)
	} else if answered && r.answers == providerCount-1 {
		w.after(grace, func() { w.decide(r) })
	}
}

func (w *world) decide(r *request) {
	if r.decided {
		return
	}
	r.decided, r.whole = true, r.answers == providerCount
	if r.unsettled == 0 {
		r.providerWait = w.clock - r.allStarted
	}
	answer := func() {
		r.latency = w.clock - r.arrived
		if gate := w.ingests[r.ingest-1].gate; r.awaited {
			gate.Finish(w.now(), r.ticket, r.latency, r.providerWait)
			gate.Leave(w.now(), r.ticket)
		}
	}
	w.use(&w.cpu, 0.7, func() { w.use(&w.disk, 1, func() { w.after(w.transit, answer) }) })
}

// report sends a fuser's report as soon as the gap since its last allows.
func (w *world) report(f *fuser) {
	if f.reportDue {
		return
	}
	f.reportDue = true
	w.after(max(0, f.reported+reportGap-w.clock), func() {
		f.reportDue, f.reported = false, w.clock
		free := math.MaxInt
		for p, bulkhead := range f.bulkheads {
			its, _, seats := bulkhead.Load(w.now())
			free, w.fewestSeats = min(free, its), min(w.fewestSeats, seats)
			w.arm(f, p)
		}
		for _, in := range w.ingests {
			started := f.started[in]
			f.started[in] = nil
			if w.rand.Float64() < w.lostReports {
				continue
			}
			w.after(hop, func() {
				w.hearSeats(in, f, free)
				for _, ticket := range started {
					in.gate.Started(w.now(), ticket)
				}
			})
		}
	})
}

func (w *world) hearSeats(in *ingest, f *fuser, free int) {
	in.free[f] = free
	part := 0
	for _, seats := range in.free {
		part += seats
	}
	part /= len(w.ingests)
	in.gate.Seats(w.now(), [Classes]int{part, part, part, part}, false)
}

type provider struct {
	latency     time.Duration // the median
	slowShare   float64
	slowLatency time.Duration
	hang        string // a country, "background" or "all"

	workers int // 0: no queue inside
	working int
	queue   []*call
}

func (w *world) dial(c *call) {
	if c.p == 0 {
		w.starts = append(w.starts, start{w.clock, c.Work})
	}
	p := &w.providers[c.p]
	if p.hang == "all" || p.hang == c.Key || p.hang == "background" && c.Work != Live {
		w.after(callTimeout, func() { w.end(c, false) })
		return
	}
	if p.workers == 0 && len(p.queue) == 0 {
		w.serve(p, c)
		return
	}
	p.queue = append(p.queue, c)
	w.work(p)
}

func (w *world) work(p *provider) {
	for len(p.queue) > 0 && (p.workers == 0 || p.working < p.workers) {
		c := p.queue[0]
		p.queue = p.queue[1:]
		w.serve(p, c)
	}
}

func (w *world) serve(p *provider, c *call) {
	if c.ended {
		return
	}
	takes := time.Duration(float64(p.latency) * math.Exp(w.sigma*w.rand.NormFloat64()))
	if w.rand.Float64() < p.slowShare {
		takes = p.slowLatency
	}
	p.working++
	w.after(takes, func() {
		p.working--
		w.end(c, true)
		w.work(p)
	})
}

package lanes

import (
	"math/rand/v2"
	"time"
)

// This file simulates a fleet on a clock of its own: callers, ingests, fusers
// and providers, joined as the service joins them, around the real buckets, gates
// and bulkheads.

const (
	deadline  = 2 * time.Second
	reportGap = 3 * time.Millisecond
	lookEvery = 20 * time.Millisecond
	gossipGap = 20 * time.Millisecond
	hop       = 500 * time.Microsecond // a plain message
)

var (
	defaultWeights = [Classes]int{P1: 16, P2: 3, P3: 1}
	defaultMix     = [Classes]float64{0.005, 0.12, 0.375, 0.5}
)

// server is a resource that does one thing at a time, in order.
type server struct {
	cost   time.Duration // for each request
	freeAt time.Duration
}

type world struct {
	clock
	carriers carriers
	rand     *rand.Rand

	ingests   []*ingest
	fusers    []*fuser
	providers [providerCount]provider
	flows     map[flow]*int // each counts its changes of rate
	limits    map[string]float64
	requests  []*request
	atIntake  []*request
	taken     int

	liveOnly    bool // ignores backlogs, to show what they change
	backlogs    []*backlog
	fewestSeats int // that any bulkhead has offered

	transit     time.Duration // storing a request, or a verdict
	cpu, disk   server        // the CPU is used throughout, the disk for verdicts
	intake      server        // looks at each arrival, and loses admissionCost times as long to each admission
	sigma       float64       // of the providers' lognormal latency
	lostReports float64
	async       float64 // the share of requests that nobody waits for
	operator    bool    // NG's numbers need the operator too
}

func newWorld(carriers carriers, ingests, fusers int, off rule, seed uint64) *world {
	w := &world{
		clock:    clock{time: epoch},
		carriers: carriers,
		rand:     rand.New(rand.NewPCG(1, seed)),
		flows:    map[flow]*int{},
		limits:   map[string]float64{},
		transit:  time.Millisecond,
		sigma:    carriers.sigma,
	}
	for p := range w.providers {
		w.providers[p].latency = carriers.medians[p]
	}
	for i := range ingests {
		in := &ingest{gate: NewGate(epoch, tunedSLO, defaultWeights), heard: make([]room, fusers)}
		in.gate.rules.off, in.buckets.rules.off = off, off
		w.ingests = append(w.ingests, in)
		w.every(gossipGap+time.Duration(i)*time.Millisecond, func() { w.gossip(in) })
	}
	for i := range fusers {
		f := &fuser{index: i, started: map[*ingest][]Ticket{}}
		for p := range f.bulkheads {
			f.bulkheads[p] = NewBulkhead(carriers.seats, tunedSLO)
			f.bulkheads[p].rules.off = off
		}
		w.fusers = append(w.fusers, f)
		w.every(lookEvery, func() { w.report(f) })
	}
	for p := range providerCount {
		w.setSeats(p, carriers.seats)
	}
	return w
}

func (w *world) setSeats(p, seats int) {
	w.fewestSeats = seats
	for _, f := range w.fusers {
		f.bulkheads[p].Configure(seats, tunedSLO)
		for _, in := range w.ingests {
			w.hearRoom(in, f, w.roomOf(f))
		}
	}
}

// use runs do once s has done a part of one request's work.
func (w *world) use(s *server, part float64, do func()) {
	s.freeAt = max(s.freeAt, w.elapsed) + time.Duration(part*float64(s.cost))
	w.after(s.freeAt-w.elapsed, do)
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

	calls                          []call
	unsettled, unfinished, answers int // of its calls
	allStarted                     time.Duration
	decided                        bool
	whole                          bool // every provider is in the verdict
	outlasted                      bool // a provider took longer than the deadline, so no limiter could have made it whole
	turnedAway                     bool // a bulkhead refused or evicted one of its calls
	providerWait                   time.Duration
	latency                        time.Duration // 0 until it is answered
}

type ingest struct {
	gate    *Gate
	buckets Buckets
	heard   []room // by fuser
	deaf    bool   // to its peers
}

// asked is how many of the providers a request asks, from the first.
func (w *world) asked(r *request) int {
	if w.operator && r.country == "NG" {
		return providerCount
	}
	return operator
}

func (w *world) arrive(f flow) {
	r := &request{flow: f, arrived: w.elapsed, awaited: w.rand.Float64() >= w.async, country: w.country()}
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
	asked := Request{Class: r.class, Tenant: r.tenant, Awaited: r.awaited, Queued: w.elapsed - r.arrived}
	if r.ticket, _ = in.gate.AdmitTo(w.now(), asked, resourceNames[:2*w.asked(r)]); r.ticket == 0 {
		return
	}
	if bucket.Rate > 0 {
		in.buckets.Take(w.now(), bucket)
	}
	w.taken++
	fuser := w.fusers[w.taken%len(w.fusers)] // JetStream serves their pulls in turn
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
	index     int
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
	r.calls = make([]call, w.asked(r))
	r.unsettled, r.unfinished = len(r.calls), len(r.calls)
	w.after(max(deadline/2, r.arrived+deadline-w.elapsed), func() { w.decide(r) })
	for p := range r.calls {
		c := &r.calls[p]
		c.request, c.fuser, c.p = r, f, p
		c.Call = Call{Key: r.country, Urgent: r.class == P0, Arrived: epoch.Add(r.arrived)}
		c.Tell = func(fate Fate) { w.after(0, func() { w.tell(c, fate) }) }
		if w.elapsed < w.providers[p].pausedUntil {
			c.Tell(Refused)
			continue
		}
		f.bulkheads[p].Enter(w.now(), &c.Call)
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

// settle notes that a call waits no more.
func (w *world) settle(c *call) {
	r := c.request
	if r.unsettled--; r.unsettled == 0 {
		r.allStarted = w.elapsed
		in := w.ingests[r.ingest-1]
		c.fuser.started[in] = append(c.fuser.started[in], r.ticket)
		w.report(c.fuser)
	}
}

func (w *world) tell(c *call, fate Fate) {
	r := c.request
	if fate != Evicted {
		w.settle(c)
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
	}
}

func (w *world) decide(r *request) {
	if r.decided {
		return
	}
	r.decided, r.whole = true, r.answers == len(r.calls)
	for i := range r.calls {
		if c := &r.calls[i]; c.state == queued {
			r.turnedAway = true
			w.settle(c)
			w.end(c, false)
		}
	}
	if r.unsettled == 0 {
		r.providerWait = w.elapsed - r.allStarted
	}
	answer := func() {
		r.latency = w.elapsed - r.arrived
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
	w.after(max(0, f.reported+reportGap-w.elapsed), func() {
		f.reportDue, f.reported = false, w.elapsed
		room := w.roomOf(f)
		for _, in := range w.ingests {
			started := f.started[in]
			f.started[in] = nil
			if w.rand.Float64() < w.lostReports {
				continue
			}
			w.after(hop, func() {
				w.hearRoom(in, f, room)
				for _, ticket := range started {
					in.gate.Started(w.now(), ticket)
				}
			})
		}
		for p, bulkhead := range f.bulkheads {
			if usage := bulkhead.Tell(""); len(w.fusers) > 1 {
				w.after(hop, func() { w.hearUsage(f, p, usage) })
			}
		}
	})
}

func (w *world) hearUsage(from *fuser, p int, usage QuotaUse) {
	for _, to := range w.fusers {
		if to != from {
			to.bulkheads[p].Hear(w.now(), "", usage)
		}
	}
}

// room is what a fuser could start at once, by the index of the resource's name.
type room [2 * providerCount]struct {
	free      int
	perSecond float64
	crowded   bool
}

const unlimited = 1 << 30

var resourceNames = []string{"seats 0", "quota 0", "seats 1", "quota 1", "seats 2", "quota 2", "seats 3", "quota 3"}

func (w *world) roomOf(f *fuser) (r room) {
	for p, bulkhead := range f.bulkheads {
		free, _, seats := bulkhead.Load(w.now())
		w.fewestSeats = min(w.fewestSeats, seats)
		r[2*p].free, r[2*p].perSecond, r[2*p+1].free = free, bulkhead.Capacity(), unlimited
		r[2*p].crowded = bulkhead.Crowded(w.now())
		if quota := bulkhead.Quota(w.now(), ""); quota.Rate > 0 {
			r[2*p+1].free, r[2*p+1].perSecond = quota.Free, quota.Rate
		}
		w.arm(f, p)
	}
	return r
}

// hearRoom counts the seats of the fullest fuser for each, since they get orders
// in turn. A quota is the whole fleet's already.
func (w *world) hearRoom(in *ingest, f *fuser, r room) {
	in.heard[f.index] = r
	for i, name := range resourceNames {
		free, perSecond := r[i].free, r[i].perSecond
		for other, heard := range in.heard {
			if i%2 == 0 && other != f.index {
				free, perSecond = min(free, heard[i].free), perSecond+heard[i].perSecond
			}
		}
		if i%2 == 0 {
			free *= len(w.fusers)
		}
		free = (free + len(w.ingests) - 1) / len(w.ingests)
		in.gate.SetRoom(w.now(), name, Room{Free: [...]int{free, free, free, free}, PerSecond: perSecond / float64(len(w.ingests)), Crowded: r[i].crowded, Accumulates: i%2 == 1})
	}
}

//go:build linux && fleet

package fleettest

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

var (
	length = flag.String("faults", "", "run the fault suite: short, long or mixed")
	seed   = flag.Uint64("seed", 1, "picks the order of the faults, and their victims")
	seeds  = flag.Uint64("seeds", 1, "run so many seeds from -seed on, each with its own fleet, and -parallel of them at once")
	only   = flag.String("only", "", "run only the faults whose names match this regular expression")
)

// The lengths of a run. A short one has fast carriers and quick breakers, and the
// others have slow carriers and the shipped defaults.
const (
	short = "short" // a few faults
	long  = "long"  // every fault with every victim
	mixed = "mixed" // mixedFaults kinds of fault, each with one victim
)

// The aims for recovery.
const (
	roleAim = 5 * time.Second
	nodeAim = 10 * time.Second
	diskAim = 30 * time.Second
)

// trial is one fleet's run of the fault suite.
type trial struct {
	*fleet
	t        *testing.T
	random   *rand.Rand
	load     *load
	receiver *receiver
	follower *follower
	prober   *prober
	states   breakerStates
	// flapped is set once a breaker at the defaults has opened, and probes have closed it.
	flapped atomic.Bool
	// upgraded is when the last fuser of a release stopped, if there was one.
	upgraded time.Time
	// planted are the latest requests that were allowed and then denied.
	planted []streams.Request
	// plantings counts the groups of requests that faults have made.
	plantings int
	results   []result
}

type fault struct {
	name string
	aim  time.Duration
	// strike causes the fault, and returns what heals it.
	strike func() (heal func())
	// verify, if set, runs once the service has recovered.
	verify func()

	// These two come from the plan.
	kind  string
	stage stage
}

func TestFaults(t *testing.T) {
	switch *length {
	case "":
		t.Skip("it takes minutes; run it with -faults=short, long or mixed")
	case short:
	case long, mixed:
		// A healthy request now takes up to its deadline of 2 s, and fleets share the machine.
		setDefault("trouble", "3s")
		setDefault("rate", "6")
	default:
		t.Fatal("-faults is short, long or mixed")
	}
	var all summary
	if *seeds > 1 {
		t.Cleanup(func() { t.Log(all.String()) })
	}
	for n := range *seeds {
		t.Run(fmt.Sprint("seed=", *seed+n), func(t *testing.T) {
			t.Parallel()
			tr := &trial{t: t, random: rand.New(rand.NewPCG(*seed+n, 0)), receiver: newReceiver(t)}
			t.Cleanup(func() {
				t.Logf("time to recover:\n%s", table(tr.results))
				all.add(tr.results, t.Failed())
			})
			tr.run()
		})
	}
}

// setDefault sets a flag unless the command line did.
func setDefault(name, value string) {
	flag.Visit(func(f *flag.Flag) {
		if f.Name == name {
			value = f.Value.String()
		}
	})
	_ = flag.Set(name, value) // both values are well formed
}

func slowCarriers() bool { return *length == long || *length == mixed }

func (tr *trial) run() {
	t := tr.t
	tr.fleet = newFleet(t, tr.receiver.url)
	tr.fusers[2].args = append(tr.fusers[2].args, "--lanes", "p0")
	plan, starting := tr.plan(), tr.members()
	if len(plan) > 0 && plan[0].stage == upgrading {
		starting = tr.installRelease()
	}
	tr.start(shuffled(tr.random, starting))
	writeFile(t, tr.path("checkpoint"), tr.cli("audit", "checkpoint"))

	numbers, stopFlapping := tr.startCarriers()
	tr.load = newLoad(t, tenant, tenantKey, urls("http://", tr.ingests, publicPort), tr.natsURL(), numbers)
	tr.load.start()
	tr.follower = readStream(t, tr.observer, tenant)
	if tr.source == testbed.WorkingTree {
		tr.follower.readFeed(t, tr.load.clients[clientOverHTTP])
	}
	tr.load.recovery(t, time.Now())
	tr.prober = startProber(t, tr.load)
	for ; len(plan) > 0 && plan[0].stage != losing; plan = plan[1:] {
		tr.suffer(plan[0])
	}
	stopFlapping()
	tr.checkBuckets()
	tr.awaitBreakersClosed()
	tr.load.stop()
	tr.prober.stop()

	t.Run("verdicts", func(t *testing.T) { checkVerdicts(t, tr.follower, tr.load) })
	t.Run("swaps", tr.checkSwaps)
	t.Run("webhooks", tr.checkDeliveries)
	t.Run("look-ups", tr.prober.check)
	t.Run("audit log", tr.checkAuditLog)
	t.Run("probe leases", tr.checkLeases)

	// What is left destroys data that the ledger would miss, so it has checks of its own.
	tr.follower.stop()
	if len(plan) > 0 {
		tr.load.start()
	}
	for _, f := range plan {
		tr.suffer(f)
	}
	t.Run("logs", tr.checkLogs)
	awaitReady(t, tr.members()...)
}

// suffer leaves a fault in place until the service has recovered in spite of
// it. One that it cannot work through has no heal: it is over when strike
// returns, and recovery is timed from then.
func (tr *trial) suffer(f fault) {
	tr.t.Logf("%s %s", time.Now().Format("15:04:05.000"), f.name)
	r := result{fault: f}
	from, before := time.Now(), tr.prober.tally()
	if heal := f.strike(); heal != nil {
		r.during = new(tr.load.recovery(tr.t, from))
		heal()
	}
	from = time.Now()
	for _, node := range tr.nodes {
		// A leader that was cut off undoes its unconfirmed writes one at a time, about 2 s apart.
		awaitFor(tr.t, 4*patience, node.name+" to catch up", node.ready)
	}
	awaitReady(tr.t, tr.members()...)
	r.allReady = time.Since(from)
	r.after = tr.load.recovery(tr.t, from)
	if f.verify != nil {
		f.verify()
	}
	now := tr.prober.tally()
	r.asked, r.refused, r.loadAverage = now.asked-before.asked, now.refused-before.refused, loadAverage()
	tr.results = append(tr.results, r)
}

// checkBuckets sends a tenant's traffic to both ingests at five times its rate.
func (tr *trial) checkBuckets() {
	const lasting = 3 * time.Second
	var (
		sending  sync.WaitGroup
		mu       sync.Mutex
		statuses = map[int]int{}
	)
	start, tick := time.Now(), time.Tick(time.Second/(5*limitedRate))
	for n := 0; time.Since(start) < lasting; n++ {
		<-tick
		sending.Go(func() {
			e := entry{way: onceAsync}
			e.request.Phone = healthyNumber
			e = tr.load.sendOnce(e, limitedKey, tr.load.urls[n%len(tr.load.urls)])
			mu.Lock()
			defer mu.Unlock()
			statuses[e.status]++
		})
	}
	sending.Wait()
	// A bucket in each ingest would admit twice the allowance.
	allowance := limitedRate * (1 + time.Since(start).Seconds())
	admitted := float64(statuses[http.StatusAccepted])
	tr.t.Logf("a tenant allowed %.0f requests was admitted %.0f times by two ingests", allowance, admitted)
	if admitted > 1.2*allowance || admitted < 0.6*allowance || len(statuses) != 2 || statuses[http.StatusTooManyRequests] == 0 {
		tr.t.Errorf("the tenant's bucket did not hold: statuses %v, with an allowance of %.0f", statuses, allowance)
	}
}

// failures describes the requests since then that are wrong, or is nil if none is.
func (l *load) failures(since time.Time, wrong func(entry) bool) error {
	entries := slices.DeleteFunc(l.since(since), func(e entry) bool { return !wrong(e) })
	if len(entries) == 0 {
		return nil
	}
	faults := []error{fmt.Errorf("%d requests, among them", len(entries))}
	for _, e := range entries[:min(len(entries), 5)] {
		faults = append(faults, errors.Join(fmt.Errorf("%s, sent at %s: status %d after %v",
			e.request.ID, e.started.Format("15:04:05.000"), e.status, e.ended.Sub(e.started)), e.err))
	}
	return errors.Join(faults...)
}

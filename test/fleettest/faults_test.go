//go:build linux && fleet

package fleettest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/sim"
)

var (
	length = flag.String("faults", "", "run the fault suite: short or long")
	seed   = flag.Uint64("seed", 1, "picks the order of the faults, and their victims")
	only   = flag.String("only", "", "run only the faults whose names hold this text")
)

// The aims for recovery.
const (
	roleAim = 5 * time.Second
	nodeAim = 10 * time.Second
)

// trial is one run of the fault suite.
type trial struct {
	*fleet
	t        *testing.T
	random   *rand.Rand
	load     *load
	receiver receiver
	follower *follower
	prober   *prober
	states   breakerStates
	results  *tabwriter.Writer
}

type fault struct {
	name string
	aim  time.Duration
	// strike causes the fault, and returns what heals it.
	strike func() (heal func())
}

func TestFaults(t *testing.T) {
	if *length == "" {
		t.Skip("it takes minutes; run it with -faults=short or -faults=long")
	}
	var results strings.Builder
	tr := &trial{t: t, random: rand.New(rand.NewPCG(*seed, 0)), results: tabwriter.NewWriter(&results, 0, 0, 2, ' ', 0)}
	fmt.Fprintln(tr.results, "fault\ttrouble lasted\tlongest wait\ttrouble on healing\tall ready after\tlook-ups refused\taim")
	defer func() {
		tr.results.Flush()
		t.Logf("time to recover, with -seed=%d:\n%s", *seed, &results)
	}()

	webhook := httptest.NewServer(&tr.receiver)
	t.Cleanup(webhook.Close)
	tr.fleet = newFleet(t, webhook.URL)
	tr.fusers[2].args = append(tr.fusers[2].args, "--lanes", "p0")
	tr.start(shuffled(tr.random, tr.members()))
	writeFile(t, tr.path("checkpoint"), tr.cli("audit", "checkpoint"))

	stopFlapping := tr.flap()
	tr.load = startLoad(t, tenant, tenantKey, urls("http://", tr.ingests, publicPort), tr.natsURL())
	tr.follower = startFollower(t, tr.observer, tenant, tr.load.clients[clientOverHTTP])
	tr.load.recovery(t, time.Now())
	tr.prober = startProber(t, tr.load)
	for _, f := range tr.plan() {
		if strings.Contains(f.name, *only) {
			tr.suffer(f)
		}
	}
	tr.checkBuckets()
	stopFlapping()
	tr.awaitBreakersClosed()
	tr.load.stop()
	tr.prober.stop()

	t.Run("verdicts", func(t *testing.T) { tr.checkDeliveries(t, checkVerdicts(t, tr.follower, tr.load)) })
	t.Run("look-ups", tr.prober.check)
	t.Run("audit log", tr.checkAuditLog)
	t.Run("probe leases", tr.checkLeases)
	t.Run("logs", tr.checkLogs)
	awaitReady(t, tr.members()...)
}

func shuffled[T any](random *rand.Rand, items []T) []T {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

// plan has every fault with every victim in a long run. In a short one the seed
// picks one fault for a node, and one for each role but the archivist.
//
// The archivists are lost last. By then the stream has been trimmed, and afterwards
// the archive that was thrown away holds the trim back until it is given up for dead.
func (tr *trial) plan() []fault {
	streams := []string{bus.StreamLanes, bus.StreamVerdicts, bus.StreamOutcomes, bus.StreamRecords}
	faults := []fault{tr.rollingRestart(), tr.secondAuditor()}
	switch *length {
	case "short":
		for _, role := range [][]*process{tr.ingests, tr.fusers, {tr.auditor}} {
			faults = append(faults, pick(tr.random, tr.kill, tr.pause)(pick(tr.random, role...)))
		}
		faults = append(faults, pick(tr.random, tr.killLeader, tr.cutLeader)(pick(tr.random, streams[:2]...)),
			tr.stopNATS(2*time.Second), tr.cutFuser(pick(tr.random, tr.fusers[:2]...), pick(tr.random, linkSilent, linkResetting)))
	case "long":
		for _, p := range tr.roles() {
			for _, f := range []fault{tr.kill(p), tr.pause(p)} {
				if slices.Contains(tr.archivists, p) {
					f = tr.withHistoryServed(f)
				}
				faults = append(faults, f)
			}
		}
		for _, stream := range streams {
			faults = append(faults, tr.killLeader(stream), tr.cutLeader(stream), tr.pauseLeader(stream))
		}
		for _, p := range tr.fusers {
			faults = append(faults, tr.cutFuser(p, linkSilent), tr.cutFuser(p, linkResetting))
		}
		faults = append(faults, tr.stopNATS(150*time.Second), tr.rollingNATSRestart(), tr.freezeFuser(pick(tr.random, tr.fusers[:2]...)))
	default:
		tr.t.Fatal("-faults is short or long")
	}
	return append(shuffled(tr.random, faults), tr.loseArchivists())
}

// suffer leaves a fault in place until the service has recovered in spite of
// it. One that it cannot work through has no heal: it is over when strike
// returns, and recovery is timed from then.
func (tr *trial) suffer(f fault) {
	tr.t.Logf("%s %s", time.Now().Format("15:04:05.000"), f.name)
	var during outage
	from, before := time.Now(), tr.prober.tally()
	heal := f.strike()
	if heal != nil {
		during = tr.load.recovery(tr.t, from)
		heal()
	}
	from = time.Now()
	awaitReady(tr.t, tr.members()...)
	whole := time.Since(from)
	after := tr.load.recovery(tr.t, from)

	cells, worst := "-\t-", after.lasted
	if heal != nil {
		cells, worst = seconds(during.lasted)+"\t"+seconds(during.longestWait), max(during.lasted, during.longestWait, after.lasted)
	}
	aim := f.aim.String()
	if worst > f.aim {
		aim += " MISSED"
	}
	now := tr.prober.tally()
	fmt.Fprintf(tr.results, "%s\t%s\t%s\t%s\t%d of %d\t%s\n",
		f.name, cells, seconds(after.lasted), seconds(whole), now.refused-before.refused, now.asked-before.asked, aim)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

// flap keeps one breaker opening, probing and closing until it is stopped.
func (tr *trial) flap() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		const latency = 30 * time.Millisecond // so that rival claims find a lease live
		for ctx.Err() == nil {
			tr.sim.Set(sim.HLR, flappingCountry, sim.Behaviour{Latency: latency, ErrorShare: 1})
			bus.Pause(ctx, 4*time.Second)
			tr.sim.Set(sim.HLR, flappingCountry, sim.Behaviour{Latency: latency})
			bus.Pause(ctx, 2*time.Second)
		}
	})
	stop = func() { cancel(); running.Wait() }
	tr.t.Cleanup(stop)
	return stop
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

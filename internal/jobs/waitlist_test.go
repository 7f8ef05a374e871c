package jobs

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// simulation is an index on a simulated clock. Each run takes 10 ms and finishes its job.
type simulation struct {
	*index
	revision uint64

	guard sync.Mutex
	gates map[string]Gate
	ran   []string
}

const runTakes = 10 * time.Millisecond

func newSimulation(t *testing.T) *simulation {
	s := &simulation{index: &index{seats: 1, queues: map[string]*queue{}}, gates: map[string]Gate{}}
	s.run = func(_ context.Context, seat *seat) runResult {
		s.guard.Lock()
		s.ran = append(s.ran, seat.key)
		s.guard.Unlock()
		time.Sleep(runTakes)
		return runResult{position{revision: seat.seen.revision + 1, gone: true}, true}
	}
	s.start(t.Context())
	t.Cleanup(s.stop)
	go s.watchGates(t.Context(), func(name string) Gate {
		s.guard.Lock()
		defer s.guard.Unlock()
		return s.gates[name]
	})
	return s
}

func (s *simulation) write(j Job) {
	s.revision++
	j.Revision = s.revision
	s.note(address{key: j.Key}, j.position(), nil)
}

func (s *simulation) set(name string, gate Gate) {
	s.guard.Lock()
	defer s.guard.Unlock()
	s.gates[name] = gate
}

// after lets time pass, and returns the jobs that started in it.
func (s *simulation) after(d time.Duration) (ran []string) {
	time.Sleep(d)
	synctest.Wait()
	s.guard.Lock()
	defer s.guard.Unlock()
	ran, s.ran = s.ran, nil
	return ran
}

func wantRuns(t *testing.T, when string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: ran %v, want %v", when, got, want)
	}
}

func TestOwnersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, due := newSimulation(t), time.Now().Add(time.Second)
		for i, key := range []string{"a1", "a2", "a3", "a4", "a5", "b1", "b2"} {
			s.write(Job{Key: key, Owner: key[:1], Due: due.Add(time.Duration(i) * time.Millisecond)})
		}
		s.write(Job{Key: "c1", Owner: "c", Due: inAWeek()})
		wantRuns(t, "two owners", s.after(time.Second+4*runTakes+time.Millisecond), "a1", "a2", "b1", "a3", "b2")
		s.write(Job{Key: "d1", Owner: "d", Due: time.Now()})
		wantRuns(t, "a newcomer", s.after(time.Second), "a4", "d1", "a5")
	})
}

func TestGatesLetJobsRunEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t)
		s.write(Job{Key: "due", Due: time.Now().Add(time.Minute), WaitsFor: []string{"x"}})
		s.write(Job{Key: "1", Owner: "a", Due: inAWeek().Add(time.Hour), WaitsFor: []string{"x"}})
		s.write(Job{Key: "2", Owner: "b", Due: inAWeek(), WaitsFor: []string{"y", "x"}})
		s.write(Job{Key: "3", Owner: "a", Due: inAWeek(), WaitsFor: []string{"x"}})
		s.write(Job{Key: "4", Owner: "a", Due: inAWeek(), WaitsFor: []string{"x"}})
		s.write(Job{Key: "other", Due: inAWeek(), WaitsFor: []string{"y"}})
		s.write(Job{Key: "leased", Due: inAWeek(), WaitsFor: []string{"z"}, lease: leaseState{holder: "rival"}})
		s.set("z", GateOpen)
		wantRuns(t, "within a lease", s.after(leaseTiming.Length-time.Millisecond))
		wantRuns(t, "shut", s.after(time.Minute+askGatesEvery/2), "leased", "due")

		s.set("x", GateAjar)
		wantRuns(t, "ajar", s.after(askGatesEvery), "1")
		wantRuns(t, "still ajar", s.after(askGatesEvery), "2")
		s.set("x", GateOpen)
		wantRuns(t, "open", s.after(askGatesEvery), "3", "4")
	})
}

func TestAGateThatShutsStopsTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t)
		for i := range 1000 {
			s.write(Job{Key: strconv.Itoa(i), Due: inAWeek(), WaitsFor: []string{"x"}})
		}
		s.set("x", GateOpen)
		s.after(askGatesEvery + runTakes/2)
		s.write(Job{Key: "new", Due: time.Now()})
		wantRuns(t, "the same owner's new job", s.after(3*runTakes), "1", "new", "2")
		s.set("x", GateShut)
		s.after(askGatesEvery)
		wantRuns(t, "shut again", s.after(time.Minute))
	})
}

func TestAJobThatWaitsForAnOpenGateRunsOnceARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t)
		finish := s.run
		s.run = func(ctx context.Context, seat *seat) runResult {
			finish(ctx, seat)
			s.write(Job{Key: seat.key, Due: inAWeek(), WaitsFor: []string{"x"}})
			return runResult{}
		}
		s.set("x", GateOpen)
		for _, key := range []string{"1", "2"} {
			s.write(Job{Key: key, Due: inAWeek(), WaitsFor: []string{"x"}})
		}
		wantRuns(t, "two rounds", s.after(askGatesEvery*5/2), "1", "2", "1", "2")
	})
}

// BenchmarkWaitingJobs times one look at the gates, over the jobs of a long outage.
func BenchmarkWaitingJobs(b *testing.B) {
	const jobs, owners, gates = 500_000, 10, 40
	heapInUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	x, before := &index{queues: map[string]*queue{}}, heapInUse()
	for i := range jobs {
		j := Job{Revision: uint64(i + 1), Due: inAWeek(), Owner: strconv.Itoa(i / gates % owners), WaitsFor: []string{strconv.Itoa(i % gates)}}
		x.note(address{key: bus.Hash(strconv.Itoa(i))}, j.position(), nil)
	}
	size := heapInUse() - before
	for b.Loop() {
		x.applyGates(x.awaitedGates())
	}
	b.ReportMetric(size/jobs, "B/job")
}

package health_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
)

func snapshot(t testing.TB, m *health.Machine) []byte {
	t.Helper()
	data, err := json.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func restored(t testing.TB, m *health.Machine) *health.Machine {
	t.Helper()
	next := &health.Machine{}
	if err := json.Unmarshal(snapshot(t, m), next); err != nil {
		t.Fatal(err)
	}
	return next
}

// step is one entry of a random stream.
type step struct {
	at      time.Time
	claim   *health.Claim
	outcome *health.Outcome
	command *health.Command
	rules   *health.Rules
}

type happened struct {
	granted     bool
	probes      []health.Probe
	transitions []health.Transition
}

func (s step) apply(m *health.Machine, seq int) (h happened) {
	m.Advance(uint64(seq), s.at)
	switch {
	case s.claim != nil:
		h.granted = m.Claim(*s.claim)
	case s.outcome != nil:
		m.Load(fmt.Sprint("fuser", seq%3), seq%7)
		m.Observe(*s.outcome)
	case s.command != nil:
		_ = m.Command(*s.command) // many do not apply
	case s.rules != nil:
		m.Configure(health.Settings{Default: *s.rules, Version: (seq + 1) % 2})
	}
	h.probes, h.transitions = m.Drain()
	return h
}

// randomRun drives a machine with overlapping calls, some of them lost or
// reported twice, on a clock that sometimes steps back.
func randomRun(seed uint64, each func(*health.Machine, step, happened)) []step {
	r := rand.New(rand.NewPCG(seed, 0))
	m, now, failing := &health.Machine{}, epoch, 0.0
	var steps []step
	var inFlight []health.Outcome
	for seq := range 3000 {
		now = now.Add(time.Duration(r.IntN(700)-100) * time.Millisecond)
		key := health.Key{Provider: []string{"a", "b"}[r.IntN(2)], Country: []string{"DE", "GB"}[r.IntN(2)]}
		s := step{at: now}
		switch n := r.IntN(200); {
		case seq == 0 || n == 0:
			rules := defaults
			rules.Window, rules.MinCalls = time.Duration(10+r.IntN(90))*time.Second, 2+r.IntN(8)
			rules.Cooldown, rules.MaxCooldown = 3*time.Second, 20*time.Second
			s.rules = &rules
		case n < 4:
			if r.IntN(2) == 0 {
				key = key.Whole()
			}
			s.command = &health.Command{Key: key, Action: []health.Action{health.Force, health.Release, health.Release, health.Reset, health.Drill}[r.IntN(5)]}
		case n < 8:
			failing = []float64{0, 0, 0.4, 1}[r.IntN(4)]
		case n < 110 || len(inFlight) == 0:
			s.claim = &health.Claim{Key: key, Lease: uint64(seq), For: 4 * time.Second, OwnCredentials: key.Country == "GB"}
		default:
			i := r.IntN(len(inFlight))
			o := inFlight[i]
			if r.IntN(20) > 0 {
				inFlight = slices.Delete(inFlight, i, i+1)
			}
			o.Result, o.Latency = health.Good, time.Duration(r.ExpFloat64()*float64(700*time.Millisecond))
			if r.Float64() < failing {
				o.Result = []health.Result{health.Inconclusive, health.AccountFault, health.Failed}[min(r.IntN(12), 2)]
				o.Tag, o.TagKeyID, o.Background = uint32(seq%12), uint32(seq/500), seq%5 < 2
			}
			s.outcome = &o
		}
		h := s.apply(m, seq)
		if c := s.claim; h.granted && r.IntN(20) > 0 {
			inFlight = append(inFlight, health.Outcome{
				Key: c.Key, Lease: c.Lease, OwnCredentials: c.OwnCredentials,
				Generation: m.Last(c.Key).Generation, WholeGeneration: m.Last(c.Whole()).Generation,
			})
		}
		each(m, s, h)
		steps = append(steps, s)
	}
	return steps
}

func TestReplayThroughSnapshotsGivesTheSameTransitions(t *testing.T) {
	causes := map[health.Cause]bool{}
	for seed := range uint64(12) {
		var want []happened
		steps := randomRun(seed, func(_ *health.Machine, _ step, h happened) { want = append(want, h) })
		m := &health.Machine{}
		for seq, s := range steps {
			if got := s.apply(m, seq); !reflect.DeepEqual(got, want[seq]) {
				t.Fatalf("seed %d, entry %d:\n got %+v\nwant %+v", seed, seq, got, want[seq])
			}
			for _, transition := range want[seq].transitions {
				causes[transition.Cause] = true
			}
			if seq%41 == int(seed) {
				m = restored(t, m)
			}
		}
	}
	if len(causes) < 11 {
		t.Errorf("the random streams reach too few causes: %v", causes)
	}
}

func TestOneLeaseIsLiveAndTransitionsChain(t *testing.T) {
	probes := 0
	for seed := range uint64(30) {
		live, last := map[health.Key]uint64{}, map[health.Key]health.Transition{}
		randomRun(seed, func(m *health.Machine, s step, h happened) {
			for _, p := range h.probes {
				if live[p.Key] != p.Lease {
					t.Fatalf("seed %d: %+v ended, and the live lease is %d", seed, p, live[p.Key])
				}
				delete(live, p.Key)
				probes++
			}
			for _, next := range h.transitions {
				before, seen := last[next.Key]
				if !seen {
					before.To = health.Closed
				}
				if next.Generation != before.Generation+1 || next.From != before.To || next.At.Before(before.At) {
					t.Fatalf("seed %d: %+v follows %+v", seed, next, before)
				}
				byOutage := next.Cause == health.CauseFailureRate || next.Cause == health.CauseSlow || next.Cause == health.CauseStreak
				if next.Country == health.AllCountries && (byOutage || next.Cause == health.CauseProbeFailed && !next.Account) {
					t.Fatalf("seed %d: an outage opened a whole provider: %+v", seed, next)
				}
				last[next.Key] = next
				delete(live, next.Key)
			}
			if !h.granted {
				return
			}
			for _, key := range []health.Key{s.claim.Key, s.claim.Whole()} {
				switch state := m.Last(key); {
				case state.To == health.Closed, key != s.claim.Key && state.Spares(s.claim.OwnCredentials):
				case state.To == health.Open || live[key] != 0:
					t.Fatalf("seed %d: %s is %s with lease %d, and a claim was granted", seed, key, state.To, live[key])
				default:
					live[key] = s.claim.Lease
				}
			}
		})
	}
	if probes < 1000 {
		t.Errorf("only %d probes were made", probes)
	}
}

func configured(rules health.Rules) *health.Machine {
	m := &health.Machine{}
	m.Configure(health.Settings{Default: rules})
	return m
}

var germany = health.Key{Provider: "vonage", Country: "DE"}

func TestMemoryDoesNotGrowWithTraffic(t *testing.T) {
	sizeAt := func(perSecond int) int {
		m, r := configured(defaults), rand.New(rand.NewPCG(1, 0))
		for i := range 120 * perSecond {
			m.Advance(uint64(i), epoch.Add(time.Duration(i)*time.Second/time.Duration(perSecond)))
			m.Load(fmt.Sprint("fuser", i/perSecond), 1) // one restarts every second
			m.Observe(health.Outcome{Key: germany, Result: health.Good, Latency: time.Duration(20+r.IntN(200)) * time.Millisecond})
		}
		return len(snapshot(t, m))
	}
	// Only the counters' digits may grow.
	if light, heavy := sizeAt(200), sizeAt(4000); heavy > light*11/10 || heavy > 16<<10 {
		t.Errorf("the state takes %d bytes at 200 calls a second and %d at 4000", light, heavy)
	}
}

// The window keeps counts and bins; a sorted list is the plain way. Settings
// that name no version open on that P95.
func TestP95AgreesWithSorting(t *testing.T) {
	opened := 0
	for seed := range uint64(200) {
		r, m := rand.New(rand.NewPCG(seed, 0)), configured(defaults)
		var sorted []time.Duration
		for m.Last(germany).To == health.Closed && len(sorted) < 120 {
			latency := time.Duration(1+r.ExpFloat64()*800) * time.Millisecond
			sorted = append(sorted, latency)
			slices.Sort(sorted)
			m.Advance(uint64(len(sorted)), epoch)
			m.Observe(health.Outcome{Key: germany, Result: health.Good, Latency: latency})

			n := len(sorted)
			p95 := sorted[(95*n+99)/100-1]
			wantOpen := n >= defaults.MinCalls && p95 > defaults.SlowP95 && sorted[n-2] > defaults.SlowP95
			status := m.Status(germany)
			got := max(status.Window.P95, status.Last.P95)
			if (status.Last.To == health.Open) != wantOpen || got < p95 || got > p95+p95/8 {
				t.Fatalf("seed %d, %d calls with P95 %s: %s with P95 %s", seed, n, p95, status.Last.To, got)
			}
			if wantOpen {
				opened++
			}
		}
	}
	if opened < 20 || opened > 180 {
		t.Errorf("%d of 200 opened, so one side is hardly tested", opened)
	}
}

func TestAdoptNeverGoesBack(t *testing.T) {
	m := configured(defaults)
	m.Adopt(health.Transition{Key: germany, Generation: 4, Seq: 9, At: epoch, To: health.Open, Cooldown: time.Minute})
	m.Adopt(health.Transition{Key: germany, Generation: 3, Seq: 7, At: epoch, To: health.Closed})
	m.Advance(1, epoch.Add(time.Minute))
	if _, got := m.Drain(); len(got) != 1 || got[0].Generation != 5 || got[0].To != health.HalfOpen {
		t.Errorf("got %+v, want generation 5, half-open", got)
	}
}

func TestStoredSnapshotStaysReadable(t *testing.T) {
	data, err := os.ReadFile("testdata/snapshot-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var m health.Machine
	if err := json.Unmarshal(data, &m); err != nil {
		t.Fatal(err)
	}
	m.Advance(31, epoch.Add(31*time.Second))
	m.Observe(health.Outcome{Key: health.Key{Provider: "vonage", Country: "GB"}, Result: health.Failed})
	_, got := m.Drain()
	if len(got) != 2 || got[0].Key != germany || got[0].To != health.HalfOpen || got[0].Generation != 2 ||
		got[1].Cause != health.CauseStreak || got[1].Figures != (health.Figures{Calls: 6, Failures: 5, P95: 80 * time.Millisecond}) || got[1].Active != 3 {
		t.Errorf("got %+v", got)
	}
	if err := json.Unmarshal([]byte(`{"version":2}`), &m); err == nil {
		t.Error("a later version was read")
	}
}

package verification_test

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	lives  = flag.Uint64("lives", defaultLives, "how many lives TestSimulation runs, from seed 1 on")
	replay = flag.Uint64("seed", 0, "run only this life, and print its world and its trace")
)

// cases are what the lives must meet, or a check could pass by never applying.
var cases = []string{
	"crash", "crash between a hold and its verdict", "rival revisions", "no room for a hold",
	"revision by recheck", "revision by late_answer", "revision by operator", "revision by expired",
	"veto inside the deadline, after grace", "a fallback's veto inside the deadline",
	"veto that a job brings", "veto of a renamed provider", "veto after retention", "veto after a settlement",
	"veto missed for a full store", "veto missed for the limit on calls", "cached veto behind a partial answer",
	"reported as unheard", "revocation", "clean number after a long wait in its lane",
	"ok under require_all", "ok on a stale answer", "ok beside a provider of weight 0",
	"third call of a follow-up", "follow-up after a refusal", "follow-up that cannot look so far back",
	"recheck at the longest pause", "recheck after a refusal", "breaker that closes on a job",
	"rule that tightens a verdict", "rule on trial that holds", "undecided rule", "denial with no call",
	"rule's hold that outlasts a recheck", "rule that a late answer makes hold",
	"stage skipped for an ok", "stage skipped for a denial", "stage that starts on the clock",
	"manual recheck beside a cached answer", "manual recheck of a provider that is away", "finding of a manual recheck that is no veto",
	"hold that a manual recheck revises and keeps", "hold that a manual recheck releases",
	"ok with a decided rule's fact unknown",
}

// tally is what some lives came to.
type tally struct {
	met map[string]int
	// failed has the seeds that each check failed, up to a hundred.
	failed map[string][]uint64
}

// TestSimulation puts the machine through random lives, and has the oracle judge each.
//
//	go test ./internal/verification -run Simulation -lives 10000000 -timeout 1h
//	go test ./internal/verification -run Simulation -seed 4711 -v
func TestSimulation(t *testing.T) {
	if *replay != 0 {
		var trace strings.Builder
		w := generate(*replay)
		check, err := judge(live(w, &trace), map[string]int{})
		t.Logf("\n%v\n%s", w, &trace)
		if err != nil {
			t.Fatalf("%s: %v", check, err)
		}
		return
	}

	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // a life makes much garbage and keeps none
	all := simulate(*lives)
	for _, check := range slices.Sorted(maps.Keys(all.failed)) {
		seeds := slices.Sorted(slices.Values(all.failed[check]))
		for _, seed := range seeds[:min(len(seeds), 3)] {
			_, err := judge(live(generate(seed), nil), map[string]int{})
			t.Errorf("%s (%d or more lives): -seed %d: %v", check, len(seeds), seed, err)
		}
	}
	for _, name := range cases {
		if t.Logf("%8d %s", all.met[name], name); all.met[name] == 0 {
			t.Errorf("no life met the case %q", name)
		}
	}
}

func simulate(lives uint64) tally {
	tallies := make([]tally, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for i := range tallies {
		own := tally{map[string]int{}, map[string][]uint64{}}
		tallies[i] = own
		workers.Go(func() {
			for seed := uint64(i + 1); seed <= lives; seed += uint64(len(tallies)) {
				if check, err := judge(live(generate(seed), nil), own.met); err != nil && len(own.failed[check]) < 100 {
					own.failed[check] = append(own.failed[check], seed)
				}
			}
		})
	}
	workers.Wait()
	for _, other := range tallies[1:] {
		for name, n := range other.met {
			tallies[0].met[name] += n
		}
		for check, seeds := range other.failed {
			tallies[0].failed[check] = append(tallies[0].failed[check], seeds...)
		}
	}
	return tallies[0]
}

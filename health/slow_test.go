package health_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
)

// firstUnlikely is the fewest slow calls in n whose chance at a rate of 5% is
// under 1 in 10,000, in exact arithmetic.
func firstUnlikely(n int64) int64 {
	limit := new(big.Int).Exp(big.NewInt(20), big.NewInt(n), nil)
	ways := new(big.Int)
	for k := n; ; k-- {
		term := new(big.Int).Exp(big.NewInt(19), big.NewInt(n-k), nil)
		ways.Add(ways, term.Mul(term, new(big.Int).Binomial(n, k)))
		if new(big.Int).Mul(ways, big.NewInt(10_000)).Cmp(limit) >= 0 {
			return k + 1
		}
	}
}

func TestSlowRuleAgreesWithExactArithmetic(t *testing.T) {
	for _, calls := range []int64{4, 5, 10, 11, 19, 20, 21, 40, 55, 100, 333, 1000} {
		for slow := range min(calls, 120) + 1 {
			rules, m := defaults, &health.Machine{}
			rules.MinCalls = int(calls)
			m.Configure(health.Settings{Default: rules, Version: newestVersion})
			m.Advance(1, epoch)
			for i := range calls {
				o := health.Outcome{Key: germany, Result: health.Good}
				if i < slow {
					o.Latency = 4 * time.Second
				}
				m.Observe(o)
			}
			if m.Last(germany).To == health.Open {
				if want := firstUnlikely(calls); slow != want {
					t.Errorf("%d slow calls in %d open it, want %d", slow, calls, want)
				}
				break
			}
			if slow == min(calls, 120) {
				t.Errorf("%d slow calls in %d leave it closed", slow, calls)
			}
		}
	}
}

// openedCountries simulates five minutes of 130 calls a second to a provider
// with lognormal latency and a timeout of 5 s, over 40 countries in a Zipf mix.
// It gives those whose breakers opened, by rank from 0.
func openedCountries(seed uint64, version int, median time.Duration, sigma float64) (ranks []int) {
	const timeout = 5 * time.Second
	r, m := rand.New(rand.NewPCG(seed, 0)), &health.Machine{}
	m.Configure(health.Settings{Default: defaults, Version: version})
	var keys []health.Key
	var upTo []float64
	sum := 0.0
	for rank := range 40 {
		sum += 1 / float64(rank+1)
		keys, upTo = append(keys, health.Key{Provider: "vonage", Country: strconv.Itoa(rank)}), append(upTo, sum)
	}
	for at := time.Duration(0); at < 5*time.Minute; at += time.Duration(r.ExpFloat64() * float64(time.Second) / 130) {
		rank, _ := slices.BinarySearch(upTo, r.Float64()*sum)
		o := health.Outcome{Key: keys[rank], Result: health.Good, Latency: time.Duration(float64(median) * math.Exp(sigma*r.NormFloat64()))}
		if o.Latency > timeout {
			o.Result, o.Latency = health.Failed, timeout
		}
		m.Advance(0, epoch.Add(at))
		m.Observe(o)
	}
	for rank, key := range keys {
		if m.Last(key).Generation > 0 {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func TestSlowRuleTellsATailFromSlowness(t *testing.T) {
	const seeds, median = 30, 800 * time.Millisecond
	for _, c := range []struct {
		name   string
		median time.Duration
		sigma  float64
		// The busiest countries, this many, must open. With none, no country may.
		open int
	}{
		{"P95 of 1.1 s", median, 0.2, 0},
		{"P95 of 2.1 s", median, 0.6, 0},
		{"P95 of 2.49 s", median, 0.69, 0},
		{"P95 of 4.1 s", median, 1, 1},
		{"P95 of 6.7 s", 2500 * time.Millisecond, 0.6, 40},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(seeds) {
				got := openedCountries(seed, newestVersion, c.median, c.sigma)
				if c.open == 0 && len(got) > 0 || c.open > 0 && (len(got) < c.open || got[c.open-1] != c.open-1) {
					t.Errorf("seed %d: the countries that opened are %v", seed, got)
				}
			}
		})
	}
	if len(openedCountries(0, 0, median, 0.6)) == 0 {
		t.Error("the sample's own P95 opens nothing either, so this traffic tests nothing")
	}
}

func TestFailingNumbersTakeBoundedMemory(t *testing.T) {
	m := &health.Machine{}
	m.Configure(health.Settings{Default: defaults, Version: newestVersion})
	for i := range uint32(120_000) {
		m.Advance(uint64(i), epoch.Add(time.Duration(i)*time.Millisecond))
		o := health.Outcome{Key: germany, Result: health.Good}
		if i%3 == 2 {
			o.Result, o.Tag = health.Failed, math.MaxUint32-i
		}
		m.Observe(o)
	}
	if size, window := len(snapshot(t, m)), m.Status(germany).Window; size > 8<<10 || window.Failures < 19_000 {
		t.Errorf("the state takes %d bytes for %+v", size, window)
	}
}

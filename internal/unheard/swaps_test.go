package unheard

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

var start = time.Date(2026, 1, 2, 12, 1, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world runs one tally on a simulated clock. As in a job, the tally is evaluated
// only when it is due, and keeps only what its JSON does.
type world struct {
	now, due time.Time
	tally    tally
	counters map[string]*swapCounter
	told     strings.Builder
}

func newWorld() *world { return &world{now: start, counters: map[string]*swapCounter{}} }

// second spreads a second's verdicts over it: c is checked, a is a miss that was
// allowed, and n one that was not.
func (w *world) second(country, verdicts string) {
	if w.counters[country] == nil {
		w.counters[country] = &swapCounter{}
	}
	for i, v := range verdicts {
		w.counters[country].count(w.now.Add(time.Duration(i)*time.Second/time.Duration(len(verdicts))), v == 'c', v != 'n')
	}
}

func (w *world) changed() {
	if w.due.IsZero() || w.due.After(w.now.Add(evaluateEvery)) {
		w.due = w.now.Add(evaluateEvery)
	}
}

func (w *world) tick(t *testing.T) {
	w.now = w.now.Add(time.Second)
	batch := map[string]swapCounts{}
	for country, counter := range w.counters {
		batch[country] = counter.take()
	}
	if swaps := w.tally.Swaps; ensure(&swaps).add(batch) {
		w.tally.Swaps = swaps
		w.changed()
	}
	if w.due.IsZero() || w.due.After(w.now) {
		return
	}
	stored, err := json.Marshal(w.tally)
	must(t, err)
	w.tally = tally{}
	must(t, json.Unmarshal(stored, &w.tally))
	var r report
	r, w.due = w.tally.evaluate(w.now)
	for _, o := range r.SwapOutages {
		fmt.Fprintf(&w.told, "%v record %s allowed=%d not_allowed=%d\n", w.now.Sub(start), o.Country, o.Allowed, o.NotAllowed)
	}
	if c := r.Condition; c != nil {
		lines := append([]string{c.Summary}, c.Details...)
		fmt.Fprintf(&w.told, "%v %s firing=%t %s\n", w.now.Sub(start), c.Severity, c.Firing, strings.Join(lines, "\n    "))
	}
}

// Each line of a scenario is a length of time, and then for each country the
// verdicts of every second in it, or for each provider/country how many end unheard.
func TestScenarios(t *testing.T) {
	datadriven.RunTest(t, "testdata/scenarios", func(t *testing.T, d *datadriven.TestData) string {
		w := newWorld()
		for line := range strings.Lines(d.Input + "\n1h") {
			words := strings.Fields(line)
			length, err := time.ParseDuration(words[0])
			must(t, err)
			for range length / time.Second {
				for _, word := range words[1:] {
					where, verdicts, _ := strings.Cut(word, "=")
					if provider, country, ended := strings.Cut(where, "/"); ended {
						ensure(&w.tally.Provider).add(provider, w.now, map[string]int64{country: int64(len(verdicts))})
						w.changed()
					} else {
						w.second(where, verdicts)
					}
				}
				w.tick(t)
			}
		}
		if !w.tally.finished() {
			t.Errorf("an hour later, the tally is still kept: %+v", w.tally)
		}
		return w.told.String()
	})
}

func TestRandomStraysRaiseNothing(t *testing.T) {
	for _, rate := range []int{2, 20, 200} {
		w, random := newWorld(), rand.New(rand.NewPCG(1, uint64(rate)))
		for range 3600 {
			verdicts := []byte(strings.Repeat("c", rate))
			for i := range verdicts {
				if random.IntN(200) == 0 {
					verdicts[i] = 'a'
				}
			}
			w.second("DE", string(verdicts))
			w.tick(t)
		}
		if w.told.Len() > 0 {
			t.Errorf("at %d a second, one miss in 200 raised:\n%s", rate, &w.told)
		}
	}
}

func TestCountedAtRisesWhenTheClockGoesBack(t *testing.T) {
	p := &providerTally{}
	p.add("vonage", start, map[string]int64{"DE": 1})
	first, _ := p.evaluate(start)
	p.add("vonage", start, map[string]int64{"FR": 1})
	second, _ := p.evaluate(start.Add(-time.Minute))
	if !second.Condition.CountedAt.After(first.Condition.CountedAt) {
		t.Errorf("counted at %v and then at %v, so the second would be ignored", first.Condition.CountedAt, second.Condition.CountedAt)
	}
}

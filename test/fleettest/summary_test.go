//go:build linux && fleet

package fleettest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// result is what one fault cost.
type result struct {
	fault
	// during is nil for a fault that the service cannot work through.
	during         *outage
	after          outage
	allReady       time.Duration
	asked, refused int
	loadAverage    float64
}

// recovery is the time that is held against the aim.
func (r result) recovery() time.Duration {
	if r.during == nil {
		return r.after.lasted
	}
	return max(r.during.lasted, r.during.longestWait, r.after.lasted)
}

func loadAverage() float64 {
	return must(strconv.ParseFloat(strings.Fields(string(must(os.ReadFile("/proc/loadavg"))))[0], 64))
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

func tabulate(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	w.Flush()
	return text.String()
}

// table has a row for each fault of one seed.
func table(results []result) string {
	rows := []string{"fault\ttrouble lasted\tlongest wait\ttrouble on healing\tall ready after\tlook-ups refused\tload average\taim"}
	for _, r := range results {
		during, aim := "-\t-", r.aim.String()
		if r.during != nil {
			during = seconds(r.during.lasted) + "\t" + seconds(r.during.longestWait)
		}
		if r.recovery() > r.aim {
			aim += " MISSED"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%d of %d\t%.1f\t%s",
			r.name, during, seconds(r.after.lasted), seconds(r.allReady), r.refused, r.asked, r.loadAverage, aim))
	}
	return tabulate(rows)
}

// summary gathers the results of many seeds.
type summary struct {
	mu            sync.Mutex
	results       []result
	seeds, failed int
}

func (s *summary) add(results []result, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results = append(s.results, results...)
	if s.seeds++; failed {
		s.failed++
	}
}

// String is for when every seed has ended. It has a row for each kind of fault.
func (s *summary) String() string {
	head := fmt.Sprintf("%d faults over %d seeds, of which %d failed", len(s.results), s.seeds, s.failed)
	if len(s.results) == 0 {
		return head
	}
	times, aims := map[string][]time.Duration{}, map[string]time.Duration{}
	var loads []float64
	for _, r := range s.results {
		kind := cmp.Or(r.kind, r.name)
		times[kind], aims[kind] = append(times[kind], r.recovery()), r.aim
		loads = append(loads, r.loadAverage)
	}
	rows := []string{"fault\ttimes\tmedian\tworst\taim\tmissed"}
	for _, kind := range slices.Sorted(maps.Keys(times)) {
		all := times[kind]
		missed := slices.DeleteFunc(slices.Clone(all), func(d time.Duration) bool { return d <= aims[kind] })
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%v\t%d", kind, len(all), seconds(median(all)), seconds(slices.Max(all)), aims[kind], len(missed)))
	}
	return fmt.Sprintf("%s. On %d cores, the load average had a median of %.1f and reached %.1f. Time to recover:\n%s",
		head, runtime.NumCPU(), median(loads), slices.Max(loads), tabulate(rows))
}

func median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

//go:build linux

package archive

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
	life "github.com/fuseline/fuseline/internal/verification"
)

var benchVerdicts = flag.Int("verdicts", 200_000, "how many verdicts BenchmarkArchive stores")

func cpuTime(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func memoryMB(field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1000
}

// sample is a verdict to look for later.
type sample struct{ key, tenant, phone string }

var benchPriced = flag.Bool("priced", false, "give each verdict of BenchmarkArchive the cost of three calls")

// fill stores verdicts at 1,500 a second of the stream's time, ending about now. It
// returns a fair sample of them, and the CPU time that making them took.
func fill(b *testing.B, a *Archive, n int) (samples []sample, making time.Duration) {
	runtime.LockOSThread() // so that the thread's CPU time is this goroutine's
	defer runtime.UnlockOSThread()
	const gap, batch, wanted = time.Second / 1500, 250, 20_000
	start := time.Now().Add(-time.Duration(n) * gap)
	var events []history.Event
	for done := 0; done < n; {
		before := cpuTime(syscall.RUSAGE_THREAD)
		for events = events[:0]; len(events) < batch && done < n; done++ {
			at := start.Add(time.Duration(done) * gap)
			v, r := archivetest.Verdict(done, at)
			if *benchPriced { // four countries' prices
				r.Cost = money.Bill{"twilio": 58_000 + 1000*money.Amount(done*7919%4), "vonage": 42_500, "hlr": 10_000}
			}
			events = append(events, history.Event{Seq: uint64(done + 1), Time: at, Revision: r})
			if done%max(n/wanted, 1) == 0 {
				samples = append(samples, sample{r.Key, v.Tenant, v.Phone})
			}
		}
		making += cpuTime(syscall.RUSAGE_THREAD) - before
		must(a.Apply(events, nil))
		if done%(20*batch) == 0 {
			check(b, a.Sync())
		}
	}
	rand.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
	return samples, making
}

func reportP99(b *testing.B, name string, samples []sample, ask func(sample) bool) {
	var took []time.Duration
	for _, s := range samples {
		start := time.Now()
		if !ask(s) {
			b.Fatalf("%s gave a wrong answer", name)
		}
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1e3, name+"-p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, name+"-p99-ms")
}

// BenchmarkArchive fills an archive, asks it questions, reopens it, erases one
// number and drops half:
//
//	CGO_ENABLED=0 go test ./internal/archive -run '^$' -bench Archive -benchtime 1x -timeout 1h -verdicts 2000000
func BenchmarkArchive(b *testing.B) {
	dir, n := filepath.Join(b.TempDir(), "archive"), *benchVerdicts
	a := must(Open(dir, Options{}))
	before := cpuTime(syscall.RUSAGE_SELF)
	samples, making := fill(b, a, n)
	for a.Stats().Compacting {
		time.Sleep(50 * time.Millisecond)
	}
	b.ReportMetric(float64((cpuTime(syscall.RUSAGE_SELF)-before-making).Microseconds())/float64(n), "cpu-µs/verdict")
	b.ReportMetric(float64(a.Stats().DiskBytes)/float64(n), "disk-B/verdict")
	if testing.Verbose() {
		b.Log("\n", a.db.Metrics())
	}

	check(b, a.renewFilter(b.Context()))
	reportP99(b, "miss", samples, func(s sample) bool { return !must(a.Has([]string{s.key + "x"}))[0] })
	reportP99(b, "get", samples, func(s sample) bool { return len(must(a.Get(s.key)).Revisions) == 1 })
	reportP99(b, "search", samples[:len(samples)/4], func(s sample) bool {
		return len(must(a.Search(history.Search{Tenants: []string{s.tenant}, Phone: s.phone, Limit: 50})).Revisions) > 0
	})
	reportTallies(b, a, samples[:len(samples)/4])
	b.ReportMetric(memoryMB("VmRSS"), "resident-MB")
	b.ReportMetric(memoryMB("VmHWM"), "peak-MB")

	check(b, a.Close())
	start := time.Now()
	a = must(Open(dir, Options{}))
	b.ReportMetric(time.Since(start).Seconds(), "reopen-s")
	eraseOneNumber(b, a, samples[0])
	check(b, a.Close())
	a = must(Open(dir, Options{Retention: func() Retention { return Retention{MaxVerdicts: int64(n / 2)} }}))
	dropHalf(b, a, n)
	check(b, a.Close())
	b.ReportMetric(0, "ns/op")
}

// reportTallies asks what three rules on history would, about usual numbers and then about
// one that two accounts have checked 50,000 times.
func reportTallies(b *testing.B, a *Archive, samples []sample) {
	tally := func(s sample) bool {
		return must(a.Tally(history.Tally{Tenant: s.tenant, Phone: s.phone, At: time.Now(), ReportedFraud: true, Counts: []life.Count{
			{Window: 24 * time.Hour, N: 101}, {Window: 24 * time.Hour, Accounts: true, N: 4},
		}})).Counts[0].N > 1
	}
	reportP99(b, "tally", samples, tally)
	w := newWorld(b)
	w.elapsed.Store(int64(time.Since(epoch)))
	for range 200 {
		var events []history.Event
		for i := range 250 {
			events = append(events, w.checkBy("flooded", strconv.Itoa(i%2)))
		}
		must(a.Apply(events, nil))
	}
	reportP99(b, "busy-tally", slices.Repeat([]sample{{tenant: "flooded", phone: counted}}, 1000), tally)
}

func eraseOneNumber(b *testing.B, a *Archive, s sample) {
	e, start := history.Erasure{Person: history.PhoneToken(s.tenant, s.phone), At: time.Now()}, time.Now()
	must(a.Apply([]history.Event{{Seq: 1, Time: e.At, Erasure: &e}}, nil))
	newWorld(b).maintainUntil(a, "it is scrubbed", func() bool { return a.Stats().Unscrubbed == 0 })
	b.ReportMetric(time.Since(start).Seconds(), "scrub-s")
	b.ReportMetric(float64(must(a.Erased(e))), "erased")
}

func dropHalf(b *testing.B, a *Archive, n int) {
	before := cpuTime(syscall.RUSAGE_SELF)
	for a.Stats().Verifications > int64(n/2) {
		check(b, a.enforceMax(b.Context()))
	}
	check(b, a.Maintain(b.Context()))
	b.ReportMetric(float64((cpuTime(syscall.RUSAGE_SELF)-before).Microseconds())/float64(n/2), "cpu-µs/drop")
	b.ReportMetric(float64(a.Stats().DiskBytes)/float64(n/2), "disk-B/survivor")
}

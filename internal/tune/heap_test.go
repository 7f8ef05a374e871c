package tune

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestGarbageIsBoundedAtBothEnds(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 1700, 16: 500, 64: 200, 100: 156, 140: 82, 200: 50, 2000: 50} {
		if got := gcPercent(liveMiB << 20); got != want {
			t.Errorf("GOGC is %d with %d MiB live, want %d", got, liveMiB, want)
		}
	}
}

func TestThePaceFollowsTheLiveHeap(t *testing.T) {
	collectUntil := func(what string, reached func(percent uint64) bool) {
		t.Helper()
		gogc := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for end := time.Now().Add(30 * time.Second); ; runtime.GC() {
			if metrics.Read(gogc); reached(gogc[0].Value.Uint64()) {
				return
			}
			if time.Now().After(end) {
				t.Fatalf("GOGC stays at %d with %s", gogc[0].Value.Uint64(), what)
			}
		}
	}
	pace(100)
	cache := make([]byte, 400<<20) // never touched, so not resident
	collectUntil("a large heap", func(percent uint64) bool { return percent == 50 })
	runtime.KeepAlive(cache)
	collectUntil("a small heap", func(percent uint64) bool { return percent > 300 })
}

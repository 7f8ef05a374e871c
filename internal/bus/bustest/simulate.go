package bustest

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/internal/network"
)

// simulated is true during Simulate, when no other test runs.
var simulated bool

// Simulate runs test in a synctest bubble, where time moves only when every
// goroutine waits. Servers and package network then use no sockets. The test must
// not be parallel: the network, and a clock inside the NATS server, belong to the
// whole process.
func Simulate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if UnderRaceDetector {
		// The detector itself can crash when two threads run one bubble's timers. It finds
		// races by what is synchronized, so it needs no second thread.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	defer network.Replace(&memoryNetwork{})()
	simulated = true
	defer func() { simulated = false }()
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		// A bubble starts in 2000, when an old SIM's date would be too old to be true.
		time.Sleep(time.Until(time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)))
		// Time stops after the last cleanup, and a goroutine that still waits then is
		// reported as a deadlock.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		test(t)
	})
}

// emptyPools drops the timers that nats.go has pooled, because using one outside
// the bubble that made it is fatal. Two collections empty every pool.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

package tune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// PaceCollector sets how much garbage may gather between collections, which Go makes
// equal to the live heap. A small heap would be collected many times a second, and a
// large one, which is mostly Pebble's caches, would double the resident memory.
// Setting GOGC or GOMEMLIMIT turns this off.
var PaceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		pace(100)
	}
})

// pace runs again after each collection.
func pace(current int) {
	// The collector counts stacks and globals as part of what GOGC is a share of.
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var live uint64
	for _, s := range samples {
		live += s.Value.Uint64()
	}
	// A change stops the world, so a small one is not made.
	if percent := gcPercent(live); percent*20 < current*19 || percent*20 > current*21 {
		debug.SetGCPercent(percent)
		current = percent
	}
	runtime.AddCleanup(new(*byte), pace, current)
}

// gcPercent is the GOGC for a live heap of that many bytes.
func gcPercent(live uint64) int {
	const (
		extra = 64 << 20
		goal  = 256 << 20 // for the whole heap, unless that leaves less than half of the live heap for garbage
	)
	live = max(live, 4<<20) // Go's smallest heap, which it also scales by GOGC
	garbage := min(live+extra, max(goal-min(live, goal), live/2))
	return int(garbage * 100 / live)
}

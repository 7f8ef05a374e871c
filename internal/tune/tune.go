// Package tune holds the two runtime adjustments that the profile asked for.
package tune

import (
	"os"
	"sync"
	"sync/atomic"
)

const heapPadding = 64 << 20

var padding atomic.Pointer[[heapPadding]byte]

// PadHeap spaces out garbage collections while the live heap is small, where
// they would otherwise run many times a second. The padding is never touched,
// so it is not resident. Setting GOGC or GOMEMLIMIT turns it off.
var PadHeap = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		padding.Store(new([heapPadding]byte))
	}
})

// GrowStack gives a new goroutine, in one cheap step, the stack that it would
// otherwise reach by being copied several times when it is deep.
//
//go:noinline
func GrowStack() {
	var frame [12 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}

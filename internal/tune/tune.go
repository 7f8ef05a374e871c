// Package tune adjusts the Go runtime in two places where CPU profiles showed
// waste: garbage collection of a small heap, and the growth of goroutine stacks.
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

// GrowStack grows a new goroutine's stack while it is still shallow and cheap to
// copy. Otherwise the runtime copies it several times, deep inside a request.
//
//go:noinline
func GrowStack() {
	if never { // the frame is reserved on entry, so it need not be cleared
		var frame [12 << 10]byte
		keep(frame[:])
	}
}

var never bool

// keep stops the compiler from removing the frame.
//
//go:noinline
func keep([]byte) {}

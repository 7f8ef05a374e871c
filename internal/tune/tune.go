// Package tune adjusts the Go runtime in two places where CPU profiles showed
// waste: the pace of garbage collection, and the growth of goroutine stacks.
package tune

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

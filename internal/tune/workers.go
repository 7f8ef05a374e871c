package tune

import "sync"

// maxIdle bounds the stacks that are kept after a burst.
const maxIdle = 1024

// Workers runs functions on goroutines that it uses again, so that each function
// finds a stack that has grown already. It never makes one wait for another.
// The zero value is ready.
type Workers struct {
	mu     sync.Mutex
	idle   []chan func()
	closed bool
}

// Go runs do as a go statement would.
func (w *Workers) Go(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.idle) == 0 {
		go w.work(do)
		return
	}
	last := len(w.idle) - 1
	w.idle[last] <- do
	w.idle = w.idle[:last]
}

func (w *Workers) work(do func()) {
	next := make(chan func(), 1)
	for ; do != nil; do = <-next {
		growStack() // a collection shrinks the stack of an idle goroutine
		do()
		if !w.rest(next) {
			return
		}
	}
}

func (w *Workers) rest(next chan func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.idle) == maxIdle {
		return false
	}
	w.idle = append(w.idle, next)
	return true
}

// Close ends each goroutine once it is idle. Go still works.
func (w *Workers) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.closed = nil, true
}

// growStack grows a new goroutine's stack while it is still shallow and cheap to
// copy. Otherwise the runtime copies it several times, deep inside a request.
//
//go:noinline
func growStack() {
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

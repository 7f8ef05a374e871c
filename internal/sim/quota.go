package sim

import (
	"sync"
	"time"
)

// quota is what a behaviour's callers have used of its Quota. Vendors count in
// one of two ways, and a caller cannot tell which.
type quota struct {
	mu   sync.Mutex
	used float64
	last time.Time // of the latest call
}

// take reports whether a call may go ahead. With a burst the quota is a token
// bucket of that size, and otherwise it starts afresh with each second of the clock.
func (q *quota) take(perSecond, burst int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, limit := time.Now(), perSecond
	if burst > 0 {
		limit, q.used = burst, max(0, q.used-now.Sub(q.last).Seconds()*float64(perSecond))
	} else if now.Unix() != q.last.Unix() {
		q.used = 0
	}
	q.last = now
	if q.used+1 > float64(limit) {
		return false
	}
	q.used++
	return true
}

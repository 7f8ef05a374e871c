package app

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minIdle is how long a connection is safe from eviction, so that it can send its request.
	minIdle = 100 * time.Millisecond
	// evictPause is how often a full listener looks for a connection to evict.
	evictPause = 10 * time.Millisecond
)

// boundedListener limits a server's connections. At the limit a new one takes the
// place of the one that has been idle longest, so idle ones cannot keep out a probe.
// Its track must be the server's ConnState.
type boundedListener struct {
	net.Listener
	limit  int
	closed atomic.Bool

	mu sync.Mutex
	// idleSince is zero for a connection with a request under way.
	idleSince map[net.Conn]time.Time
}

func newBoundedListener(socket net.Listener, limit int) *boundedListener {
	return &boundedListener{Listener: socket, limit: limit, idleSince: map[net.Conn]time.Time{}}
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	for err == nil && !l.makeRoom() {
		if time.Sleep(evictPause); l.closed.Load() {
			conn.Close()
			return nil, net.ErrClosed
		}
	}
	return conn, err
}

func (l *boundedListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *boundedListener) makeRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.idleSince) < l.limit {
		return true
	}
	var idlest net.Conn
	earliest := time.Now().Add(-minIdle)
	for conn, since := range l.idleSince {
		if !since.IsZero() && since.Before(earliest) {
			idlest, earliest = conn, since
		}
	}
	if idlest == nil {
		return false
	}
	delete(l.idleSince, idlest)
	if secure, ok := idlest.(*tls.Conn); ok {
		idlest = secure.NetConn() // closing TLS waits for the peer to read
	}
	idlest.Close()
	return true
}

func (l *boundedListener) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, known := l.idleSince[conn]; {
	case state == http.StateNew, known && state == http.StateIdle:
		l.idleSince[conn] = time.Now()
	case known && state == http.StateActive:
		l.idleSince[conn] = time.Time{}
	default:
		delete(l.idleSince, conn)
	}
}

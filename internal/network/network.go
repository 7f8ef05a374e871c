// Package network is where the service listens and dials. A test on a simulated
// clock puts a network in memory here, because that clock stands still for as
// long as any goroutine waits on a real socket.
package network

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// Network stands in for TCP.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

var replacement atomic.Pointer[Network]

// Replace makes the whole process use n until restore is called. It is for
// tests, which then cannot run in parallel.
func Replace(n Network) (restore func()) {
	previous := replacement.Swap(&n)
	return func() { replacement.Store(previous) }
}

// Listen listens for TCP connections at host:port.
func Listen(address string) (net.Listener, error) {
	if n := replacement.Load(); n != nil {
		return (*n).Listen(address)
	}
	return net.Listen("tcp", address)
}

// Dialer gives a DialContext for an http.Transport. A timeout of 0 sets no limit.
func Dialer(timeout time.Duration) func(ctx context.Context, protocol, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	return func(ctx context.Context, protocol, address string) (net.Conn, error) {
		if n := replacement.Load(); n != nil {
			return (*n).Dial(ctx, address)
		}
		return dialer.DialContext(ctx, protocol, address)
	}
}

package testbed

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// memoryNetwork joins dialers to listeners with net.Pipe.
type memoryNetwork struct {
	mu        sync.Mutex
	listeners []*memoryListener
}

// Listen picks an address of its own. That is on loopback, so no proxy is used,
// and has port 0, so a client that dials it for real reaches nothing.
func (m *memoryNetwork) Listen(string) (net.Listener, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	host := len(m.listeners) + 1
	l := &memoryListener{address: &net.TCPAddr{IP: net.IPv4(127, 0, byte(host>>8), byte(host))}, conns: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	m.listeners = append(m.listeners, l)
	return l, nil
}

func (m *memoryNetwork) find(address string) *memoryListener {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.listeners {
		if l.address.String() == address {
			return l
		}
	}
	return nil
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func (m *memoryNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	l := m.find(address)
	if l == nil {
		return nil, errRefused
	}
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.open.Done():
		return nil, errRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type memoryListener struct {
	address net.Addr
	conns   chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.close()
	return nil
}

func (l *memoryListener) Addr() net.Addr { return l.address }

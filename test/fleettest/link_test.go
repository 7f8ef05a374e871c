//go:build linux && fleet

package fleettest

import (
	"net"
	"sync"
	"testing"
)

type linkState int

const (
	linkUp        linkState = iota
	linkSilent              // bytes vanish, as behind a dead switch
	linkResetting           // connections are closed at once, as by a firewall
)

// link is a TCP proxy that can be cut.
type link struct {
	address, target string

	mu    sync.Mutex
	state linkState
	conns map[net.Conn]bool
}

func newLink(t testing.TB, host, target string) *link {
	listener := must(net.Listen("tcp", host+":0"))
	l := &link{address: listener.Addr().String(), target: target, conns: map[net.Conn]bool{}}
	var carrying sync.WaitGroup
	carrying.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			carrying.Go(func() { l.carry(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		l.set(linkResetting)
		carrying.Wait()
	})
	return l
}

// set closes the open connections unless they are to fall silent, since those
// that have lost bytes cannot go on.
func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; state != linkSilent {
		for conn := range l.conns {
			conn.Close()
		}
	}
}

func (l *link) is(state linkState) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == state
}

func (l *link) carry(near net.Conn) {
	l.mu.Lock()
	l.conns[near] = true
	l.mu.Unlock()
	defer func() {
		near.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, near)
	}()
	if l.is(linkResetting) {
		return
	}
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		if l.pump(near, far); !l.is(linkSilent) {
			near.Close()
		}
	})
	l.pump(far, near)
	far.Close()
	back.Wait()
}

func (l *link) pump(to, from net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err == nil && !l.is(linkSilent) {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

package testbed

import (
	"net"
	"sync"

	"github.com/nats-io/nats.go"
)

// natsLink is one process's way to the NATS server, which can be cut for good.
type natsLink struct {
	server nats.InProcessConnProvider

	mu    sync.Mutex
	conn  net.Conn
	isCut bool
}

// intercept is a nats.Option, to follow the one that names the server.
func (l *natsLink) intercept(o *nats.Options) error {
	if o.InProcessServer != nil {
		l.server, o.InProcessServer = o.InProcessServer, l
	}
	return nil
}

func (l *natsLink) InProcessConn() (_ net.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isCut {
		return nil, net.ErrClosed
	}
	l.conn, err = l.server.InProcessConn()
	return l.conn, err
}

func (l *natsLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = true
	l.conn.Close()
}

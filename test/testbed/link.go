package testbed

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

// natsLink is one process's way to the NATS server, which can be cut.
type natsLink struct {
	server nats.InProcessConnProvider
	// faulty lets the link delay what the process sends.
	faulty bool
	// tamper, in a faulty link, may change or hold up what the server sends.
	tamper func(*frame)

	mu    sync.Mutex
	conn  net.Conn
	isCut bool
	delay *delay
}

// delay keeps back the next message whose subject has a prefix.
type delay struct {
	prefix string
	// With all, it keeps back every such message until it is released.
	blocks, all      bool
	caught, released chan struct{}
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
	if l.conn, err = l.server.InProcessConn(); err != nil || !l.faulty {
		return l.conn, err
	}
	server := l.conn
	theirs, ours := net.Pipe()
	go l.forward(server, bufio.NewReader(ours))
	go func() {
		defer ours.Close()
		if l.tamper != nil {
			relay(ours, bufio.NewReader(server), l.tamper)
		} else {
			_, _ = io.Copy(ours, server) // it ends when either side closes
		}
	}()
	return theirs, nil
}

// forward passes on what the process sends, a message at a time.
func (l *natsLink) forward(server net.Conn, from *bufio.Reader) {
	defer server.Close()
	for {
		frame, err := from.ReadBytes('\n')
		if err != nil {
			return
		}
		var d *delay
		if words := strings.Fields(string(frame)); words[0] == "PUB" || words[0] == "HPUB" {
			size, _ := strconv.Atoi(words[len(words)-1]) // the client wrote it
			payload := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(from, payload); err != nil {
				return
			}
			frame, d = append(frame, payload...), l.catch(words[1])
		}
		send := func() {
			if d != nil {
				<-d.released
			}
			_, _ = server.Write(frame) // the other direction sees a closed connection too
		}
		if d == nil || d.blocks {
			send()
		} else {
			go send()
		}
	}
}

func (l *natsLink) catch(subject string) (d *delay) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delay != nil && strings.HasPrefix(subject, l.delay.prefix) {
		if d = l.delay; !d.all {
			l.delay = nil
			close(d.caught)
		}
	}
	return d
}

func (l *natsLink) delayNext(prefix string, blocks bool) (caught <-chan struct{}, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &delay{prefix: prefix, blocks: blocks, caught: make(chan struct{}), released: make(chan struct{})}
	l.delay = d
	return d.caught, sync.OnceFunc(func() { close(d.released) })
}

func (l *natsLink) delayAll(prefix string) (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &delay{prefix: prefix, all: true, released: make(chan struct{})}
	l.delay = d
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.delay = nil
		close(d.released)
	}
}

func (l *natsLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = true
	l.conn.Close()
}

func (l *natsLink) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = false
}

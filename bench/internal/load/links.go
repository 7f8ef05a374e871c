package load

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/streams"
)

// NATSPassword is every tenant's.
const NATSPassword = "bench-nats-password"

// natsLink has a connection for each tenant.
type natsLink struct {
	inbox    string
	tenants  map[string]*nats.Conn
	conns    []*nats.Conn // by caller
	requests []*nats.Msg  // by caller, and reused
}

func dialNATS(address string, callers []caller, answer answerFunc) (link, error) {
	l := &natsLink{inbox: nats.NewInbox() + ".", tenants: map[string]*nats.Conn{}}
	for _, c := range callers {
		if l.tenants[c.tenant] == nil {
			if err := l.join(address, c.tenant, answer); err != nil {
				l.close()
				return nil, fmt.Errorf("connect to NATS as %s: %w", c.tenant, err)
			}
		}
		l.conns = append(l.conns, l.tenants[c.tenant])
		l.requests = append(l.requests, &nats.Msg{
			Subject: streams.SubjectVerify,
			Header:  nats.Header{"Authorization": {"Bearer " + Key(c.tenant, c.class)}},
		})
	}
	return l, nil
}

func (l *natsLink) join(address, tenant string, answer answerFunc) error {
	conn, err := nats.Connect(address, nats.UserInfo(tenant, NATSPassword), nats.NoReconnect(), nats.Timeout(patience))
	if err != nil {
		return err
	}
	l.tenants[tenant] = conn
	_, err = conn.Subscribe(l.inbox+"*", func(msg *nats.Msg) {
		n, _ := strconv.Atoi(strings.TrimPrefix(msg.Subject, l.inbox)) // we wrote it
		status := http.StatusOK
		if code := msg.Header.Get(micro.ErrorCodeHeader); code != "" || len(msg.Data) == 0 {
			status, _ = strconv.Atoi(code) // 0 when nobody was listening
		}
		answer(n, status, msg.Data)
	})
	if err != nil {
		return err
	}
	return conn.Flush()
}

func (l *natsLink) send(n, caller int, body []byte) bool {
	msg := l.requests[caller]
	msg.Reply, msg.Data = l.inbox+strconv.Itoa(n), body
	return l.conns[caller].PublishMsg(msg) == nil
}

func (l *natsLink) close() {
	for _, conn := range l.tenants {
		conn.Close()
	}
}

const (
	warmConns = 256
	maxConns  = 20_000
)

// httpLink writes HTTP/1.1 straight to a pool of connections, which grows so
// that no request waits for another's answer. It takes a fraction of the CPU
// of an http.Client.
type httpLink struct {
	address string
	heads   []string // by caller, up to the length
	answer  answerFunc
	request []byte

	mu    sync.Mutex
	idle  []*httpConn
	conns map[*httpConn]bool
}

type httpConn struct {
	net.Conn
	awaiting int // a request's number, or -1
}

func dialHTTP(address string, callers []caller, answer answerFunc) (link, error) {
	l := &httpLink{address: address, answer: answer, conns: map[*httpConn]bool{}}
	for _, c := range callers {
		l.heads = append(l.heads, "POST /v1/verifications HTTP/1.1\r\nHost: "+address+
			"\r\nAuthorization: Bearer "+Key(c.tenant, c.class)+"\r\nContent-Type: application/json\r\nContent-Length: ")
	}
	for range warmConns {
		c, err := l.dial()
		if err != nil {
			l.close()
			return nil, err
		}
		l.release(c)
	}
	return l, nil
}

func (l *httpLink) dial() (*httpConn, error) {
	conn, err := net.DialTimeout("tcp", l.address, time.Second)
	if err != nil {
		return nil, err
	}
	c := &httpConn{Conn: conn, awaiting: -1}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = true
	go l.read(c)
	return c, nil
}

func (l *httpLink) send(n, caller int, body []byte) bool {
	c := l.claim(n)
	for c == nil {
		fresh, err := l.grow()
		if err != nil {
			return false
		}
		l.release(fresh)
		c = l.claim(n)
	}
	l.request = strconv.AppendInt(append(l.request[:0], l.heads[caller]...), int64(len(body)), 10)
	l.request = append(append(l.request, "\r\n\r\n"...), body...)
	_, _ = c.Write(l.request) // its reader reports a broken connection
	return true
}

func (l *httpLink) grow() (*httpConn, error) {
	l.mu.Lock()
	open := len(l.conns)
	l.mu.Unlock()
	if open >= maxConns {
		return nil, ErrShort
	}
	return l.dial()
}

// claim takes the connection that was used last, skipping any that have closed.
func (l *httpLink) claim(n int) *httpConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.idle) > 0 {
		c := l.idle[len(l.idle)-1]
		if l.idle = l.idle[:len(l.idle)-1]; l.conns[c] {
			c.awaiting = n
			return c
		}
	}
	return nil
}

// release makes c idle, and returns the request that it carried.
func (l *httpLink) release(c *httpConn) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, c.awaiting = c.awaiting, -1
	l.idle = append(l.idle, c)
	return n
}

func (l *httpLink) read(c *httpConn) {
	reader := bufio.NewReader(c)
	var body bytes.Buffer
	for {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			break
		}
		body.Reset()
		_, err = body.ReadFrom(response.Body)
		if response.Body.Close() != nil || err != nil {
			break
		}
		if n := l.release(c); n >= 0 {
			l.answer(n, response.StatusCode, body.Bytes())
		}
	}
	c.Close()
	l.mu.Lock()
	delete(l.conns, c)
	n := c.awaiting
	l.mu.Unlock()
	if n >= 0 {
		l.answer(n, 0, nil)
	}
}

func (l *httpLink) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.Close()
	}
}

package load

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"time"
)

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
	var buffer []byte
	for {
		status, body, err := readResponse(reader, buffer)
		if err != nil {
			break
		}
		if n := l.release(c); n >= 0 {
			l.answer(n, status, body)
		}
		buffer = body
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

// readResponse gives the status, and the body in the buffer that it is handed.
// Unlike http.ReadResponse it keeps no header, since most answers in a flood
// are refusals of which only the status matters.
func readResponse(reader *bufio.Reader, buffer []byte) (status int, body []byte, err error) {
	line, err := reader.ReadSlice('\n')
	if err != nil {
		return 0, nil, err
	}
	if len(line) < len("HTTP/1.1 200") {
		return 0, nil, errors.New("the answer has no status line")
	}
	status, err = strconv.Atoi(string(line[len("HTTP/1.1 "):len("HTTP/1.1 200")]))
	length := -1
	for err == nil && len(line) > len("\r\n") {
		line, err = reader.ReadSlice('\n')
		if value, found := bytes.CutPrefix(line, []byte("Content-Length:")); found && err == nil {
			length, err = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
	}
	switch {
	case err != nil:
	case length >= 0:
		body = slices.Grow(buffer[:0], length)[:length]
		_, err = io.ReadFull(reader, body)
	default: // a long verdict comes in chunks
		if body, err = io.ReadAll(httputil.NewChunkedReader(reader)); err == nil {
			_, err = reader.Discard(len("\r\n"))
		}
	}
	return status, body, err
}

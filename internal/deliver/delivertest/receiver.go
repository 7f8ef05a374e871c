// Package delivertest gives a test something to deliver to.
package delivertest

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/network"
)

// Secret makes a well-formed webhook secret of a word.
func Secret(word string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%-32s", word))
}

// Request is one that a Receiver got.
type Request struct {
	At     time.Time
	URI    string
	Header http.Header
	Body   []byte
	// Accepted says that the Receiver was healthy.
	Accepted bool
}

// ID is the request's webhook-id.
func (r Request) ID() string { return r.Header.Get("webhook-id") }

// Receiver is an HTTP server that keeps what it is sent. It is on loopback, or
// under bustest.Simulate in memory.
type Receiver struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	fault    http.HandlerFunc
	requests []Request
	accepted int
}

// NewReceiver starts a healthy one, which answers 202.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{t: t}
	socket, err := network.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: socket, Config: &http.Server{Handler: http.HandlerFunc(r.serve)}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.URL = server.URL
	return r
}

func (r *Receiver) serve(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return // the sender was killed
	}
	r.mu.Lock()
	fault := r.fault
	r.requests = append(r.requests, Request{time.Now(), req.RequestURI, req.Header, body, fault == nil})
	if fault == nil {
		r.accepted++
	}
	r.mu.Unlock()
	if fault != nil {
		fault(w, req)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// Break hands requests to fault from now on.
func (r *Receiver) Break(fault http.HandlerFunc) *Receiver {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
	return r
}

// Heal undoes Break.
func (r *Receiver) Heal() { r.Break(nil) }

// Status is a fault that answers with a status, and with headers given as name and value.
func Status(status int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
	}
}

// Hang is a fault that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Requests are all so far.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Await waits for n requests, and returns all so far.
func (r *Receiver) Await(n int) []Request {
	r.t.Helper()
	bustest.Eventually(r.t, fmt.Sprint(n, " requests"), func() bool { return len(r.Requests()) >= n })
	return r.Requests()
}

// AwaitAccepted waits until n requests were accepted, and returns all such.
func (r *Receiver) AwaitAccepted(n int) []Request {
	r.t.Helper()
	bustest.Eventually(r.t, fmt.Sprint(n, " accepted requests"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.accepted >= n
	})
	return slices.DeleteFunc(r.Requests(), func(r Request) bool { return !r.Accepted })
}

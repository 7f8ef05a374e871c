// Package bustest gives a test a real, file-backed NATS server.
package bustest

import (
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// Patience is how long a test waits for what should happen at once. It is
// generous because it is only ever spent on a failure.
const Patience = 60 * time.Second

// Server is a NATS server that stops with the test. It is on loopback, or under
// Simulate in memory.
type Server struct {
	t       testing.TB
	options server.Options
	running atomic.Pointer[server.Server]
}

// NewServer starts one.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
		DontListen: simulated,
	}}
	s.Start()
	if !simulated {
		s.options.Port = s.running.Load().Addr().(*net.TCPAddr).Port
	}
	t.Cleanup(s.Stop)
	return s
}

// Start brings a stopped server back, with its port and its data.
func (s *Server) Start() {
	s.t.Helper()
	running, err := server.NewServer(s.options.Clone())
	if err != nil {
		s.t.Fatal(err)
	}
	running.Start()
	if !running.ReadyForConnections(Patience) {
		s.t.Fatal("NATS did not start")
	}
	s.running.Store(running)
}

// Stop shuts the server down.
func (s *Server) Stop() {
	s.running.Load().Shutdown()
	s.running.Load().WaitForShutdown()
}

// Dir is where the server keeps its files.
func (s *Server) Dir() string { return s.options.StoreDir }

// URL is where clients connect.
func (s *Server) URL() string { return s.running.Load().ClientURL() }

// InProcessConn connects to the server without a socket.
func (s *Server) InProcessConn() (net.Conn, error) { return s.running.Load().InProcessConn() }

// Connect gives a new connection, with the streams set up.
func (s *Server) Connect() *bus.Bus {
	s.t.Helper()
	var options []nats.Option
	if simulated {
		options = append(options, nats.InProcessServer(s))
	}
	b, err := bus.Connect(s.URL(), slog.New(slog.DiscardHandler), options...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(b.Close)
	Eventually(s.t, "the connection", func() bool { return b.Connected() == nil })
	if err := b.Setup(s.t.Context(), bus.Limits{Replicas: 1}); err != nil {
		s.t.Fatal(err)
	}
	return b
}

// Eventually waits for a condition, and fails the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for wait := time.Millisecond; !holds(); wait = min(2*wait, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(wait)
	}
}

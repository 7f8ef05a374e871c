package bustest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/fuseline/fuseline/internal/bus"
)

// Cluster is three NATS servers on loopback, named n0 to n2. It cannot run under Simulate.
type Cluster []*Server

// Servers must know each other's ports before they listen. These are below the ports
// that the system gives out, so no connection takes one in the meantime.
var (
	firstPort  = 15000 + rand.Int64N(15000)
	portsTried atomic.Int64
)

func freePort(t testing.TB) int {
	t.Helper()
	for {
		port := firstPort + portsTried.Add(1)
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil && free.Close() == nil {
			return int(port)
		}
		if portsTried.Load() > 1000 {
			t.Fatal(err)
		}
	}
}

// NewCluster starts one, and waits until its leader has heard from every server.
func NewCluster(t testing.TB) (c Cluster) {
	t.Helper()
	ports, routes := []int{freePort(t), freePort(t), freePort(t)}, []string{}
	for _, port := range ports {
		routes = append(routes, fmt.Sprint("nats://127.0.0.1:", port))
	}
	for i, port := range ports {
		s := &Server{t: t, options: server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: freePort(t), JetStream: true, StoreDir: t.TempDir(),
			NoSigs: true, NoLog: true, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
		}}
		s.Start()
		t.Cleanup(s.Stop)
		c = append(c, s)
	}
	Eventually(t, "a cluster of three", func() bool {
		for _, s := range c {
			if running := s.running.Load(); running.JetStreamIsLeader() {
				return len(running.JetStreamClusterPeers()) == len(c)
			}
		}
		return false
	})
	return c
}

// URL lists the servers for a client.
func (c Cluster) URL() string { return c[0].URL() + "," + c[1].URL() + "," + c[2].URL() }

// Connect gives a new connection, with the streams set up on every server.
func (c Cluster) Connect() *bus.Bus {
	t := c[0].t
	t.Helper()
	b, err := bus.Connect(c.URL(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	Eventually(t, "the streams", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		return b.Setup(ctx, bus.Limits{Replicas: len(c)}) == nil
	})
	return b
}

// Leader waits for a stream to have one.
func (c Cluster) Leader(stream string) (leader *Server) {
	c[0].t.Helper()
	Eventually(c[0].t, "a leader", func() bool {
		for _, leader = range c {
			if leader.running.Load().JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
				return true
			}
		}
		return false
	})
	return leader
}

// StopJetStream is what a server does by itself when its disk is full. It keeps its clients and its routes.
func (s *Server) StopJetStream() {
	s.t.Helper()
	if err := s.running.Load().ShutdownJetStream(); err != nil {
		s.t.Fatal(err)
	}
}

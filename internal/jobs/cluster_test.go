package jobs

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
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// cluster is three NATS servers on loopback.
type cluster []*server.Server

// Servers must know each other's ports before they listen. These are below the ports
// that the system gives out, so no connection takes one in the meantime.
var (
	firstPort  = 15000 + rand.Int64N(15000)
	portsTried atomic.Int64
)

func startCluster(t *testing.T) (c cluster) {
	t.Helper()
	var ports []int
	var routes []string
	for len(ports) < 3 {
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", firstPort+portsTried.Add(1)))
		if err != nil && portsTried.Load() < 1000 {
			continue
		}
		must(t, err)
		ports, routes = append(ports, free.Addr().(*net.TCPAddr).Port), append(routes, "nats://"+free.Addr().String())
		must(t, free.Close())
	}
	for i, port := range ports {
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(),
			NoSigs: true, NoLog: true, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
		})
		must(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		c = append(c, s)
	}
	bustest.Eventually(t, "a cluster of three", func() bool {
		for _, s := range c {
			if s.JetStreamIsLeader() {
				return len(s.JetStreamClusterPeers()) == len(c)
			}
		}
		return false
	})
	return c
}

func (c cluster) connect(t *testing.T) *bus.Bus {
	t.Helper()
	b, err := bus.Connect(c[0].ClientURL()+","+c[1].ClientURL()+","+c[2].ClientURL(), slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(b.Close)
	bustest.Eventually(t, "the streams", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		return b.Setup(ctx, bus.Limits{Replicas: len(c)}) == nil
	})
	return b
}

// createFirst stores the first job of a kind. In a cluster, a new stream is not
// placed, and takes no write, until every server has been heard from.
func (p *process) createFirst(t *testing.T, j Job) {
	t.Helper()
	bustest.Eventually(t, "the first job of its kind", func() bool {
		err := p.Create(t.Context(), j)
		if err != nil && !bus.Transient(err) {
			t.Fatal(err)
		}
		return err == nil
	})
}

func (c cluster) stopLeader(t *testing.T, stream string) {
	t.Helper()
	bustest.Eventually(t, "a leader", func() bool {
		for _, s := range c {
			if s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
				s.Shutdown()
				return true
			}
		}
		return false
	})
}

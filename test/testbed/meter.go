package testbed

import (
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/app/archivistrole"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/config"
)

// Benchmark starts a Service on the real clock and on loopback, with every role
// in one process, as in `fuseline serve`.
func Benchmark(b *testing.B, overlay string) *Service {
	b.Helper()
	s := &Service{Caller: newCaller(New(b, overlay))}
	s.startBroker("127.0.0.1:0")
	s.door = s.start("fuseline", ingestrole.Role(), fuserrole.Role(), archivistrole.Role(false), auditorrole.Role(false))
	s.fuser, s.URL, s.AdminURL = s.door, s.door.URL(), s.door.AdminURL()
	s.Eventually("the service to be ready", s.Ready)
	return s
}

func (s *Service) startBroker(listen string) {
	s.T.Helper()
	var err error
	s.broker, err = broker.Start(broker.Options{Dir: filepath.Join(s.DataDir, "nats"), Listen: listen, Config: s.config(), Log: s.logger("nats")})
	s.must(err)
	s.T.Cleanup(s.broker.Stop)
}

// Connect logs in to the NATS server as tenant acme.
func (s *Service) Connect() *nats.Conn {
	s.T.Helper()
	return s.connect(nats.UserInfo("acme", Key))
}

// ConnectAsService logs in as the roles do.
func (s *Service) ConnectAsService() *nats.Conn {
	s.T.Helper()
	return s.connect(nats.UserInfo(config.ServiceUser, NATSPassword))
}

func (s *Service) connect(options ...nats.Option) *nats.Conn {
	s.T.Helper()
	if s.broker.URL() == "" {
		options = append(s.broker.ClientOptions(), options...)
	}
	conn, err := nats.Connect(s.broker.URL(), options...)
	s.must(err)
	s.T.Cleanup(conn.Close)
	return conn
}

// Cost is what some work took. CPU and allocations are the whole process's, so
// they include the caller and the simulator.
type Cost struct {
	CPU                time.Duration
	Allocations, Bytes uint64
	// Messages are those that the roles sent to NATS and got from it.
	Messages uint64
}

// Measure gives the cost of work.
func (s *Service) Measure(work func()) Cost {
	s.T.Helper()
	before := s.spent()
	work()
	after := s.spent()
	return Cost{after.CPU - before.CPU, after.Allocations - before.Allocations, after.Bytes - before.Bytes, after.Messages - before.Messages}
}

func (s *Service) spent() Cost {
	var usage syscall.Rusage
	s.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	c := Cost{CPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), Allocations: memory.Mallocs, Bytes: memory.TotalAlloc}
	for _, p := range s.processes {
		stats := p.conn.Load().Stats()
		c.Messages += stats.InMsgs + stats.OutMsgs
	}
	return c
}

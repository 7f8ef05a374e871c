package testbed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/archivistrole"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/network"
)

// Service is the whole service at the shipped defaults, on a simulated clock: a
// NATS server, a process that is ingest, archivist and auditor, and a fuser. Time moves
// only when all of them wait, so time.Sleep is exact and work takes no time.
type Service struct {
	Caller

	broker      *broker.Broker
	door, fuser *process
	logs        syncBuffer

	mu     sync.Mutex
	events []event
	// processes are all that were started.
	processes   []*process
	connections map[string]*atomic.Int64 // by the URL of a Host
}

// event is a webhook or an alert that the service has delivered.
type event struct {
	Type string
	Data json.RawMessage
}

// process is an app.Process that the test can end.
type process struct {
	*app.Process
	// dataDir is empty for the world's.
	dataDir string
	roles   []app.Role
	link    natsLink
	conn    atomic.Pointer[nats.Conn]
	cancel  context.CancelFunc
	exited  chan struct{}
}

// Simulate starts a Service with an overlay on its config, and runs story
// against it under bustest.Simulate, so the test must not be parallel. Tenant
// acme's webhooks and the operator's alerts go to Events.
func Simulate(t *testing.T, overlay string, story func(*Service)) {
	t.Helper()
	simulate(t, overlay, story, ingestrole.Role(), archivistrole.Role(false), auditorrole.Role(false))
}

func simulate(t *testing.T, overlay string, story func(*Service), doorRoles ...app.Role) {
	t.Helper()
	bustest.Simulate(t, func(t *testing.T) { tell(t, overlay, story, doorRoles...) })
}

// SimulateBeforeMidnight is Simulate for a story that starts so long before a UTC day ends.
func SimulateBeforeMidnight(t *testing.T, left time.Duration, overlay string, story func(*Service)) {
	t.Helper()
	bustest.Simulate(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Now().Truncate(24 * time.Hour).Add(48*time.Hour - left)))
		tell(t, overlay, story, ingestrole.Role(), archivistrole.Role(false), auditorrole.Role(false))
	})
}

func tell(t *testing.T, overlay string, story func(*Service), doorRoles ...app.Role) {
	s := &Service{Caller: newCaller(newWorld(t)), connections: map[string]*atomic.Int64{}}
	t.Cleanup(s.finish)
	s.SimURL = s.Host(s.Sim)
	s.base = fmt.Sprintf(`
alerts: [{type: webhook, url: %[1]q}]
tenants: {acme: {webhooks: [{name: main, url: %[1]q, secret: %s}]}}`, s.Host(http.HandlerFunc(s.receive)), delivertest.Secret("acme"))
	s.Configure(overlay)

	s.startBroker("")
	s.door = s.start("ingest", doorRoles...)
	s.URL, s.AdminURL = s.door.URL(), s.door.AdminURL()
	s.StartFuser()
	s.Eventually("the service to be ready", s.Ready)
	story(s)
}

// finish runs once the service has stopped.
func (s *Service) finish() {
	s.Sim.Close()
	s.client.CloseIdleConnections()
	if s.T.Failed() {
		logs := s.Logs()
		s.T.Logf("the service logged:\n%s", logs[max(0, len(logs)-6000):])
	}
}

// Logs is all that the service has written.
func (s *Service) Logs() string { return s.logs.String() }

// FuserMetrics is the fuser's /metrics page.
func (s *Service) FuserMetrics() string {
	s.T.Helper()
	resp := s.Send(http.MethodGet, s.fuser.AdminURL()+"/metrics", OperatorToken, nil)
	if resp.Status != http.StatusOK {
		s.T.Fatalf("read the fuser's metrics: %s", resp)
	}
	return string(resp.Body)
}

func (s *Service) config() *config.Config {
	s.T.Helper()
	cfg, err := config.Load(s.ConfigPath, vendors.Types())
	s.must(err)
	return cfg
}

func (s *Service) logger(role string) *slog.Logger {
	return slog.New(slog.NewTextHandler(&s.logs, nil)).With("role", role)
}

func (s *Service) start(name string, roles ...app.Role) *process {
	s.T.Helper()
	return s.startAs(&process{}, name, roles...)
}

func (s *Service) startAs(p *process, name string, roles ...app.Role) *process {
	s.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p.roles, p.cancel, p.exited = roles, cancel, make(chan struct{})
	s.processes = append(s.processes, p)
	var err error
	p.Process, err = app.Open(app.Options{
		Name: name, Roles: roles, Config: s.config(), ConfigPath: s.ConfigPath, DataDir: cmp.Or(p.dataDir, s.DataDir), Log: s.logger(name),
		Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0",
		NATSURL: "nats://127.0.0.1:0", NATSOptions: append(s.broker.ClientOptions(), p.link.intercept, nats.ConnectHandler(p.conn.Store)),
	})
	s.must(err)
	go func() {
		defer close(p.exited)
		if err := p.Run(ctx); err != nil {
			s.T.Errorf("the %s failed: %v", name, err)
		}
	}()
	s.T.Cleanup(p.stop)
	select {
	case <-p.Started():
	case <-p.exited:
		s.T.FailNow()
	}
	return p
}

func (p *process) stop() {
	p.cancel()
	<-p.exited
}

// StartFuser starts a new fuser, after StopFuser or KillFuser.
func (s *Service) StartFuser() {
	s.T.Helper()
	s.fuser = s.start("fuser", fuserrole.Role())
}

// StartFuserToFreeze is StartFuser. After freeze, the fuser takes, acks and stores nothing until thaw.
func (s *Service) StartFuserToFreeze() (freeze func() (thaw func())) {
	s.T.Helper()
	p := s.startAs(&process{link: natsLink{faulty: true}}, "fuser", fuserrole.Role())
	s.fuser = p
	return func() func() { return p.link.delayAll("") }
}

// StopFuser ends the fuser as SIGTERM does.
func (s *Service) StopFuser() { s.fuser.stop() }

// KillFuser cuts the fuser off from NATS for good, so that, as after kill -9,
// it stores, acks and answers nothing more.
func (s *Service) KillFuser() {
	s.fuser.link.cut()
	s.fuser.cancel()
}

// CutFuserOff takes NATS from the fuser, which works on, until mend is called.
func (s *Service) CutFuserOff() (mend func()) {
	s.fuser.link.cut()
	return s.fuser.link.mend
}

// Reload puts a config with these overlays in force, in place of the earlier ones.
func (s *Service) Reload(overlays ...string) {
	s.T.Helper()
	s.Configure(overlays...)
	s.must(s.broker.Reload(s.config()))
	s.must(s.door.Reload(s.T.Context()))
	s.must(s.fuser.Reload(s.T.Context()))
}

// Host serves HTTP until the story ends, and gives the server's URL.
func (s *Service) Host(handler http.Handler) string {
	s.T.Helper()
	socket, err := network.Listen("")
	s.must(err)
	address, opened := "http://"+socket.Addr().String(), &atomic.Int64{}
	s.connections[address] = opened
	server := &http.Server{Handler: handler, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}}
	go func() { _ = server.Serve(socket) }() // it ends when it is closed
	s.T.Cleanup(func() { server.Close() })
	return address
}

// Connections counts those that were ever made to a Host.
func (s *Service) Connections(url string) int64 { return s.connections[url].Load() }

func (s *Service) receive(_ http.ResponseWriter, r *http.Request) {
	var e event
	if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
		s.T.Errorf("read a delivery: %v", err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, e)
}

// Events gives the data of each event of this type so far, in order of arrival.
func Events[T any](s *Service, eventType string) (all []T) {
	s.T.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.events {
		if e.Type == eventType {
			var data T
			s.must(json.Unmarshal(e.Data, &data))
			all = append(all, data)
		}
	}
	return all
}

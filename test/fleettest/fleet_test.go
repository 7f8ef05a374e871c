//go:build linux && fleet

package fleettest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

const repository = "../.."

// Each process has an address of its own, so its ports survive a restart.
const (
	publicPort  = ":18080"
	adminPort   = ":18081"
	natsPort    = ":14222"
	routePort   = ":16222"
	monitorPort = ":18222"
	unusedPort  = ":16223"
)

// fleet is the shape of docker-compose.yml, as processes, with a link that can
// be cut between each pair of nodes and between each fuser and the providers.
type fleet struct {
	t        testing.TB
	dir      string
	network  string
	sim      *sim.Sim
	observer *bus.Bus
	// receiverURL gets the webhooks and the alerts.
	receiverURL string
	// source is what the roles and the operator's commands are built from.
	source testbed.Source
	// newcomer numbers the tenant and the provider that a reload added, if one has.
	newcomer int

	nodes, ingests, fusers, archivists []*process
	auditor                            *process
	// all has every process, with any that a fault added.
	all []*process
	// mounted are those whose disk is a tmpfs.
	mounted []*process
	links   map[*process][]*link
}

func newFleet(t testing.TB, receiverURL string) *fleet {
	var random [2]byte
	must(rand.Read(random[:]))
	f := &fleet{
		t: t, dir: must(os.MkdirTemp("", "fuseline-fleet")), network: fmt.Sprintf("127.%d.%d.", 1+random[0]%254, random[1]),
		sim: sim.New(sim.Options{}), links: map[*process][]*link{}, receiverURL: receiverURL,
	}
	providers := httptest.NewServer(f.sim)
	t.Cleanup(func() { f.sim.Close(); providers.Close() })
	t.Cleanup(f.close)

	f.addNodes()
	for i := range 2 {
		p := f.addRole(fmt.Sprint("ingest", i+1), "ingest", providers.URL)
		p.args = append(p.args, "--listen", p.host+publicPort)
		f.ingests = append(f.ingests, p)
	}
	for i := range 3 {
		toProviders := newLink(t, "127.0.0.1", providers.Listener.Addr().String())
		p := f.addRole(fmt.Sprint("fuser", i+1), "fuser", "http://"+toProviders.address)
		f.fusers, f.links[p] = append(f.fusers, p), []*link{toProviders}
	}
	f.auditor = f.addRole("auditor", "auditor", providers.URL)
	for i := range 2 {
		f.archivists = append(f.archivists, f.addRole(fmt.Sprint("archivist", i+1), "archivist", providers.URL))
	}
	return f
}

func (f *fleet) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fleet) dataDir(p *process) string { return filepath.Join(p.disk, "data") }

func (f *fleet) add(name string) *process {
	p := &process{t: f.t, name: name, host: fmt.Sprint(f.network, len(f.all)+1), logFile: f.path(name + ".log"), env: []string{}}
	p.disk = f.path(name + ".disk")
	if err := os.Mkdir(p.disk, 0o700); err != nil {
		f.t.Fatal(err)
	}
	f.all = append(f.all, p)
	return p
}

func (f *fleet) addNodes() {
	for i := range 3 {
		f.nodes = append(f.nodes, f.add(fmt.Sprint("nats", i+1)))
	}
	for _, node := range f.nodes {
		var routes []string
		for _, peer := range except(f.nodes, node) {
			route := newLink(f.t, peer.host, peer.host+routePort)
			routes = append(routes, "nats://"+route.address)
			f.links[node], f.links[peer] = append(f.links[node], route), append(f.links[peer], route)
		}
		node.readyURL = "http://" + node.host + monitorPort + "/healthz"
		node.args = []string{
			testbed.Binary(f.t, "nats-server"), "--config", f.path("nats.conf"), "--name", node.name, "--store_dir", f.dataDir(node),
			"--addr", node.host, "--port", natsPort[1:], "--http_port", monitorPort[1:],
			"--cluster", "nats://" + node.host + routePort, "--routes", strings.Join(routes, ","),
			// Nodes would otherwise learn each other's real addresses, and go around the links.
			"--cluster_advertise", node.host + unusedPort,
		}
	}
}

func (f *fleet) addRole(name, role, providersURL string) *process {
	p := f.add(name)
	p.readyURL, p.env = "http://"+p.host+adminPort+"/readyz", []string{"SIM_URL=" + providersURL}
	p.args = []string{
		testbed.Binary(f.t, role), "--config", f.path("fuseline.yaml"), "--data-dir", f.dataDir(p),
		"--admin-listen", p.host + adminPort, "--nats-url", f.natsURL(),
	}
	return p
}

func (f *fleet) natsURL() string { return strings.Join(urls("nats://", f.nodes, natsPort), ",") }

func urls(scheme string, processes []*process, port string) (urls []string) {
	for _, p := range processes {
		urls = append(urls, scheme+p.host+port)
	}
	return urls
}

func except(processes []*process, p *process) []*process {
	return slices.DeleteFunc(slices.Clone(processes), func(q *process) bool { return q == p })
}

func (f *fleet) roles() []*process {
	return slices.Concat(f.ingests, f.fusers, []*process{f.auditor}, f.archivists)
}

func (f *fleet) members() []*process { return slices.Concat(f.nodes, f.roles()) }

// start starts every member in the given order, with no wait between them.
func (f *fleet) start(order []*process) {
	writeFile(f.t, f.path("nats.conf"), string(must(os.ReadFile(repository+"/deploy/nats.conf"))))
	f.writeConfig()
	f.writeAccounts()
	for _, p := range order {
		p.start()
	}
	awaitReady(f.t, order...)
	f.observer = observe(f.t, f.natsURL(), natsPassword)
}

// observe connects to the service's own account.
func observe(t testing.TB, url, password string) *bus.Bus {
	b := must(bus.Connect(url, slog.New(slog.DiscardHandler), nats.UserInfo(config.ServiceUser, password), nats.IgnoreDiscoveredServers()))
	t.Cleanup(b.Close)
	await(t, "a connection to NATS", b.Connected)
	return b
}

func (f *fleet) cut(p *process, state linkState) {
	for _, l := range f.links[p] {
		l.set(state)
	}
}

// leaderOf finds the node that leads a stream.
func (f *fleet) leaderOf(stream string) *process {
	name := leaderOf(f.t, f.observer, stream)
	return f.nodes[slices.IndexFunc(f.nodes, func(p *process) bool { return p.name == name })]
}

func leaderOf(t testing.TB, b *bus.Bus, name string) (leader string) {
	await(t, "a leader of "+name, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stream, err := b.JS.Stream(ctx, name)
		if err != nil {
			return err
		}
		if leader = stream.CachedInfo().Cluster.Leader; leader == "" {
			return errors.New("it has none")
		}
		return nil
	})
	return leader
}

// cli runs an operator's command against the auditor.
func (f *fleet) cli(args ...string) string {
	f.t.Helper()
	return run(f.t, f.command(args...))
}

func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.Command(f.source.Binary(f.t, "fuseline"), args...)
	cmd.Env = []string{
		"SIM_URL=http://" + f.network + "1" + unusedPort,
		"FUSELINE_ADMIN_TOKEN=" + operatorToken, "FUSELINE_ADMIN_URL=http://" + f.auditor.host + adminPort,
	}
	return cmd
}

func (f *fleet) close() {
	for _, p := range f.all {
		if p.running() {
			p.kill()
		}
	}
	f.unmountDisks()
	if f.t.Failed() {
		f.t.Logf("the logs and data are kept in %s", f.dir)
	} else {
		os.RemoveAll(f.dir)
	}
}

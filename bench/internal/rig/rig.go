// Package rig starts the simulator and a service to measure, each in a process
// of its own on loopback, and removes every trace of them afterwards.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

// The tenants. Each has a key for every class.
const (
	Tenant = "acme"
	Other  = "other"
)

// What may be started, besides a peer.
const (
	Fuseline = "fuseline"
	Nothing  = "nothing" // only the simulator
)

const (
	adminToken      = "bench-admin-token-of-no-value"
	servicePassword = "bench-service-password"
)

// Setup says what to start. Settings that it leaves out keep Fuseline's defaults.
type Setup struct {
	Service   string // Fuseline if empty
	Seats     int    // for each provider
	Providers Behaviour

	SyncAlways   bool
	MaxVerdicts  int
	TenantYAML   string // more lines of Tenant's section, indented by 4
	FeaturesYAML string // the features section, in flow style

	// With Fusers, the roles are separate processes on a cluster of NATSNodes,
	// each holding a replica.
	Fusers, NATSNodes int
}

// Rig is a running Setup.
type Rig struct {
	Config     *config.Config
	HTTP, NATS string // the service's addresses

	binaries, self, dir string
	configPath          string
	sim, admin          string
	processes           []*process
}

// Start returns once everything is ready. Binaries is the folder of Fuseline's commands.
func Start(ctx context.Context, binaries string, s Setup) (*Rig, error) {
	r := &Rig{binaries: binaries, HTTP: freeAddress(), NATS: freeAddress(), sim: freeAddress(), admin: freeAddress()}
	var err error
	if r.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "fuseline-bench-"); err != nil {
		return nil, err
	}
	if err := r.start(ctx, s); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

func (r *Rig) start(ctx context.Context, s Setup) (err error) {
	if r.configPath, err = r.write("fuseline.yaml", r.configText(s)); err != nil {
		return err
	}
	if r.Config, err = config.Load(r.configPath, vendors.Types()); err != nil {
		return err
	}
	if err := r.spawnChild("sim", r.sim); err != nil {
		return err
	}
	switch service := cmp.Or(s.Service, Fuseline); {
	case service == Nothing:
	case service != Fuseline:
		err = r.spawnPeer(service)
	case s.Fusers > 0:
		err = r.spawnFleet(s)
	default:
		err = r.spawnRole(Fuseline, r.admin, "serve", "--listen", r.HTTP, "--nats-listen", r.NATS)
	}
	if err != nil {
		return err
	}
	for _, p := range r.processes {
		if err := p.awaitReady(ctx); err != nil {
			return err
		}
	}
	return r.Behave(ctx, sim.All, sim.All, s.Providers)
}

// Stop ends every process and deletes their data.
func (r *Rig) Stop() {
	for _, p := range slices.Backward(r.processes) {
		p.stop(os.Kill)
	}
	_ = os.RemoveAll(r.dir) // it is a temporary directory anyway
}

func (r *Rig) configText(s Setup) string {
	text := sim.ProvidersYAML("http://" + r.sim)
	if s.Seats > 0 {
		text = strings.ReplaceAll(text, "    weight:", fmt.Sprintf("    max_concurrent: %d\n    weight:", s.Seats))
	}
	sync := config.SyncInterval
	if s.SyncAlways {
		sync = config.SyncAlways
	}
	text += fmt.Sprintf("nats: {password: %s, sync: %s, replicas: %d}\n", servicePassword, sync, max(1, s.NATSNodes))
	text += fmt.Sprintf("admin: {tokens: [{name: bench, secret: %s, role: operator}]}\n", adminToken)
	if s.MaxVerdicts > 0 {
		text += fmt.Sprintf("retention: {max_verdicts: %d}\n", s.MaxVerdicts)
	}
	if s.FeaturesYAML != "" {
		text += "features: " + s.FeaturesYAML + "\n"
	}
	text += "tenants:\n"
	for _, tenant := range []string{Tenant, Other} {
		// The bucket is checked on every request, and never empty.
		text += fmt.Sprintf("  %s:\n    rate: 1000000\n    nats_password: %s\n    keys:\n", tenant, load.NATSPassword)
		for class := range lanes.Class(lanes.Classes) {
			text += fmt.Sprintf("      - {secret: %s, classes: [%s]}\n", load.Key(tenant, class), class)
		}
		if tenant == Tenant {
			text += s.TenantYAML + "\n"
		}
	}
	return text
}

func (r *Rig) write(name, text string) (path string, err error) {
	path = filepath.Join(r.dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// path names something of the next process's own.
func (r *Rig) path(name string) string {
	return filepath.Join(r.dir, name+"-"+strconv.Itoa(len(r.processes)))
}

func (r *Rig) spawn(name, readyAddress string, command ...string) error {
	p := &process{command: command, logPath: r.path(name) + ".log", readyURL: "http://" + readyAddress + "/readyz"}
	if err := p.start(); err != nil {
		return err
	}
	r.processes = append(r.processes, p)
	return nil
}

func (r *Rig) spawnChild(kind, address string, args ...string) error {
	return r.spawn(kind, address, append([]string{r.self, childFlag, kind, address}, args...)...)
}

func (r *Rig) spawnRole(name, admin string, args ...string) error {
	command := append([]string{filepath.Join(r.binaries, name)}, args...)
	return r.spawn(name, admin, append(command, "--config", r.configPath, "--data-dir", r.path(name), "--admin-listen", admin)...)
}

func (r *Rig) spawnPeer(name string) error {
	natsConfig, err := r.write("nats.conf", fmt.Sprintf("listen: %q\n", r.NATS))
	if err != nil {
		return err
	}
	return r.spawnChild(name, r.HTTP, r.configPath, natsConfig)
}

func (r *Rig) spawnFleet(s Setup) error {
	clients, routes := []string{r.NATS}, []string{freeAddress()}
	for len(clients) < s.NATSNodes {
		clients, routes = append(clients, freeAddress()), append(routes, freeAddress())
	}
	for i, address := range clients {
		text := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream { store_dir: %q }\n", i, address, r.path("nats"))
		if len(clients) > 1 {
			text += fmt.Sprintf("cluster { name: bench, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		path, err := r.write(fmt.Sprintf("nats-%d.conf", i), text+broker.Accounts(r.Config, servicePassword))
		if err == nil {
			err = r.spawnChild("nats", freeAddress(), path)
		}
		if err != nil {
			return err
		}
	}
	for i := range s.Fusers {
		if err := r.spawnRole("fuser", freeAddress(), "--nats-url", serviceURL(clients[i%len(clients)])); err != nil {
			return err
		}
	}
	return r.spawnRole("ingest", r.admin, "--listen", r.HTTP, "--nats-url", serviceURL(r.NATS))
}

func serviceURL(address string) string {
	return "nats://" + config.ServiceUser + ":" + servicePassword + "@" + address
}

// Restart stops the service, cleanly or not, and returns how long it then
// takes to be ready again.
func (r *Rig) Restart(ctx context.Context, cleanly bool) (time.Duration, error) {
	service := r.processes[len(r.processes)-1]
	if cleanly {
		service.stop(syscall.SIGTERM)
	} else {
		service.stop(os.Kill)
	}
	start := time.Now()
	if err := service.start(); err != nil {
		return 0, err
	}
	err := service.awaitReady(ctx)
	return time.Since(start), err
}

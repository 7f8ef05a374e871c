// Package rig starts the simulator and a service to measure, each in a process
// of its own on loopback, and removes every trace of them afterwards.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/internal/archivist"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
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

// Rig is a running Setup.
type Rig struct {
	Service    string
	Config     *config.Config
	HTTP, NATS string // the service's addresses

	binaries, self, dir string
	configPath          string
	sim, admin          string
	processes           []*process
	delayed             net.Listener // in front of NATS, with Setup.NATSDelay
}

// Start returns once everything is ready. Binaries is the folder of Fuseline's commands.
func Start(ctx context.Context, binaries string, s Setup) (*Rig, error) {
	r := &Rig{Service: cmp.Or(s.Service, Fuseline), binaries: binaries, HTTP: freeAddress(), NATS: freeAddress(), sim: freeAddress(), admin: freeAddress()}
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
	switch {
	case r.Service == Nothing:
	case r.Service != Fuseline:
		err = r.spawnPeer(r.Service)
	case s.Fusers > 0:
		err = r.spawnFleet(s)
	default:
		if s.Archive != "" {
			if err := cloneArchive(s.Archive, archivist.Folder(r.path(Fuseline))); err != nil {
				return err
			}
		}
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
	if r.delayed != nil {
		r.delayed.Close()
	}
	_ = os.RemoveAll(r.dir) // it is a temporary directory anyway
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
	if s.NATSDelay > 0 {
		var err error
		if r.delayed, err = delay(r.NATS, s.NATSDelay); err != nil {
			return err
		}
		clients = []string{r.delayed.Addr().String()}
	}
	if err := r.spawnRole("archivist", freeAddress(), "--nats-url", serviceURL(clients[0])); err != nil {
		return err
	}
	for i := range s.Fusers {
		if err := r.spawnRole("fuser", freeAddress(), "--nats-url", serviceURL(clients[i%len(clients)])); err != nil {
			return err
		}
	}
	return r.spawnRole("ingest", r.admin, "--listen", r.HTTP, "--nats-url", serviceURL(clients[0]))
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

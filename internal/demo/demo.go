// Package demo runs the real service among simulated carriers, and tells what
// happens to it as they fail. It reaches the service only as a tenant or an
// operator would, and reports only what came back.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/serve"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

// Options configure a run of the demo.
type Options struct {
	// DataDir is left in place after the run. Without one, a temporary folder is made and removed.
	DataDir                         string
	Listen, AdminListen, NATSListen string
	// Beat is the unit of the story's pauses and cooldowns: a second if zero.
	Beat time.Duration

	Out io.Writer
	Log *slog.Logger
}

// demo is one run.
type demo struct {
	beat       time.Duration
	secrets    secrets
	simulators *simulators
	narrator   *narrator

	addresses addresses
	clients   *clients
	traffic   *traffic

	// hiddenSwapVerdict is the first verdict on hiddenSwap, during the outage, and nil if that scene went wrong.
	hiddenSwapVerdict *streams.Verdict
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) (err error) {
	loopback, err := checkListeners(o)
	if err != nil {
		return err
	}
	dir, err := claimFolder(o.DataDir)
	if err != nil {
		return err
	}
	if o.DataDir == "" {
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}

	d := &demo{beat: cmp.Or(o.Beat, time.Second), secrets: newSecrets(loopback), narrator: &narrator{out: o.Out}}
	if d.simulators, err = startSimulators(d.secrets.webhook); err != nil {
		return err
	}
	defer d.simulators.close()
	process, err := d.open(o, dir)
	if err != nil {
		return err
	}
	d.addresses = addresses{reachable(process.URL()), reachable(process.AdminURL()), reachable(process.NATSURL())}
	d.simulators.telnyx.SetWebhookURL(d.addresses.api + "/v1/carrier-events/telnyx")

	// The service stops only after the callers have, so that no request fails at the end.
	serving, stopService := context.WithCancel(context.WithoutCancel(ctx))
	defer stopService()
	calling, stopCallers := context.WithCancel(ctx)
	defer stopCallers()
	var callers sync.WaitGroup
	callers.Go(func() {
		defer stopService()
		select {
		case <-process.Started():
			err = d.perform(calling)
		case <-calling.Done():
		}
	})
	served := process.Run(serving)
	stopCallers()
	callers.Wait()
	return errors.Join(served, err)
}

func (d *demo) open(o Options, dir string) (*app.Process, error) {
	path := filepath.Join(dir, configFile)
	if err := os.WriteFile(path, []byte(d.configYAML()), 0o600); err != nil {
		return nil, err
	}
	cfg, err := config.Load(path, vendors.Types())
	if err != nil {
		return nil, err
	}
	return serve.Open(app.Options{
		Config: cfg, ConfigPath: path, DataDir: dir, Log: o.Log,
		Listen: o.Listen, AdminListen: o.AdminListen, NATSListen: o.NATSListen, DemoRoutes: d.routes,
	})
}

// perform tells the story, and then keeps the traffic going.
func (d *demo) perform(ctx context.Context) (err error) {
	if d.clients, err = connect(d.addresses, d.secrets); err != nil {
		return fmt.Errorf("connect to the service: %w", err)
	}
	defer d.clients.close()
	d.traffic = &traffic{clients: d.clients, simulators: d.simulators, beat: d.beat}
	d.narrator.print(d.welcome())

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { d.traffic.signIns(ctx) })
	running.Go(func() { d.traffic.floods(ctx) })
	if d.tell(ctx); ctx.Err() == nil {
		d.narrator.print("\nStill running, with light traffic. Break things in the console; Ctrl-C stops it.\n  " + d.consoleLink() + "\n")
		d.traffic.payoutsAndCalls(ctx)
	}
	return nil
}

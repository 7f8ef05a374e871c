package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/serve"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/disktest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
)

const exampleKey = "example-key-0123456789abcdef"

const exampleConfig = `
admission: {slo: 2s}
features:
  default: {deadline: 20s, grace: 10s}
  payout: {posture: closed}
tenants:
  acme:
    call_countries: [US]
    keys: [{secret: ` + exampleKey + `, classes: [p1, p0], history: true}]
`

func TestMain(m *testing.M) {
	disktest.KeepInMemory()
	if err := withService(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// withService gives the examples the real service, on simulated carriers.
func withService(run func()) error {
	dir, err := os.MkdirTemp("", "fuseline-examples-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	carriers, voice := sim.New(sim.Options{}), telnyx.New(telnyx.Options{})
	for _, pattern := range telnyx.Patterns {
		carriers.Mount(pattern, voice)
	}
	simulator := httptest.NewServer(carriers)
	defer simulator.Close()
	defer voice.Close()

	cfg, err := config.Parse([]byte(exampleConfig+sim.ProvidersYAML(simulator.URL)+telnyx.VoiceYAML(simulator.URL)), dir, vendors.Types())
	if err != nil {
		return err
	}
	const anyPort = "127.0.0.1:0"
	service, err := serve.Open(app.Options{
		Config: cfg, DataDir: dir, Log: slog.New(slog.DiscardHandler),
		Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort,
	})
	if err != nil {
		return err
	}
	voice.SetWebhookURL(service.URL() + "/v1/carrier-events/telnyx")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- service.Run(ctx) }()
	select {
	case <-service.Started():
	case err := <-stopped:
		return fmt.Errorf("the service did not start: %w", err)
	}

	err = errors.Join(os.Setenv("FUSELINE_URL", service.URL()), os.Setenv("FUSELINE_KEY", exampleKey), os.Setenv("NATS_URL", service.NATSURL()))
	if err == nil {
		run()
	}
	stop()
	return errors.Join(err, <-stopped)
}

package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/bench/internal/peer"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

// childFlag as the first argument makes the benchmark's binary one of its own
// children: the simulator, a peer or a NATS server.
const childFlag = "--child"

// RunIfChild never returns in a process that a Rig started.
func RunIfChild() {
	if len(os.Args) < 4 || os.Args[1] != childFlag {
		return
	}
	fmt.Fprintln(os.Stderr, runChild(os.Args[2], os.Args[3], os.Args[4:]))
	os.Exit(1)
}

func runChild(kind, address string, args []string) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	switch kind {
	case "sim":
		calls := &callLog{}
		mux.Handle("GET "+callsPath, calls)
		mux.Handle("/", sim.New(sim.Options{Watch: calls.watch}))
	case "nats":
		if _, err := startNATS(args[0]); err != nil {
			return err
		}
	default:
		service, err := startPeer(kind, args[0], args[1])
		if err != nil {
			return err
		}
		mux.Handle("/", service)
	}
	return http.ListenAndServe(address, mux)
}

func startNATS(configPath string) (*server.Server, error) {
	options, err := server.ProcessConfigFile(configPath)
	if err != nil {
		return nil, err
	}
	options.NoSigs = true
	node, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	node.ConfigureLogger()
	node.Start()
	if !node.ReadyForConnections(startLimit) {
		return nil, errors.New("NATS did not start")
	}
	return node, nil
}

// startPeer embeds a NATS server, as "fuseline serve" does.
func startPeer(name, configPath, natsConfigPath string) (*peer.Service, error) {
	cfg, err := config.Load(configPath, vendors.Types())
	if err != nil {
		return nil, err
	}
	service, err := peer.New(context.Background(), name, cfg)
	if err != nil {
		return nil, err
	}
	node, err := startNATS(natsConfigPath)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect("", nats.InProcessServer(node))
	if err != nil {
		return nil, err
	}
	return service, service.Subscribe(context.Background(), conn)
}

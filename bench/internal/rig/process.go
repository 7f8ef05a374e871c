package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	startLimit = 5 * time.Minute // a store of millions takes a while
	stopLimit  = time.Minute
)

// process is a child that is ready when a URL answers 200.
type process struct {
	command  []string
	logPath  string
	readyURL string

	running *os.Process
	exited  chan struct{}
}

func (p *process) start() error {
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	// The caller's own NATS and proxy settings must not lead a child off loopback.
	for _, name := range []string{"TMPDIR", "GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.running, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // what matters is whether it served
		close(exited)
	}()
	return nil
}

func (p *process) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		_, err := fetch(ctx, http.MethodGet, p.readyURL, "")
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.fault(errors.New("it exited"))
		case <-ctx.Done():
			return p.fault(err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *process) fault(err error) error {
	log, _ := os.ReadFile(p.logPath) // it only adds to the error
	return fmt.Errorf("start %s: %w\n%s", filepath.Base(p.logPath), err, log[max(0, len(log)-2000):])
}

// stop returns once the process has gone. Signalling fails only if it has already.
func (p *process) stop(signal os.Signal) {
	_ = p.running.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(stopLimit):
		_ = p.running.Kill()
		<-p.exited
	}
}

var client = &http.Client{Transport: &http.Transport{}} // no proxy

func fetch(ctx context.Context, method, url, body string) ([]byte, error) {
	return fetchAs(ctx, adminToken, method, url, body)
}

func fetchAs(ctx context.Context, secret, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+secret)
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, answer)
	}
	return answer, err
}

// Ports are taken from below the range that systems give to outgoing
// connections, of which a run makes thousands.
const firstPort, portCount = 21_000, 10_000

var nextPort = os.Getpid() * 97 % portCount

func freeAddress() string {
	var address string
	for range portCount {
		nextPort = (nextPort + 1) % portCount
		address = "127.0.0.1:" + strconv.Itoa(firstPort+nextPort)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			break
		}
	}
	return address // if none was free, the child says so
}

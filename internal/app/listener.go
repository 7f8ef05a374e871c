package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	maxPublicConnections = 16_384
	maxAdminConnections  = 256
	maxHTTP2Streams      = 256
	// answerTimeout is longer than the longest deadline that a caller may ask for.
	answerTimeout = 75 * time.Second
)

// listener is an HTTP server. It answers probes from the start, and every other
// request with a 503 until opened is set.
type listener struct {
	socket net.Listener
	secure bool
	server *http.Server
	probes map[string]http.Handler
	mux    *http.ServeMux
	opened atomic.Bool
	// grace is how long requests get to finish at a stop.
	grace time.Duration
}

func (p *Process) listen() (err error) {
	o := p.options
	if o.CertFile != "" || o.KeyFile != "" {
		p.certificate = &certificate{certFile: o.CertFile, keyFile: o.KeyFile}
		if err := p.certificate.load(); err != nil {
			return err
		}
	}
	if p.admin, err = p.newListener(o.AdminListen, maxAdminConnections); err != nil {
		return fmt.Errorf("--admin-listen: %w", err)
	}
	p.admin.grace = 2 * time.Second
	p.admin.probes["/metrics"] = promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{})
	p.admin.mux.Handle("GET /debug/pprof/", p.forOperators(pprof.Index))
	p.admin.mux.Handle("GET /debug/pprof/profile", p.forOperators(pprof.Profile))
	p.admin.mux.Handle("GET /debug/pprof/trace", p.forOperators(pprof.Trace))
	if !slices.ContainsFunc(o.Roles, func(r Role) bool { return r.Public }) {
		return nil
	}
	if p.public, err = p.newListener(o.Listen, maxPublicConnections); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	p.public.grace, p.public.server.WriteTimeout = answerTimeout, answerTimeout
	return nil
}

func (p *Process) newListener(address string, maxConnections int) (*listener, error) {
	socket, err := network.Listen(address)
	if err != nil {
		return nil, err
	}
	p.closers = append(p.closers, func() { socket.Close() })
	bounded := newBoundedListener(socket, maxConnections)
	l := &listener{secure: p.certificate != nil, socket: bounded, mux: http.NewServeMux(), probes: map[string]http.Handler{
		"/healthz": probe(func() error { return nil }),
		"/readyz":  probe(p.ready.Err),
	}}
	l.server = &http.Server{
		Handler: l, ConnState: bounded.track, TLSConfig: p.certificate.config(), Protocols: &http.Protocols{},
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second, MaxHeaderBytes: 16 << 10,
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: maxHTTP2Streams, WriteByteTimeout: 30 * time.Second},
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
	}
	l.server.Protocols.SetHTTP1(true)
	l.server.Protocols.SetHTTP2(true)
	l.server.Protocols.SetUnencryptedHTTP2(true)
	return l, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "ok")
	}
}

// forOperators requires an operator's token. It guards the profiler, which costs
// CPU and reveals the process's internals.
func (p *Process) forOperators(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := admin.Authorize(p.config.Get(), r, admin.Operate, admin.AllTenants); err != nil {
			wire.WriteProblem(w, streams.NewProblem(streams.CodeUnauthorized, "profiles need an operator's token that sees every tenant"))
			return
		}
		h(w, r)
	}
}

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch h := l.probes[r.URL.Path]; {
	case h != nil:
		h.ServeHTTP(w, r)
	case l.opened.Load():
		l.mux.ServeHTTP(w, r)
	default:
		wire.WriteProblem(w, wire.Unavailable("the service is starting, or waiting for NATS"))
	}
}

func (l *listener) url() string {
	switch {
	case l == nil:
		return ""
	case l.secure:
		return "https://" + l.socket.Addr().String()
	}
	return "http://" + l.socket.Addr().String()
}

func (l *listener) run(ctx context.Context) error {
	failed := make(chan error, 1)
	go func() {
		if l.secure {
			failed <- l.server.ServeTLS(l.socket, "", "")
		} else {
			failed <- l.server.Serve(l.socket)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), l.grace)
	defer cancel()
	if err := l.server.Shutdown(grace); errors.Is(err, context.DeadlineExceeded) {
		l.server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Package broker runs the embedded NATS server, and defines the accounts that
// keep tenants apart on it or on an external one. Both kinds of server are
// configured from the same text, so their accounts cannot differ.
package broker

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/config"
)

// Options are fixed for the life of a Broker, apart from Config.
type Options struct {
	// Dir holds the streams.
	Dir string
	// Listen is host:port, where port 0 picks a free one. If it is empty,
	// only this process can connect.
	Listen string
	// TLS, if set, is required of connections from outside this process.
	TLS    *tls.Config
	Config *config.Config
	Log    *slog.Logger
}

// Broker is a server. It is safe for concurrent use.
type Broker struct {
	// running is nil while the server is stopped.
	running atomic.Pointer[instance]
	url     atomic.Pointer[string]
	// self is this process's login. Its password is random, so that a change of
	// nats.password does not disconnect the process.
	self login

	// Only a guarded server uses these.
	stopping chan struct{}
	stopOnce sync.Once
	guarded  chan struct{}
	low      bool
	noRoom   atomic.Pointer[error]

	mu       sync.Mutex
	options  Options
	accounts string
}

// instance is one run of the server.
type instance struct {
	*server.Server
	log *logger
}

// Start returns once the streams are recovered and clients can connect.
func Start(o Options) (*Broker, error) {
	b, err := newBroker(o)
	if err != nil {
		return nil, err
	}
	if err := b.start(); err != nil {
		return nil, err
	}
	return b, nil
}

func newBroker(o Options) (*Broker, error) {
	if o.Dir == "" {
		return nil, errors.New("start NATS: no data folder")
	}
	b := &Broker{options: o, stopping: make(chan struct{}), self: login{
		User:      config.ServiceUser + ".embedded", // no tenant's name has a dot
		Password:  config.Secret(rand.Text()),
		InProcess: true,
	}}
	b.url.Store(new(string))
	b.accounts = b.accountsFor(o.Config)
	return b, nil
}

func (b *Broker) start() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &instance{log: &logger{log: b.options.Log, fatal: make(chan error, 1)}}
	options, err := b.serverOptions(b.accounts)
	if err == nil {
		s.Server, err = server.NewServer(options)
	}
	if err != nil {
		return fmt.Errorf("start NATS: %w", err)
	}
	s.SetLogger(s.log, false, false)
	s.Start()
	for !s.ReadyForConnections(100 * time.Millisecond) {
		select {
		case err := <-s.log.fatal:
			s.Shutdown()
			s.WaitForShutdown()
			return fmt.Errorf("start NATS: %w", err)
		default:
		}
	}
	if address, listens := s.Addr().(*net.TCPAddr); listens {
		host, _, _ := net.SplitHostPort(b.options.Listen)
		b.options.Listen = net.JoinHostPort(host, strconv.Itoa(address.Port)) // a restart keeps the port that was picked
		b.url.Store(new("nats://" + address.String()))
	}
	b.running.Store(s)
	return nil
}

func (b *Broker) accountsFor(c *config.Config) string {
	service := []login{b.self}
	if c.NATS.Password != "" {
		service = append(service, login{User: config.ServiceUser, Password: c.NATS.Password})
	}
	return renderAccounts(c, service)
}

// syncInterval is how often streams are flushed to disk. A stream's writers wait
// during a flush, so it must be small: at the server's default of two minutes,
// flushing a flood's verdicts takes over a second.
const syncInterval = 2 * time.Second

func (b *Broker) serverOptions(accounts string) (*server.Options, error) {
	options := &server.Options{}
	if err := options.ProcessConfigString(accounts); err != nil {
		return nil, fmt.Errorf("read the accounts: %w", err)
	}
	options.ServerName, options.NoSigs = "fuseline", true
	options.JetStream, options.StoreDir = true, b.options.Dir
	options.SyncAlways = b.options.Config.NATS.Sync == config.SyncAlways
	options.SyncInterval = syncInterval
	// The default is a share of what is free at the start. After a start on a nearly
	// full disk, that would refuse writes however much room was made.
	options.JetStreamMaxStore = 1 << 60
	options.TLS, options.TLSConfig = b.options.TLS != nil, b.options.TLS
	if b.options.Listen == "" {
		options.DontListen = true
		return options, nil
	}
	host, portText, _ := net.SplitHostPort(b.options.Listen)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the address %q is not host:port", b.options.Listen)
	}
	options.Host, options.Port = host, int(port)
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

// ClientOptions connect within this process, to the service's account.
func (b *Broker) ClientOptions() []nats.Option {
	return []nats.Option{nats.InProcessServer(b), nats.UserInfo(b.self.User, b.self.Password.Reveal())}
}

// URL is where other processes connect. The scheme is nats even under TLS,
// which clients learn of from the server.
func (b *Broker) URL() string { return *b.url.Load() }

// InProcessConn is how ClientOptions reach whichever server is running.
func (b *Broker) InProcessConn() (net.Conn, error) {
	s := b.running.Load()
	if s == nil {
		return nil, errors.New("the embedded NATS server is stopped")
	}
	return s.InProcessConn()
}

// Reload puts c's tenants and passwords in force, and disconnects clients
// whose login no longer holds. After an error nothing has changed.
func (b *Broker) Reload(c *config.Config) error {
	if running := b.options.Config.NATS.Sync; c.NATS.Sync != running {
		return fmt.Errorf("nats.sync is %s, and changing it needs a restart", running)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	accounts := b.accountsFor(c)
	if accounts == b.accounts {
		return nil
	}
	s := b.running.Load()
	if s == nil {
		b.accounts = accounts
		return nil
	}
	// The server connects a new account's service imports only at the reload
	// after the one that adds it.
	for range 2 {
		options, err := b.serverOptions(accounts)
		if err == nil {
			err = s.ReloadOptions(options)
		}
		if err != nil {
			return fmt.Errorf("reload NATS: %w", err)
		}
	}
	b.accounts = accounts
	return nil
}

// Stop shuts the server down, and returns once its files are closed.
func (b *Broker) Stop() {
	b.stopOnce.Do(func() { close(b.stopping) })
	if b.guarded != nil {
		<-b.guarded
	}
	b.stop()
}

func (b *Broker) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.running.Swap(nil); s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}
